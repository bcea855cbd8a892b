// The derivative of each operation that an expression can hold.
#pragma once

#include "dsl/ops/gradients/expressions/guard.h"

namespace heddle::autodiff {

/// Where `guard` holds, the operand gets the operation's gradient times `factor`, over `divisor`.
/// Each is 1 if it is undefined.
struct Partial {
  Expr operand;
  Expr factor = {}, divisor = {};
  Guard guard = {};
};

struct Derivative {
  std::vector<Partial> partials;
  /// What the operation is, if it has no rule. The partials then only name its operands.
  std::string obstacle = {};
};

/// `e` is in the form of a node's body. A read, and what is piecewise constant, has no partials.
Derivative derivative_of(const Expr& e);

}  // namespace heddle::autodiff
