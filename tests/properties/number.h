// The reference's arithmetic, which shares no code with Heddle.
#pragma once

#include <heddle/tensor.h>

#include <cmath>

namespace heddle::test::pipelines {

/// These sizes or values do not suit the pipeline, or leave its result open.
struct Unsuitable : std::exception {};

using Real = long double;
static_assert(std::numeric_limits<Real>::digits >= 64, "it must hold every i64");

/// The values that an element may have. There is only one, unless the order of a sum matters or a
/// math function is inexact. -0 is less than 0.
struct Number {
  Number(Real value = 0) : least(value), most(value) {}
  Number(Real least, Real most) : least(least), most(most) {}

  bool admits(Real value) const;
  /// Throws Unsuitable if there are several.
  Real only() const;
  /// Likewise, and also if it may be either zero.
  Real one() const;
  int64_t integer() const { return static_cast<int64_t>(only()); }

  Real least, most;
};

/// f32 for narrower floats, i32 for narrower integers, and else the same type.
Type wide(Type type);
/// f64 for f64, and else f32.
Type wide_float(Type type);
/// Half the distance from 1 to the next float.
Real unit_roundoff(Type type);
Number lowest(Type type);
Number highest(Type type);

/// To a float type, to nearest even.
Number rounded(Type type, const Number& x);
/// To an integer type or bool.
Real wrapped(Type type, uint64_t bits);
/// Integers wrap, and floats saturate.
Number converted(Type to, Type from, const Number& x);
/// The f32s or f64s of the sign of `value` within this many roundings of it. A 0 is exact, but
/// other small values may be flushed.
Number about(Type type, Real value, Real roundings);

Number plus(Type type, const Number& a, const Number& b);
Number minus(Type type, const Number& a, const Number& b);
Number times(Type type, const Number& a, const Number& b);
/// Of floats.
Number divided(Type type, const Number& a, const Number& b);
/// NaN wins.
Number larger(const Number& a, const Number& b);
Number smaller(const Number& a, const Number& b);
/// As floats compare. Throws Unsuitable if it could go either way.
bool is_less(const Number& a, const Number& b);
/// The order of argmax and of sorts: NaN is greatest, and -0 equals 0.
inline bool outranks(Real a, Real b) {
  return a > b || (std::isnan(a) && !std::isnan(b));
}

/// A sum that is kept in `type`, with its terms in any order.
class Total {
 public:
  explicit Total(Type type, const Number& start = 0);

  void take(const Number& term);
  Number result() const;

 private:
  Type type_;
  Number sum_{-0.0L};
  Real magnitude_ = 0;
  Real grain_ = HUGE_VALL;  // each term is a multiple of it
  int64_t roundings_ = -1;
};

}  // namespace heddle::test::pipelines
