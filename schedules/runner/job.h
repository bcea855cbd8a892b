// A folder that holds all that is needed to measure candidates: job.json, the tensors' bytes, a
// bundle for each candidate, and their records in candidates.jsonl.
#pragma once

#include <heddle/runtime.h>

#include <string>
#include <vector>

namespace heddle::runner {

struct Job {
  struct Argument {
    int kind = HEDDLE_ARG_TENSOR;
    int64_t integer = 0;
    double real = 0;
    DLDataType dtype{};
    std::vector<int64_t> shape, strides;  // dense
    bool is_read = false, is_written = false;
    double tolerance = 0;
  };

  /// Outputs start as this byte, which is NaN in every float, so an element that is not written
  /// shows.
  static constexpr unsigned char kPoison = 0xFF;

  std::vector<Argument> arguments;

  static Job load(const std::string& folder);
  void save(const std::string& folder) const;
};

std::string input_path(const std::string& folder, size_t argument);
std::string expected_path(const std::string& folder, size_t argument);
std::string bundle_path(const std::string& folder, const std::string& schedule);
std::string candidates_path(const std::string& folder);

}  // namespace heddle::runner
