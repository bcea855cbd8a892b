#pragma once

#include <heddle/runtime.h>

#include <optional>
#include <string>

namespace heddle::runner {

/// What one output should hold.
class Expected {
 public:
  /// A float may be off by `tolerance` times the sum of its size and the root mean square of all.
  Expected(std::string bytes, DLDataType dtype, double tolerance);

  size_t size() const { return bytes_.size(); }
  /// The first element of `got` that is wrong, in words.
  std::optional<std::string> difference(const char* got) const;

 private:
  double value_at(const char* element) const;

  std::string bytes_;
  DLDataType dtype_;
  double tolerance_, typical_ = 0;
};

}  // namespace heddle::runner
