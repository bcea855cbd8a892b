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

/// An operand that is no tensor.
struct Number : Tensor::Operand {
  template <typename T, typename = std::enable_if_t<kIsValue<T>>>
  Number(const T& number) : Operand(number) {
    static_assert(!std::is_same_v<T, bool>,
                  "write 0 or 1 for a bool here, and a.eq(b) for the elements of two tensors, "
                  "since a == b only asks whether they are the same tensor");
  }
};

}  // namespace detail

#define HEDDLE_OF(name, operation, A, B)                      \
  template <typename = void>                                  \
  Tensor name(const A& a, const B& b) {                       \
    return detail::combined(detail::Binary::operation, a, b); \
  }
#define HEDDLE_WITH_NUMBER(name, operation)          \
  HEDDLE_OF(name, operation, Tensor, detail::Number) \
  HEDDLE_OF(name, operation, detail::Number, Tensor)
#define HEDDLE_OF_TWO(name, operation) \
  HEDDLE_WITH_NUMBER(name, operation) HEDDLE_OF(name, operation, Tensor, Tensor)
HEDDLE_OF_TWO(operator+, add)
HEDDLE_OF_TWO(operator-, sub)
HEDDLE_OF_TWO(operator*, mul)
HEDDLE_OF_TWO(operator/, div)        // of integers, an f32
HEDDLE_OF_TWO(operator%, remainder)  // with the sign of the divisor
HEDDLE_OF_TWO(operator&, bit_and)
HEDDLE_OF_TWO(operator|, bit_or)
HEDDLE_OF_TWO(operator^, bit_xor)
HEDDLE_OF_TWO(operator<<, shift_left)
HEDDLE_OF_TWO(operator>>, shift_right)
HEDDLE_OF_TWO(operator<, lt)
HEDDLE_OF_TWO(operator<=, le)
HEDDLE_OF_TWO(operator>, gt)
HEDDLE_OF_TWO(operator>=, ge)
HEDDLE_OF_TWO(pow, pow)
HEDDLE_OF_TWO(atan2, atan2)
HEDDLE_OF_TWO(fmod, fmod)
HEDDLE_OF_TWO(copysign, copysign)
HEDDLE_WITH_NUMBER(operator==, eq)  // for two tensors, use eq and ne
HEDDLE_WITH_NUMBER(operator!=, ne)
#undef HEDDLE_OF_TWO
#undef HEDDLE_WITH_NUMBER
#undef HEDDLE_OF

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
HEDDLE_MATH(softplus)
HEDDLE_MATH(gelu)
#undef HEDDLE_MATH
#undef HEDDLE_OF_ONE

/// An f32 tensor as bf16, rounded up or down with no bias, by the same numbers as Tensor::uniform.
template <typename = void>
Tensor round_stochastically(const Tensor& x, const detail::Written& seed) {
  return detail::rounded_stochastically(x, seed.value);
}

}  // namespace heddle
