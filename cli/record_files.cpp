#include "cli/record_files.h"

#include <filesystem>
#include <iostream>
#include <nlohmann/json.hpp>

#include "runtime/files.h"
#include "runtime/text.h"

namespace heddle::cli {
namespace {

// As a writer leaves it that is killed: the start of a record, and no other fault.
bool is_torn(std::string_view line) {
  constexpr std::string_view kStart = R"({"version":)";
  if (line.substr(0, kStart.size()) != kStart.substr(0, line.size())) return false;
  try {
    std::ignore = nlohmann::json::parse(line);
    return false;
  } catch (const nlohmann::json::parse_error& error) {
    return error.byte > line.size();
  }
}

// A crash can leave zeros among records, but a file with zeros and no record is of another kind.
bool may_hold_records(std::string_view start) {
  return start.find('\0') == std::string_view::npos ||
         start.find(R"("definition")") != std::string_view::npos;
}

bool has_only_torn_lines(const std::string& text) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (!is_torn(line)) return false;
  }
  return true;
}

Records read_records(const std::string& path) {
  const std::string text = rt::read_file(path, may_hold_records);
  Records records = Records::parse(text, path);
  if (records.all.empty() && !records.problems.empty() && !has_only_torn_lines(text))
    fail(HEDDLE_ERROR_FILE, path, " holds no record that can be read; ", records.problems[0]);
  return records;
}

}  // namespace

Records load_records(const std::vector<std::string>& paths) {
  Records all;
  for (const std::string& path : paths) {
    const Records records = read_records(path);
    report_problems(records);
    all.all.insert(all.all.end(), records.all.begin(), records.all.end());
  }
  return all;
}

Records earlier_records(const std::string& path) {
  return std::filesystem::exists(path) ? read_records(path) : Records();
}

void refuse_to_overwrite_records(const std::string& output) {
  if (std::filesystem::is_regular_file(output) &&
      !Records::parse(rt::read_file(output, may_hold_records), output).all.empty())
    fail(HEDDLE_ERROR_FILE, "the output would overwrite the records in ", output,
         "; name another file");
}

void report_problems(const Records& records) {
  for (const std::string& problem : records.problems)
    std::cerr << "heddle: skipped " << problem << "\n";
}

}  // namespace heddle::cli
