#include "dsl/ir/messages.h"

#include <algorithm>
#include <regex>
#include <sstream>

namespace heddle {
namespace {

// Halide lists the coordinates of a read from the last axis back.
std::string with_reads_row_major(const std::string& text) {
  struct Bracket {
    bool is_read = false;
    std::vector<std::string> parts{""};
  };
  std::vector<Bracket> open(1);
  const auto close = [&](const char* end) {
    Bracket inner = std::move(open.back());
    open.pop_back();
    if (inner.is_read) std::reverse(inner.parts.begin(), inner.parts.end());
    open.back().parts.back() += cat("(", join(inner.parts, ", "), end);
  };
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '(') {
      const size_t number = at == 0 ? 0 : text.find_last_not_of("0123456789", at - 1);
      open.push_back({number > 0 && number < at && text.compare(number - 1, 2, "$t") == 0});
    } else if (text[at] == ')' && open.size() > 1) {
      close(")");
    } else if (text.compare(at, 2, ", ") == 0 && open.size() > 1) {
      open.back().parts.emplace_back();
      ++at;
    } else {
      open.back().parts.back() += text[at];
    }
  }
  while (open.size() > 1) close("");
  return open[0].parts[0];
}

}  // namespace

std::string in_users_words(const std::string& message) {
  if (message.find("FloatImm must be") != std::string::npos)
    return "Halide cannot make an fp8 of an int, as q(i) * 2 and -q(i) ask it to; write 2.0 and "
           "q(i) * -1.0, or cast to f32 first";
  constexpr size_t kMostLines = 6, kHalfLine = 70;
  std::vector<std::string> lines;
  std::istringstream text(with_reads_row_major(message));
  for (std::string line; std::getline(text, line) && lines.size() < kMostLines;) {
    // Before the patterns, which recurse for each character.
    if (line.size() > 8 * kHalfLine) line.erase(4 * kHalfLine, line.size() - 8 * kHalfLine);
    static const std::regex coordinate(R"(\w+\$t\d+_(\d+))");
    static const std::regex noise(
        R"(^Error:\s*|\$t?\d+|#\w*#?|\((b?float|u?int)\d+\)(?=[a-zA-Z]))");
    line = std::regex_replace(std::regex_replace(line, coordinate, "i$1"), noise, "");
    if (line.size() > 3 * kHalfLine) line.replace(kHalfLine, line.size() - 2 * kHalfLine, " ... ");
    if (line.find_first_not_of(' ') != std::string::npos) lines.push_back(line);
  }
  return join(lines, "\n");
}

std::string hint_of(const std::string& name) {
  using Halide::Internal::ends_with;
  using Halide::Internal::starts_with;
  // Halide numbers its temporaries across the process, so the same kernel would not print the same.
  if (name.size() > 1 && name[0] == 't' && std::isdigit(name[1]) != 0) return "t";
  std::string hint = name.substr(0, name.find_first_of("#$"));
  if (starts_with(hint, "index.")) hint.erase(0, 6);
  for (const char* suffix : {".data", ".tmp"}) {
    if (ends_with(hint, suffix)) hint.erase(hint.rfind('.'));
  }
  return hint;
}

}  // namespace heddle
