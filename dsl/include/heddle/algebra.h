// Operators and math functions of whole tensors, which broadcast and promote types as in PyTorch.
// Tensor's own methods reduce, sort and reshape. Like `compute`, they only define a tensor.
//
// All are templates, so that a program's own overload for tensors wins.
#pragma once

#include <heddle/math.h>

namespace heddle {
namespace detail {

enum class Binary {
  add,
  sub,
  mul,
  div,
  floor_divide,
  remainder,
  fmod,
  pow,
  atan2,
  copysign,
  minimum,
  maximum,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,
  lt,
  le,
  gt,
  ge,
  eq,
  ne,
};
Tensor combined(Binary operation, const Tensor::Operand& a, const Tensor::Operand& b);

enum class Unary {
  negate,
  invert,
  abs,
  floor,
  ceil,
  trunc,
  round,
  isnan,
  isinf,
  sqrt,
  exp,
  log,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  sigmoid,
  rsqrt,
  log1p,
  expm1,
  exp2,
  log2,
  erf,
  erfc,
  softplus,
  gelu,
};
Tensor mapped(Unary operation, const Tensor& x);
Tensor rounded_stochastically(const Tensor& x, const Expr& seed);

template <typename T>
constexpr bool kIsTensor = std::is_base_of_v<Tensor, T>;
template <typename A, typename B>
using IfOperands = std::enable_if_t<
    (kIsTensor<A> && (kIsTensor<B> || kIsValue<B>)) || (kIsValue<A> && kIsTensor<B>), Tensor>;
template <typename A, typename B>
using IfOneTensor =
    std::enable_if_t<(kIsTensor<A> && kIsValue<B>) || (kIsValue<A> && kIsTensor<B>), Tensor>;

}  // namespace detail

#define HEDDLE_OF_TWO(name, operation, If)                    \
  template <typename A, typename B>                           \
  detail::If<A, B> name(const A& a, const B& b) {             \
    return detail::combined(detail::Binary::operation, a, b); \
  }
HEDDLE_OF_TWO(operator+, add, IfOperands)
HEDDLE_OF_TWO(operator-, sub, IfOperands)
HEDDLE_OF_TWO(operator*, mul, IfOperands)
HEDDLE_OF_TWO(operator/, div, IfOperands)        // of integers, an f32
HEDDLE_OF_TWO(operator%, remainder, IfOperands)  // with the sign of the divisor
HEDDLE_OF_TWO(operator&, bit_and, IfOperands)
HEDDLE_OF_TWO(operator|, bit_or, IfOperands)
HEDDLE_OF_TWO(operator^, bit_xor, IfOperands)
HEDDLE_OF_TWO(operator<<, shift_left, IfOperands)
HEDDLE_OF_TWO(operator>>, shift_right, IfOperands)
HEDDLE_OF_TWO(operator<, lt, IfOperands)
HEDDLE_OF_TWO(operator<=, le, IfOperands)
HEDDLE_OF_TWO(operator>, gt, IfOperands)
HEDDLE_OF_TWO(operator>=, ge, IfOperands)
HEDDLE_OF_TWO(operator==, eq, IfOneTensor)  // for two tensors, use eq and ne
HEDDLE_OF_TWO(operator!=, ne, IfOneTensor)
HEDDLE_OF_TWO(pow, pow, IfOperands)
HEDDLE_OF_TWO(atan2, atan2, IfOperands)
HEDDLE_OF_TWO(fmod, fmod, IfOperands)
HEDDLE_OF_TWO(copysign, copysign, IfOperands)
#undef HEDDLE_OF_TWO

#define HEDDLE_OF_ONE(name, operation)                  \
  template <typename = void>                            \
  Tensor name(const Tensor& x) {                        \
    return detail::mapped(detail::Unary::operation, x); \
  }
#define HEDDLE_MATH(name) HEDDLE_OF_ONE(name, name)
HEDDLE_OF_ONE(operator-, negate)
HEDDLE_OF_ONE(operator~, invert)
HEDDLE_MATH(abs)
HEDDLE_MATH(floor)
HEDDLE_MATH(ceil)
HEDDLE_MATH(trunc)
HEDDLE_MATH(round)
HEDDLE_MATH(isnan)
HEDDLE_MATH(isinf)
HEDDLE_MATH(sqrt)
HEDDLE_MATH(rsqrt)
HEDDLE_MATH(exp)
HEDDLE_MATH(exp2)
HEDDLE_MATH(expm1)
HEDDLE_MATH(log)
HEDDLE_MATH(log2)
HEDDLE_MATH(log1p)
HEDDLE_MATH(sin)
HEDDLE_MATH(cos)
HEDDLE_MATH(tan)
HEDDLE_MATH(asin)
HEDDLE_MATH(acos)
HEDDLE_MATH(atan)
HEDDLE_MATH(sinh)
HEDDLE_MATH(cosh)
HEDDLE_MATH(tanh)
HEDDLE_MATH(asinh)
HEDDLE_MATH(acosh)
HEDDLE_MATH(atanh)
HEDDLE_MATH(erf)
HEDDLE_MATH(erfc)
HEDDLE_MATH(sigmoid)
HEDDLE_MATH(softplus)
HEDDLE_MATH(gelu)
#undef HEDDLE_MATH
#undef HEDDLE_OF_ONE

/// An f32 tensor as bf16, rounded up or down with no bias, by the same numbers as Tensor::uniform.
template <typename = void>
Tensor round_stochastically(const Tensor& x, const Expr& seed) {
  return detail::rounded_stochastically(x, seed);
}

}  // namespace heddle
