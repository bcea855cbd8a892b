#include <heddle/array.h>
#include <heddle/math.h>

#include <cmath>
#include <cstring>

#include "dsl/ir/intrinsics.h"

namespace heddle {
namespace {

Type float_type(const Expr& x, const char* function) {
  if (!x.defined() || !x.type().is_float()) refuse(function, " takes floats");
  return x.type();
}

// 1 / (1 + e^-x) in half the instructions of exp and a division. `rest` is what rounding the
// exponent lost, and the quarter keeps the divisor's inverse from being flushed to 0.
Expr sigmoid_in_f32(const Expr& x) {
  const Expr minus = Halide::clamp(x * -1, -128.0F, 128.0F);
  const Expr exponent = minus * static_cast<float>(M_LOG2E);
  const Expr rest = fma(exponent, static_cast<float>(-M_LN2), minus);
  const Expr power = ir::call_to(ir::Intrinsic::fast_exp2, f32, {exponent});
  return Halide::fast_inverse(fma(power, fma(rest, 0.25F, 0.25F), 0.25F)) * 0.25F;
}

// numerator / (1 + e^-x). A 16-bit result hides the error of the fast instructions.
Expr over_one_plus_exp(const Expr& numerator, const Expr& x) {
  if (x.type() == f32) return numerator * sigmoid_in_f32(x);
  if (x.type() == f64) return numerator / (1 + Halide::exp(x * -1));
  const Expr power = ir::call_to(ir::Intrinsic::fast_exp2, f32,
                                 {Halide::cast(f32, x) * static_cast<float>(-M_LOG2E)});
  return Halide::cast(x.type(), Halide::cast(f32, numerator) * Halide::fast_inverse(1 + power));
}

Expr of_libm(const char* name, const Values& arguments) {
  const Type type = arguments[0].type();
  return ir::pure_call(type, cat(name, "_f", type.bits()), arguments);
}

Expr with_sign_of(const Expr& magnitude, const Expr& sign) {
  const Type bits = Halide::UInt(sign.type().bits());
  const Expr bit = ir::make_const(bits, uint64_t{1} << (bits.bits() - 1));
  return Halide::reinterpret(sign.type(), (Halide::reinterpret(bits, magnitude) & ~bit) |
                                              (Halide::reinterpret(bits, sign) & bit));
}

// Of arguments that are all f32, or all f64.
Expr in_wide_floats(detail::Function function, const Values& v) {
  using detail::Function;
  const Expr& x = v[0];
  switch (function) {
    case Function::rsqrt: return x.type() == f32 ? Halide::fast_inverse_sqrt(x) : 1 / sqrt(x);
    case Function::log1p: return of_libm("log1p", v);
    case Function::expm1: return of_libm("expm1", v);
    case Function::exp2: return of_libm("exp2", v);
    case Function::log2: return of_libm("log2", v);
    case Function::erf: return of_libm("erf", v);
    case Function::erfc: return of_libm("erfc", v);
    case Function::softplus: return max(x, 0) + of_libm("log1p", {exp(-abs(x))});
    // 1 + erf would cancel to nothing in the negative tail.
    case Function::gelu: return x * (0.5 * of_libm("erfc", {x * -M_SQRT1_2}));
    case Function::fmod: return of_libm("fmod", v);
    default: return with_sign_of(x, v[1]);
  }
}

}  // namespace

Expr detail::applied(Function function, const std::vector<Written>& arguments) {
  Values v = fitted("a math function", arguments);
  Type type = v[0].type();
  for (const Expr& other : v) type = other.type().bits() > type.bits() ? other.type() : type;
  if (!type.is_float() && function == Function::fmod) return mod_round_to_zero(v[0], v[1]);
  if (!type.is_float() ||
      (type.bits() < 32 && type != v.back().type() && type.bits() == v.back().type().bits()))
    type = f32;
  for (size_t i = 0; i < v.size(); ++i)
    v[i] = heddle::cast(type == f64 ? f64 : f32, arguments[i].value);
  return heddle::cast(type, in_wide_floats(function, v));
}

Expr constant(Type type, double value) {
  const bool is_whole = value == std::trunc(value) && (!type.is_bool() || value == 0 || value == 1);
  if (!type.is_float() && !is_whole) refuse(value, " does not fit ", type_name(type));
  uint64_t bits = 0;
  std::memcpy(&bits, Array::of(type, {}, {value}).data(), type.bytes());
  const Expr pattern = Halide::cast(Halide::UInt(type.bits()), Expr(bits));
  // Halide takes -0 for 0 when it compares and merges constants, so floats are given by their bits.
  if (type.is_float()) return Halide::reinterpret(type, pattern);
  return type.is_int() ? Halide::cast(type, Expr(static_cast<int64_t>(value))) : pattern;
}

Expr fma(const Expr& a, const Expr& b, const Expr& c) {
  const Type type = float_type(a, "fma");
  if (float_type(b, "fma") != type || float_type(c, "fma") != type) {
    refuse("fma takes three values of one type, not ", type_name(type), ", ", type_name(b.type()),
           " and ", type_name(c.type()));
  }
  return ir::call_to(ir::Intrinsic::fma, type, {a, b, c});
}

Expr approx_exp(const Expr& x) {
  float_type(x, "approx_exp");
  return ir::call_to(ir::Intrinsic::fast_exp2, f32,
                     {Halide::cast(f32, x) * static_cast<float>(M_LOG2E)});
}

Expr sigmoid(const Expr& x) {
  return over_one_plus_exp(Halide::cast(float_type(x, "sigmoid"), 1), x);
}

Expr silu(const Expr& x) {
  float_type(x, "silu");
  return over_one_plus_exp(x, x);
}

}  // namespace heddle
