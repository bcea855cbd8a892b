#include "dsl/support/half.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace heddle {
namespace {

int least_exponent(int fraction_bits) {
  return 2 - (1 << (14 - fraction_bits));
}

int infinity_bits(int fraction_bits) {
  return 0x7FFF >> fraction_bits << fraction_bits;
}

}  // namespace

uint16_t round_to_half(double value, int fraction_bits) {
  const int infinity = infinity_bits(fraction_bits);
  if (std::isnan(value)) return infinity | 1 << (fraction_bits - 1);
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isinf(value)) return sign | infinity;
  if (value == 0) return sign;
  const int least = least_exponent(fraction_bits);
  const int exponent = std::max(std::ilogb(value), least);
  const double steps = std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent));
  // The leading bit, and a carry out of the fraction, each add one to the exponent field.
  return sign | std::min(((exponent - least) << fraction_bits) + static_cast<int>(steps), infinity);
}

double half_value(uint16_t bits, int fraction_bits) {
  const int magnitude = bits & 0x7FFF;
  const double sign = bits == magnitude ? 1 : -1;
  if (magnitude > infinity_bits(fraction_bits)) return std::numeric_limits<double>::quiet_NaN();
  if (magnitude == infinity_bits(fraction_bits)) return sign * HUGE_VAL;
  const int above_least = std::max((magnitude >> fraction_bits) - 1, 0);
  return sign * std::ldexp(magnitude - (above_least << fraction_bits),
                           above_least + least_exponent(fraction_bits) - fraction_bits);
}

}  // namespace heddle
