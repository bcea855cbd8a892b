// Values that count only where some conditions hold, and are 0 elsewhere.
#pragma once

#include <heddle/tensor.h>

#include "dsl/ir/ir.h"

namespace heddle::autodiff {

struct Condition {
  Expr holds;
  bool is_lazy = false;  // what comes after it may read memory only where it holds
};
/// Outermost first.
using Guard = std::vector<Condition>;

struct Guarded {
  Guard guard;
  Expr value;
};

Guard nested(Guard outer, const Guard& inner);
Expr holds(const Guard& given);
Expr or_zero(const Guarded& guarded);
/// Of one term or more. It counts where any of them does.
Guarded sum_of(const std::vector<Guarded>& terms);
/// Applies `change` to the conditions and the value at once, so that they go on sharing their
/// parts.
Guarded changed(const Guarded& guarded, const ir::ExprRule& change);

/// Gradients are kept in f64 for an f64, and else in f32.
Type gradient_type(Type type);
Expr widened(const Expr& e);
/// The narrow type that `e` only moves values of, or else its own.
Type exact_type(const Expr& e);
/// A cast, but one that leaves such values narrow all the way.
Expr converted_to(Type type, const Expr& e);
/// A read of `tensor`, in the type of its gradient.
Expr wide_read(const Tensor& tensor, const Index& index);

}  // namespace heddle::autodiff
