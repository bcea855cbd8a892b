// The host works out sizes and the bounds of reads exactly, but int32 wraps around in a kernel.
// Sums and products still agree if their result fits. A quotient or a comparison of them does not.
#pragma once

#include <heddle/tensor.h>

#include "dsl/ir/ir.h"

namespace heddle::graph {

/// An integer in i64 throughout, so that it wraps nowhere.
Expr widened(const Expr& e);

/// Arithmetic on Sizes and Scalars, in a form that has the host's value in a kernel too.
Expr exact(const Expr& size);
/// The parts of an `exact` size that could still wrap, if a Size is almost 2^31.
std::vector<Expr> parts_near_the_limit(const Expr& size);

/// The parts of a coordinate that could wrap, with no clamp or remainder after them.
std::vector<Expr> unguarded_parts(const Expr& coordinate);

/// That all from `least` to `most` fits int32, wherever `is_reached`.
Requirement fits_int32(const std::string& subject, const Expr& least, const Expr& most,
                       const Expr& is_reached = ir::const_true());

}  // namespace heddle::graph
