// Scalar functions beside Halide's own.
#pragma once

#include <heddle/tensor.h>

namespace heddle {

/// `value` as `type`, rounded once, with the sign of a zero and NaN kept. Refuses a value that an
/// integer type cannot hold.
Expr constant(Type type, double value);

/// a * b + c in one float type, rounded once.
Expr fma(const Expr& a, const Expr& b, const Expr& c);

/// e^x in f32 from the GPU's ex2 instruction: a relative error of 2^-22 + 2^-23 |x|, and 0 for
/// results below 2^-126. It is meant for results that end in 16 bits.
Expr approx_exp(const Expr& x);

/// These have the type of x. For bf16 and f16 they work in f32 and round once.
Expr sigmoid(const Expr& x);
Expr silu(const Expr& x);

}  // namespace heddle
