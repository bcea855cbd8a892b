#include "tests/properties/number.h"

namespace heddle::test::pipelines {
namespace {

int precision(Type type) {
  if (type.bits() == 8) return type == f8e4m3 ? 4 : 3;
  return type == bf16 ? 8 : type == f16 ? 11 : type == f32 ? 24 : 53;
}

bool comes_before(Real a, Real b) {
  return a < b || (a == b && std::signbit(a) && !std::signbit(b));
}

Real nearest(Type type, Real value) {
  if (type == f64) return static_cast<double>(value);
  if (type == f32) return static_cast<float>(value);
  if (type == f8e4m3 && std::abs(value) > 448) return std::copysign(448.0L, value);
  if (value == 0 || !std::isfinite(value)) return value;
  const int widest = type == bf16 ? 127 : 15, narrowest = type == f8e4m3 ? -6 : 1 - widest;
  const int exponent = std::max(std::ilogb(value), narrowest) + 1 - precision(type);
  value = std::ldexp(std::nearbyint(std::ldexp(value, -exponent)), exponent);
  return std::ilogb(value) > widest ? value * HUGE_VALL : value;
}

// Each operation is monotonic in each operand, so its extremes lie at the corners. A double has
// over twice the bits of an f32, so rounding twice does no harm.
template <typename Operation>
Number of_floats(Type type, const Number& a, const Number& b, Operation operation) {
  const auto at = [&](Real left, Real right) {
    return nearest(type, operation(static_cast<double>(left), static_cast<double>(right)));
  };
  Number result = at(a.least, b.least);
  for (const Real corner : {at(a.least, b.most), at(a.most, b.least), at(a.most, b.most)}) {
    if ((!std::isfinite(corner) || !std::isfinite(result.least)) && !result.admits(corner))
      throw Unsuitable();
    result = {std::min(result.least, corner, comes_before),
              std::max(result.most, corner, comes_before)};
  }
  return result;
}

template <typename Operation>
Number of_any(Type type, const Number& a, const Number& b, Operation operation) {
  if (type.is_float()) return of_floats(type, a, b, operation);
  return wrapped(type,
                 operation(static_cast<uint64_t>(a.integer()), static_cast<uint64_t>(b.integer())));
}

Real lowest_bit(Real value) {
  const int exponent = std::ilogb(value) - 63;
  const auto digits = static_cast<uint64_t>(std::ldexp(std::abs(value), -exponent));
  return std::ldexp(static_cast<Real>(digits & (~digits + 1)), exponent);
}

}  // namespace

bool Number::admits(Real value) const {
  if (std::isnan(value) || std::isnan(least)) return std::isnan(value) && std::isnan(least);
  return !comes_before(value, least) && !comes_before(most, value);
}

Real Number::only() const {
  if (least < most) throw Unsuitable();
  return least;
}

Real Number::one() const {
  if (comes_before(least, most)) throw Unsuitable();
  return least;
}

Type wide(Type type) {
  return type.bits() >= 32 ? type : Type(type.is_float() ? f32 : i32);
}

Type wide_float(Type type) {
  return type == f64 ? f64 : f32;
}

Real unit_roundoff(Type type) {
  return std::ldexp(1.0L, -precision(type));
}

Number lowest(Type type) {
  if (type.is_uint()) return 0;
  return type.is_float() ? -HUGE_VALL : -std::ldexp(1.0L, type.bits() - 1);
}

Number highest(Type type) {
  return (type.is_uint() ? std::ldexp(1.0L, type.bits()) : -lowest(type).least) - 1;
}

Number rounded(Type type, const Number& x) {
  return type.is_float() ? Number(nearest(type, x.least), nearest(type, x.most)) : x;
}

Real wrapped(Type type, uint64_t bits) {
  if (type.is_bool()) return bits != 0 ? 1 : 0;
  const int spare = 64 - type.bits();
  if (type.is_uint()) return bits << spare >> spare;
  return static_cast<int64_t>(bits << spare) >> spare;
}

Number converted(Type to, Type from, const Number& x) {
  if (to.is_float()) return rounded(to, x);
  if (to.is_bool()) return x.only() != 0 ? 1 : 0;
  if (!from.is_float()) return wrapped(to, x.integer());
  if (std::isnan(x.least)) return 0;
  const Real whole = Number(std::trunc(x.least), std::trunc(x.most)).only();
  return static_cast<int64_t>(std::clamp(whole, lowest(to).least, highest(to).least));
}

Number about(Type type, Real value, Real roundings) {
  if (value == 0 || !std::isfinite(value)) return value;
  const Real error =
      roundings * unit_roundoff(type) * std::abs(value) + (type == f64 ? 0x1p-1022L : 0x1p-126L);
  const Real least = std::max(std::abs(value) - error, 0.0L), most = std::abs(value) + error;
  return rounded(type, value < 0 ? Number(-most, -least) : Number(least, most));
}

Number plus(Type type, const Number& a, const Number& b) {
  return of_any(type, a, b, std::plus<>());
}

Number minus(Type type, const Number& a, const Number& b) {
  return of_any(type, a, b, std::minus<>());
}

Number times(Type type, const Number& a, const Number& b) {
  return of_any(type, a, b, std::multiplies<>());
}

Number divided(Type type, const Number& a, const Number& b) {
  if (std::signbit(b.least) != std::signbit(b.most)) throw Unsuitable();
  return of_floats(type, a, b, std::divides<>());
}

Number larger(const Number& a, const Number& b) {
  if (std::isnan(a.least) || std::isnan(b.least)) return NAN;
  return {std::max(a.least, b.least, comes_before), std::max(a.most, b.most, comes_before)};
}

Number smaller(const Number& a, const Number& b) {
  if (std::isnan(a.least) || std::isnan(b.least)) return NAN;
  return {std::min(a.least, b.least, comes_before), std::min(a.most, b.most, comes_before)};
}

bool is_less(const Number& a, const Number& b) {
  if ((a.most < b.least) != (a.least < b.most)) throw Unsuitable();
  return a.most < b.least;
}

Total::Total(Type type, const Number& start) : type_(type) {
  take(start);
}

void Total::take(const Number& term) {
  if (!type_.is_float()) {
    sum_ = plus(type_, sum_, term);
    return;
  }
  sum_ = {sum_.least + term.least, sum_.most + term.most};
  const Real size = std::max(std::abs(term.least), std::abs(term.most));
  if (term.least < term.most && std::isinf(size)) throw Unsuitable();
  if (size == 0 || !std::isfinite(size)) return;
  magnitude_ += size;
  grain_ = term.least < term.most ? 0 : std::min(grain_, lowest_bit(size));
  ++roundings_;
}

Number Total::result() const {
  if (roundings_ <= 0) return sum_;
  if (magnitude_ > 1e37L) throw Unsuitable();  // some orders might overflow
  const Real unit = unit_roundoff(type_);
  if (!std::isfinite(sum_.least) || magnitude_ * unit <= grain_) return sum_;
  const Real error = 1.01L * std::expm1(roundings_ * unit) * magnitude_;
  return rounded(type_, {sum_.least - error, sum_.most + error});
}

}  // namespace heddle::test::pipelines
