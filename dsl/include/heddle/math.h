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

/// A u32 that looks random, and depends only on these integers.
Expr random_word(const std::vector<Expr>& keys);
/// The same for many values of `counter` under one `stream`, at a fraction of the cost.
Expr random_word(const Expr& stream, const Expr& counter);
/// An f32 as bf16: rounded away from zero with the probability that leaves no bias, if the u32
/// `word` is random.
Expr round_stochastically(const Expr& value, const Expr& word);

/// These have the type of x. For bf16 and f16 they work in f32 and round once.
Expr sigmoid(const Expr& x);
Expr silu(const Expr& x);

}  // namespace heddle
