// Floats are computed in double. For +, -, *, / and sqrt of a narrower type, that has enough digits
// for the second rounding to do no harm.
#include "tests/properties/expressions/meanings.h"

#include <algorithm>
#include <bitset>
#include <cmath>

namespace heddle::test::expressions {
namespace {

double real(Number value) {
  return static_cast<double>(value);
}

Wide euclidean_remainder(Wide a, Wide b) {
  const Wide rest = a % b;
  return rest < 0 ? rest + (b < 0 ? -b : b) : rest;
}

std::string binary_digits(const Kind& kind, Number value) {
  return std::bitset<64>(to_bits(kind, value)).to_string().substr(64 - kind.bits);
}

}  // namespace

Number sum(const Kind& kind, Number a, Number b) {
  return kind.is_float() ? rounded(kind, real(a) + real(b)) : wrapped(kind, whole(a) + whole(b));
}

Number difference(const Kind& kind, Number a, Number b) {
  return sum(kind, a, -b);
}

Number product(const Kind& kind, Number a, Number b) {
  if (kind.is_float()) return rounded(kind, real(a) * real(b));
  return from_bits(kind, to_bits(kind, a) * to_bits(kind, b));
}

Number quotient(const Kind& kind, Number a, Number b) {
  if (kind.is_float()) return rounded(kind, real(a) / real(b));
  if (b == 0) return 0;
  return wrapped(kind, (whole(a) - euclidean_remainder(whole(a), whole(b))) / whole(b));
}

Number modulo(const Kind& kind, Number a, Number b) {
  if (!kind.is_float()) return b == 0 ? 0 : wrapped(kind, euclidean_remainder(whole(a), whole(b)));
  const Number rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0L, b);
  return (rest < 0) == (b < 0) ? rest : sum(kind, rest, b);
}

Number lesser(Number a, Number b) {
  if (std::isnan(a) || std::isnan(b)) return NAN;
  return a < b || (a == b && std::signbit(a)) ? a : b;
}

Number greater(Number a, Number b) {
  return -lesser(-a, -b);
}

// On x86, glibc's long double pow gives infinity for pow(-infinity, -2^63).
Number power(Number a, Number b) {
  if (std::isinf(a) || a == 0) return std::pow(static_cast<double>(a), static_cast<double>(b));
  return std::pow(a, b);
}

Number fused(const Kind& kind, Number a, Number b, Number c) {
  const double nearest = std::fma(real(a), real(b), real(c));
  if (kind == kF64 || !std::isfinite(nearest)) return nearest;
  // The product is exact. What the sum lost decides a tie, so it comes back as a nudge.
  const double exact_product = real(a) * real(b), part = nearest - exact_product;
  const double lost = (exact_product - (nearest - part)) + (real(c) - part);
  if (lost == 0) return rounded(kind, nearest);
  return rounded(kind, std::nextafter(Number{nearest}, Number{lost} * INFINITY));
}

Number interpolated(const Kind& kind, Number a, Number b, Number weight) {
  const Kind working = wide_float(kind);
  const Number rest = difference(working, 1, weight);
  return rounded(kind, sum(working, product(working, a, rest), product(working, b, weight)));
}

Number converted(const Kind& to, const Kind& from, Number value) {
  if (to.is_bool()) return value != 0 ? 1 : 0;
  if (to.is_float()) return rounded(to, value);
  return from.is_float() ? saturated(to, value) : wrapped(to, whole(value));
}

Number truncated_remainder(const Kind& kind, Number a, Number b) {
  if (kind.is_float()) return std::fmod(a, b);
  return b == 0 ? 0 : wrapped(kind, whole(a) % whole(b));
}

Number soft_plus(Number a) {
  return a > 100 ? a : std::log1p(std::exp(a));
}

Number in_wide_float(Number (*operation)(const Kind&, Number, Number), const Kind& kind, Number a,
                     Number b) {
  if (!kind.is_float()) return operation(kind, a, b);
  const Kind wide = wide_float(kind);
  return rounded(kind, operation(wide, rounded(wide, a), rounded(wide, b)));
}

Number compared_with_double(const Kind& kind, Number side) {
  return rounded(kind.is_float() ? kind : kF32, side);
}

Number shifted(const Kind& kind, Number value, Number count) {
  const int places = static_cast<int>(std::min<Number>(std::abs(count), 64));
  if (count < 0) return wrapped(kind, whole(value) >> places);
  return places == 64 ? 0 : from_bits(kind, to_bits(kind, value) << places);
}

int ones(const Kind& kind, Number value) {
  const std::string digits = binary_digits(kind, value);
  return static_cast<int>(std::count(digits.begin(), digits.end(), '1'));
}

int leading_zeros(const Kind& kind, Number value) {
  return value == 0 ? kind.bits : static_cast<int>(binary_digits(kind, value).find('1'));
}

int trailing_zeros(const Kind& kind, Number value) {
  if (value == 0) return kind.bits;
  return kind.bits - 1 - static_cast<int>(binary_digits(kind, value).rfind('1'));
}

}  // namespace heddle::test::expressions
