// Halide folds the cast of a constant as C++ does, which is undefined where the value does not fit,
// and keeps only the lowest bit for a bool. Here a constant is cast as any other value is.
#include <heddle/types.h>

#include <algorithm>
#include <cmath>

#include "dsl/ir/ir.h"
#include "dsl/support/half.h"

namespace heddle {
namespace {

using ir::make_const;

// On x86-64 a long double holds every value of every element type.
std::optional<long double> value_of(const Expr& e) {
  if (const auto* literal = e.as<ir::IntImm>()) return literal->value;
  if (const auto* literal = e.as<ir::UIntImm>()) return literal->value;
  if (const auto* literal = e.as<ir::FloatImm>()) return literal->value;
  return std::nullopt;
}

Expr rounded(Type type, long double value) {
  if (type.bits() == 64) return make_const(type, static_cast<double>(value));
  if (type.bits() == 32) return make_const(type, static_cast<float>(value));
  // Where a double is inexact, it must not look like a tie.
  auto near = static_cast<double>(value);
  if (std::isfinite(near) && near != value && static_cast<float>(near) == near)
    near = std::nextafter(near, value > near ? HUGE_VAL : -HUGE_VAL);
  const int fraction = fraction_bits(type);
  if (is_fp8(type)) return ir::bits_as(type, Expr(round_to_fp8(near, fraction)));
  return make_const(type, half_value(round_to_half(near, fraction), fraction));
}

Expr truncated(Type type, long double value) {
  if (std::isnan(value)) return ir::make_zero(type);
  value = std::clamp(value, *value_of(type.min()), *value_of(type.max()));
  return type.is_int() ? make_const(type, static_cast<int64_t>(value))
                       : make_const(type, static_cast<uint64_t>(value));
}

}  // namespace

Expr detail::cast(Type type, const Expr& e) {
  const auto value = e.defined() && type.is_scalar() ? value_of(e) : std::nullopt;
  if (value && type.is_bool()) return ir::make_bool(*value != 0);
  if (value && type.is_float()) return rounded(type, *value);
  if (value && e.type().is_float() && !type.is_handle()) return truncated(type, *value);
  return Halide::cast(type, e);
}

}  // namespace heddle
