// Functions such as sigmoid expand into other operations at once. Step by step, the derivative of
// that would overflow, be wrong at 0, or be lost in the bits. So they are recognized whole.
#pragma once

#include "dsl/ops/gradients/expressions/derivatives.h"

namespace heddle::autodiff {

/// Empty unless `e` is the expansion of one of them.
std::optional<std::vector<Partial>> partials_of_expanded(const Expr& e);

}  // namespace heddle::autodiff
