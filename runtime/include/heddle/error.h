#pragma once

#include <heddle/runtime.h>

#include <stdexcept>
#include <string>

namespace heddle {

/// The one exception that Heddle throws.
class HEDDLE_API Error : public std::runtime_error {
 public:
  Error(heddle_result code, const std::string& message)
      : std::runtime_error(message), code_(code) {}

  heddle_result code() const { return code_; }

 private:
  heddle_result code_;
};

}  // namespace heddle
