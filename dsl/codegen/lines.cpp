#include "dsl/codegen/lines.h"

namespace heddle::codegen {
namespace {

constexpr int kColumns = 120;
// Room for "const ", a name, " = " and ";".
constexpr int kDeclaration = 24;
// A name would be hardly shorter.
constexpr size_t kTooShortToName = 16;
// On both sides of the number of a part. No code has it.
constexpr char kMark = '\x01';

// Breaks a line that is still too long, such as a call with many arguments or a comment.
void write_wrapped(std::ostream& out, int indent, std::string rest) {
  std::string start(indent, ' ');
  while (start.size() + rest.size() > kColumns) {
    const size_t room = kColumns - std::min<size_t>(start.size() + 1, kColumns);
    const size_t comma = rest.rfind(", ", room);
    const size_t end =
        comma != std::string::npos && comma > room / 2 ? comma + 1 : rest.rfind(' ', room);
    if (end == std::string::npos || end <= 3) break;
    const bool is_in_comment = rest.find("//") < end;
    out << start << rest.substr(0, end) << "\n";
    rest.replace(0, end + 1, is_in_comment ? "// " : "");
    start.assign(indent + (is_in_comment ? 0 : 4), ' ');
  }
  out << start << rest << "\n";
}

}  // namespace

std::string type_text(Type type) {
  if (type.is_vector()) return cat("Vec<", type_text(type.element_of()), ", ", type.lanes(), ">");
  if (type == f32) return "float";
  if (type == f64) return "double";
  return type == i32 ? "int" : type_name(type);
}

std::string Lines::part(const Expr& e, const std::string& text) {
  std::string whole = fitted(text, kDeclaration + static_cast<int>(type_text(e.type()).size()));
  parts_.push_back({e, std::move(whole)});
  return cat(kMark, parts_.size() - 1, kMark);
}

std::string Lines::in_parentheses(const std::string& part) {
  parts_[std::stoul(part.substr(1))].has_parentheses = true;
  return part;
}

std::string Lines::fitted(const std::string& text, int beside) {
  std::vector<std::string> pieces = ir::split_string(text, std::string(1, kMark));
  std::map<size_t, Part> unnamed;  // by their place among the pieces
  for (size_t i = 1; i < pieces.size(); i += 2) {
    const Part& part = unnamed[i] = parts_[std::stoul(pieces[i])];
    pieces[i] = part.has_parentheses ? cat("(", part.text, ")") : part.text;
  }
  const auto is_shorter = [](const auto& a, const auto& b) {
    return a.second.text.size() < b.second.text.size();
  };
  std::string whole = join(pieces, "");
  while (indent_ + beside + whole.size() > kColumns && !unnamed.empty()) {
    const auto longest =
        unnamed.extract(std::max_element(unnamed.begin(), unnamed.end(), is_shorter));
    const Part& part = longest.mapped();
    if (part.text.size() <= kTooShortToName) break;
    if (part.value.as<ir::Variable>() != nullptr) continue;  // has a name, and may be a pointer
    add_let(pieces[longest.key()] = names_.fresh_for(part.value), part.value.type(), part.text);
    whole = join(pieces, "");
  }
  return whole;
}

void Lines::add(const std::string& line) {
  const std::string whole = fitted(line, 0);
  write_wrapped(out_, indent_, whole);
}

void Lines::add_let(const std::string& identifier, Type type, const std::string& value) {
  // A vector of bools may be a First.
  const std::string head =
      cat("const ", type.is_bool() && type.is_vector() ? "auto" : type_text(type), " ", identifier,
          " = ");
  const std::string whole = fitted(value, 0);
  write_wrapped(out_, indent_, head + whole + ";");
}

}  // namespace heddle::codegen
