#include "tests/properties/expressions/numbers.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

namespace heddle::test::expressions {
namespace {

constexpr uint64_t kE4m3Nan = 0x7F;

int exponent_bias(const Kind& kind) {
  return (1 << (kind.bits - kind.digits - 1)) - 1;
}

// That of a subnormal is that of the least normal number.
int exponent_of(const Kind& kind, Number value) {
  return std::max(std::ilogb(value), 1 - exponent_bias(kind));
}

uint64_t infinity_bits(const Kind& kind) {
  return static_cast<uint64_t>(2 * exponent_bias(kind) + 1) << (kind.digits - 1);
}

}  // namespace

Number Kind::lowest() const {
  if (is_float()) return -highest();
  return is_signed() ? -highest() - 1 : 0;
}

Number Kind::highest() const {
  if (saturates()) return 448;
  if (is_float()) return std::ldexp(2 - std::ldexp(1.0L, 1 - digits), exponent_bias(*this));
  return std::ldexp(1.0L, is_signed() ? bits - 1 : bits) - 1;
}

Number Kind::least_normal() const {
  return std::ldexp(1.0L, 1 - exponent_bias(*this));
}

Number Kind::step_at(Number value) const {
  return std::ldexp(1.0L, exponent_of(*this, value) + 1 - digits);
}

const Kinds& all_kinds() {
  static const Kinds kinds{kBool, kI8,     kI16,    kI32,  kI64, kU8,  kU16, kU32,
                           kU64,  kF8e4m3, kF8e5m2, kBf16, kF16, kF32, kF64};
  return kinds;
}

Kind wide_float(const Kind& kind) {
  return kind == kF64 ? kF64 : kF32;
}

Number rounded(const Kind& kind, Number value) {
  if (kind.saturates() && std::abs(value) > kind.highest())
    return std::copysign(kind.highest(), value);
  if (!std::isfinite(value)) return value;
  const Number step = kind.step_at(value);
  const Number nearest = std::rint(value / step) * step;
  return std::abs(nearest) > kind.highest() ? nearest * INFINITY : nearest;
}

Number wrapped(const Kind& kind, Wide value) {
  const Wide modulus = Wide{1} << kind.bits, low = value & (modulus - 1);
  return static_cast<Number>(kind.is_signed() && low >= modulus / 2 ? low - modulus : low);
}

Number saturated(const Kind& kind, Number value) {
  if (std::isnan(value)) return 0;
  return wrapped(kind, static_cast<Wide>(std::clamp(value, kind.lowest(), kind.highest())));
}

uint64_t to_bits(const Kind& kind, Number value) {
  if (!kind.is_float()) return static_cast<uint64_t>(static_cast<Wide>(value));
  if (std::isnan(value) && kind.saturates()) return kE4m3Nan;
  if (std::isnan(value)) return infinity_bits(kind) | uint64_t{1} << (kind.digits - 2);
  const uint64_t sign = static_cast<uint64_t>(std::signbit(value)) << (kind.bits - 1);
  if (std::isinf(value)) return sign | infinity_bits(kind);
  // The hidden bit carries into the exponent.
  const uint64_t binades = exponent_of(kind, value) + exponent_bias(kind) - 1;
  return sign | ((binades << (kind.digits - 1)) +
                 static_cast<uint64_t>(std::abs(value) / kind.step_at(value)));
}

Number from_bits(const Kind& kind, uint64_t bits) {
  if (!kind.is_float()) return wrapped(kind, bits);
  const uint64_t sign_bit = uint64_t{1} << (kind.bits - 1), rest = bits & (sign_bit - 1);
  const Number sign = (bits & sign_bit) != 0 ? -1 : 1;
  if (kind.saturates() && rest == kE4m3Nan) return NAN;
  if (!kind.saturates() && rest >= infinity_bits(kind))
    return rest == infinity_bits(kind) ? sign * INFINITY : NAN;
  const int binades = std::max(static_cast<int>(rest >> (kind.digits - 1)) - 1, 0);
  const uint64_t steps = rest - (static_cast<uint64_t>(binades) << (kind.digits - 1));
  return sign * std::ldexp(steps * kind.step_at(0), binades);
}

bool is_same(Number a, Number b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

std::string number_text(const Kind& kind, Number value) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value < 0 ? "-INFINITY" : "INFINITY";
  if (!kind.is_float() && value == kI64.lowest()) return "INT64_MIN";
  std::ostringstream out;
  out << std::setprecision(kind.is_float() ? 17 : 20) << value;
  const std::string text = out.str();
  if (!kind.is_float()) return value > kI64.highest() ? text + "U" : text;
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

}  // namespace heddle::test::expressions
