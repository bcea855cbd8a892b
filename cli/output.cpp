#include "cli/output.h"

#include <cerrno>
#include <filesystem>
#include <iostream>

#include "runtime/files.h"
#include "runtime/text.h"

namespace heddle::cli {
namespace {

bool is_standard_output(const std::string& path) {
  return path.empty() || path == "-";
}

}  // namespace

void write_output(const std::string& path, const std::vector<std::string_view>& pieces) {
  if (!is_standard_output(path)) return rt::write_file(path, pieces);
  for (const std::string_view piece : pieces) std::cout << piece;
  flush_standard_output();
}

void flush_standard_output() {
  if (!std::cout.flush()) rt::fail_to("write", "to standard output", errno);
}

bool overwrites(const std::string& output, const std::string& input) {
  std::error_code missing;
  return !is_standard_output(output) && std::filesystem::equivalent(output, input, missing);
}

void refuse_to_overwrite(const std::string& output, const std::vector<std::string>& inputs) {
  for (const std::string& input : inputs) {
    if (overwrites(output, input))
      fail(HEDDLE_ERROR_FILE, "the output would overwrite the input ", input,
           "; name another file");
  }
}

}  // namespace heddle::cli
