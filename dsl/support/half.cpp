#include "dsl/support/half.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace heddle {
namespace {

struct Format {
  int bits, fraction_bits;

  int sign() const { return 1 << (bits - 1); }
  int least_exponent() const { return 2 - (1 << (bits - 2 - fraction_bits)); }
  bool has_infinity() const { return bits != 8 || fraction_bits != 3; }
  /// The greatest magnitude that is no NaN.
  int top() const {
    return has_infinity() ? (sign() - 1) >> fraction_bits << fraction_bits : sign() - 2;
  }

  int round(double value) const {
    if (std::isnan(value)) return bits == 8 ? sign() - 1 : top() | 1 << (fraction_bits - 1);
    const int negative = std::signbit(value) ? sign() : 0;
    if (std::isinf(value)) return negative | top();
    if (value == 0) return negative;
    const int least = least_exponent();
    const int exponent = std::max(std::ilogb(value), least);
    const double steps = std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent));
    // The leading bit, and a carry out of the fraction, each add one to the exponent field.
    return negative |
           std::min(((exponent - least) << fraction_bits) + static_cast<int>(steps), top());
  }

  double value(int pattern) const {
    const int magnitude = pattern & (sign() - 1);
    const double unit = pattern == magnitude ? 1 : -1;
    if (magnitude > top()) return std::numeric_limits<double>::quiet_NaN();
    if (magnitude == top() && has_infinity()) return unit * HUGE_VAL;
    const int above_least = std::max((magnitude >> fraction_bits) - 1, 0);
    return unit * std::ldexp(magnitude - (above_least << fraction_bits),
                             above_least + least_exponent() - fraction_bits);
  }
};

}  // namespace

uint16_t round_to_half(double value, int fraction_bits) {
  return Format{16, fraction_bits}.round(value);
}

double half_value(uint16_t bits, int fraction_bits) {
  return Format{16, fraction_bits}.value(bits);
}

uint8_t round_to_fp8(double value, int fraction_bits) {
  return Format{8, fraction_bits}.round(value);
}

double fp8_value(uint8_t bits, int fraction_bits) {
  return Format{8, fraction_bits}.value(bits);
}

}  // namespace heddle
