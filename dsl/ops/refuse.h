#pragma once

#include "runtime/text.h"

namespace heddle::ops {

template <typename... Parts>
[[noreturn]] void refuse_option(const Parts&... parts) {
  fail(HEDDLE_ERROR_BUILD, parts...);
}

}  // namespace heddle::ops
