// The library's operators, a file for each family.
#pragma once

#include <heddle/registry.h>

#include "dsl/ops/registry/parse.h"

namespace heddle::registry {

Entries pad_and_mask_operators();
Entries index_operators();
Entries embedding_operators();

constexpr bool kOnlyMovesData = true;

/// The result under the name `out`, or with the option `in_place` over `x`.
inline Argument out_or_in_place(const Tensor& x, const Tensor& result, const Options& options) {
  return options.flag("in_place", false) ? in_place(x, result) : Argument("out", result);
}
inline Option in_place_option() {
  return {"in_place", "true overwrites x instead of giving out"};
}

}  // namespace heddle::registry
