// Scalar functions beside Halide's own.
#pragma once

#include <heddle/tensor.h>

namespace heddle {

/// `value` as `type`, rounded once, with the sign of a zero and NaN kept. Refuses a value that an
/// integer type cannot hold.
Expr constant(Type type, double value);

/// a * b + c in one float type, rounded once.
Expr fma(const Expr& a, const Expr& b, const Expr& c);
template <
    typename A, typename B, typename C,
    typename = std::enable_if_t<std::is_class_v<A> || std::is_class_v<B> || std::is_class_v<C>>>
detail::IfAnyLiteral<A, B, C> fma(const A& a, const B& b, const C& c) {
  const Values v = detail::fitted("fma", {a, b, c});
  return fma(v[0], v[1], v[2]);
}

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

namespace detail {
enum class Function { rsqrt, log1p, expm1, exp2, log2, erf, erfc, softplus, gelu, fmod, copysign };
Expr applied(Function function, const std::vector<Written>& arguments);
Expr random_bits(const Expr& seed, const Expr& counter);
}  // namespace detail

// The functions below are templates only so that a program's own function of that name wins.

/// An f32 in [0, 1), a multiple of 2^-24, that depends only on these two integers.
template <typename = void>
Expr random_uniform(const detail::Written& seed, const detail::Written& counter) {
  return cast(f32, detail::random_bits(seed.value, counter.value) >> 8) * 0x1p-24F;
}

// Like sigmoid, these keep the type of a float. An integer gives an f32.
#define HEDDLE_FUNCTION_OF_ONE(name)                     \
  template <typename = void>                             \
  Expr name(const Expr& x) {                             \
    return detail::applied(detail::Function::name, {x}); \
  }
HEDDLE_FUNCTION_OF_ONE(rsqrt)
HEDDLE_FUNCTION_OF_ONE(log1p)
HEDDLE_FUNCTION_OF_ONE(expm1)
HEDDLE_FUNCTION_OF_ONE(exp2)
HEDDLE_FUNCTION_OF_ONE(log2)
HEDDLE_FUNCTION_OF_ONE(erf)  // as heddle::erf; Halide's own takes only an f32
HEDDLE_FUNCTION_OF_ONE(erfc)
HEDDLE_FUNCTION_OF_ONE(softplus)
HEDDLE_FUNCTION_OF_ONE(gelu)
#undef HEDDLE_FUNCTION_OF_ONE

/// The remainder with the sign of `a`, as in C. Integers stay integers.
template <typename = void>
Expr fmod(const detail::Written& a, const detail::Written& b) {
  return detail::applied(detail::Function::fmod, {a, b});
}
template <typename = void>
Expr copysign(const detail::Written& magnitude, const detail::Written& sign) {
  return detail::applied(detail::Function::copysign, {magnitude, sign});
}

}  // namespace heddle
