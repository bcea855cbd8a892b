#pragma once

#include "runtime/text.h"

namespace heddle {

/// Refuses an operator or a schedule.
template <typename... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(HEDDLE_ERROR_BUILD, parts...);
}

}  // namespace heddle
