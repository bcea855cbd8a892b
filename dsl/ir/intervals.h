#pragma once

#include "dsl/ir/ir.h"

namespace heddle::ir {

/// Halide's bounds_of_expr_in_scope, but it bounds a shared part once, and knows more of ^, | and
/// %.
Interval bounds_of(const Expr& e, const Scope<Interval>& scope);

}  // namespace heddle::ir
