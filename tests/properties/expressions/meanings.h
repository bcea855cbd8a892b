// The operations of the language that plain C++ has no word for.
#pragma once

#include "tests/properties/expressions/numbers.h"

namespace heddle::test::expressions {

Number sum(const Kind& kind, Number a, Number b);
Number difference(const Kind& kind, Number a, Number b);
Number product(const Kind& kind, Number a, Number b);
/// Euclidean for integers.
Number quotient(const Kind& kind, Number a, Number b);
/// Euclidean for integers, and Python's for floats.
Number modulo(const Kind& kind, Number a, Number b);
Number lesser(Number a, Number b);
Number greater(Number a, Number b);
Number power(Number a, Number b);
Number fused(const Kind& kind, Number a, Number b, Number c);
Number interpolated(const Kind& kind, Number a, Number b, Number weight);
Number converted(const Kind& to, const Kind& from, Number value);
/// With the sign of `a`.
Number truncated_remainder(const Kind& kind, Number a, Number b);
Number soft_plus(Number a);

/// Beside a literal, floats are worked on in f32 or f64, and the result is rounded to `kind`.
Number in_wide_float(Number (*operation)(const Kind&, Number, Number), const Kind& kind, Number a,
                     Number b);
/// Either side of a comparison of a value of `kind` with a double.
Number compared_with_double(const Kind& kind, Number side);

/// Leftwards, or by a negative count rightwards.
Number shifted(const Kind& kind, Number value, Number count);
int ones(const Kind& kind, Number value);
int leading_zeros(const Kind& kind, Number value);
int trailing_zeros(const Kind& kind, Number value);

inline Wide whole(Number value) {
  return static_cast<Wide>(value);
}

}  // namespace heddle::test::expressions
