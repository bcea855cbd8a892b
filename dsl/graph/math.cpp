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

// numerator / (1 + e^-x). A 16-bit result hides the error of the fast instructions.
Expr over_one_plus_exp(const Expr& numerator, const Expr& x) {
  if (x.type().bits() > 16) return numerator / (1 + Halide::exp(x * -1));
  const Expr power = ir::call_to(ir::Intrinsic::fast_exp2, f32,
                                 {Halide::cast(f32, x) * static_cast<float>(-M_LOG2E)});
  return Halide::cast(x.type(), Halide::cast(f32, numerator) * Halide::fast_inverse(1 + power));
}

}  // namespace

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

// The mixing steps are those of SplitMix64, and below of MurmurHash3's 32-bit finalizer.
Expr random_word(const std::vector<Expr>& keys) {
  Expr state = Halide::cast(u64, 0);
  for (const Expr& key : keys) {
    state += Halide::cast(u64, key) + Expr(uint64_t{0x9E3779B97F4A7C15});
    state = (state ^ state >> 30) * Expr(uint64_t{0xBF58476D1CE4E5B9});
    state = (state ^ state >> 27) * Expr(uint64_t{0x94D049BB133111EB});
    state = state ^ state >> 31;
  }
  return Halide::cast(u32, state);
}

Expr random_word(const Expr& stream, const Expr& counter) {
  Expr state = Halide::cast(u32, stream) + Halide::cast(u32, counter) * Expr(0x9E3779B9U);
  state = (state ^ state >> 16) * Expr(0x85EBCA6BU);
  state = (state ^ state >> 13) * Expr(0xC2B2AE35U);
  return state ^ state >> 16;
}

Expr round_stochastically(const Expr& value, const Expr& word) {
  if (value.type() != f32 || word.type() != u32)
    refuse("round_stochastically takes an f32 and a u32");
  const Expr raised = Halide::reinterpret(u32, value) + (word >> 16);
  // A carry could turn a NaN into a number.
  const Expr bits = Halide::select(Halide::is_nan(value), Expr(0x7FFFU), raised >> 16);
  return Halide::reinterpret(bf16, Halide::cast(u16, bits));
}

Expr sigmoid(const Expr& x) {
  return over_one_plus_exp(Halide::cast(float_type(x, "sigmoid"), 1), x);
}

Expr silu(const Expr& x) {
  float_type(x, "silu");
  return over_one_plus_exp(x, x);
}

}  // namespace heddle
