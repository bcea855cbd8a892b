// The library's operators, a file for each family.
#pragma once

#include "cli/operators.h"

namespace heddle::cli {

std::vector<Operator> pad_and_mask_operators();
std::vector<Operator> index_operators();
std::vector<Operator> embedding_operators();

/// The result under the name `out`, or with the option `in_place` over `x`.
Argument out_or_in_place(const Tensor& x, const Tensor& result, const Options& options);
inline Operator::Option in_place_option() {
  return {"in_place", "true overwrites x instead of giving out"};
}

}  // namespace heddle::cli
