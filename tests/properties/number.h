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
  int64_t integer() const { return static_cast<int64_t>(only()); }

  Real least, most;
};

/// f32 for the 16-bit floats, and else the same type.
Type wide(Type type);
Number lowest(Type type);
Number highest(Type type);

/// To a float type, to nearest even.
Number rounded(Type type, const Number& x);
/// Integers wrap, and floats saturate.
Number converted(Type to, Type from, const Number& x);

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
