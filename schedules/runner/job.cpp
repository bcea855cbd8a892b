#include "schedules/runner/job.h"

#include <nlohmann/json.hpp>

#include "runtime/files.h"
#include "runtime/text.h"

// NOLINTBEGIN(readability-identifier-naming,misc-use-internal-linkage): nlohmann finds these by
// name
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DLDataType, code, bits, lanes)

namespace heddle::runner {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job::Argument, kind, integer, real, dtype, shape, strides,
                                   is_read, is_written, tolerance)
// NOLINTEND(readability-identifier-naming,misc-use-internal-linkage)

Job Job::load(const std::string& folder) {
  const std::string path = folder + "/job.json";
  try {
    return {
        nlohmann::json::parse(rt::read_file(path)).at("arguments").get<std::vector<Argument>>()};
  } catch (const nlohmann::json::exception& error) {
    fail(HEDDLE_ERROR_FILE, path, " is damaged: ", error.what());
  }
}

void Job::save(const std::string& folder) const {
  rt::write_file(folder + "/job.json", {nlohmann::json{{"arguments", arguments}}.dump(1), "\n"});
}

std::string input_path(const std::string& folder, size_t argument) {
  return cat(folder, "/input", argument, ".bin");
}

std::string expected_path(const std::string& folder, size_t argument) {
  return cat(folder, "/expected", argument, ".bin");
}

std::string bundle_path(const std::string& folder, const std::string& schedule) {
  return cat(folder, "/", schedule, ".heddle");
}

std::string candidates_path(const std::string& folder) {
  return folder + "/candidates.jsonl";
}

}  // namespace heddle::runner
