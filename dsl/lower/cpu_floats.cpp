// Halide's CPU back end rounds some NaNs to -0 in bf16, lets min and max drop NaN, and replaces
// exp, log and pow with polynomials that are wrong for subnormals. None of that is left to it.
#include "dsl/lower/cpu.h"
#include "dsl/lower/definitions.h"
#include "dsl/lower/passes.h"

namespace heddle::lower {
namespace {

// The product is exact in f64. An inexact sum is made odd, so that the last rounding is right.
Expr half_fma(const Call* op) {
  const Expr product = as(f64, op->args[0]) * as(f64, op->args[1]);
  const Expr addend = as(f64, op->args[2]);
  const Expr sum = product + addend;
  const Expr addend_part = sum - product;
  const Expr error = (product - (sum - addend_part)) + (addend - addend_part);
  const Expr zero = make_zero(sum.type());
  const Expr bits = bits_as(u64, sum);
  const Expr odd = select((error < zero) == (sum < zero), bits, bits - 1) | 1;
  return as(op->type, select(error < zero || error > zero, bits_as(f64, odd), sum));
}

Expr before_casts(const Expr& e) {
  const auto* call = e.as<Call>();
  if (call != nullptr && call->is_strict_float_intrinsic())
    return before_casts(unstrictify_float(call));
  if (call != nullptr && call->name == "fused_multiply_add" && is_half(e.type()))
    return half_fma(call);
  const bool is_arithmetic = e.node_type() >= IRNodeType::Add && e.node_type() <= IRNodeType::Max;
  if (!is_arithmetic || !is_half(e.type())) return e;
  const std::vector<Expr> v = operands_of(e);
  return as(e.type(), with_operands(e, {as(f32, v[0]), as(f32, v[1])}));
}

Expr extreme(const Expr& a, const Expr& b, bool is_max) {
  const Type bits = Halide::UInt(a.type().bits());
  // Equal operands differ at most in the sign of a zero.
  const Expr tie =
      is_max ? bits_as(bits, a) & bits_as(bits, b) : bits_as(bits, a) | bits_as(bits, b);
  return select(a == b, bits_as(a.type(), tie), NE::make(a, a) || (is_max ? a > b : a < b), a, b);
}

Expr library_call(const Call* op) {
  const std::vector<Expr>& v = op->args;
  const auto libm = [&](const std::string& name) {
    return pure_call(op->type, op->type.bits() == 32 ? name + "f" : name, v);
  };
  if (op->name == "fused_multiply_add") return libm("fma");
  if (op->name == "fast_exp2_f32") return libm("exp2");
  if (op->name == "fast_inverse_f32") return make_one(op->type) / v[0];
  if (op->name == "fast_inverse_sqrt_f32")
    return make_one(op->type) / pure_call(op->type, "sqrt_f32", v);
  for (const std::string name : {"exp", "log", "pow"}) {
    if (op->name == name + "_f32") return libm(name);
  }
  return {};
}

Expr after_casts(const Expr& e) {
  if (const auto* conversion = e.as<Cast>()) {
    const Expr& value = conversion->value;
    if (value.type().is_bfloat()) return bits_as(f32, as(u32, bits_as(u16, value)) << 16);
    if (!e.type().is_bfloat()) return {};
    const Expr bits = bits_as(u32, value);
    const Expr nearest = as(u16, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
    return bits_as(bf16,
                   select(NE::make(value, value), make_const(nearest.type(), 0x7FFF), nearest));
  }
  // On x86, Halide takes a <= b for !(a > b), which is true of NaN.
  if (const auto* le = e.as<LE>(); le != nullptr && le->a.type().is_float())
    return le->a < le->b || le->a == le->b;
  if (const auto* ge = e.as<GE>(); ge != nullptr && ge->a.type().is_float())
    return ge->a > ge->b || ge->a == ge->b;
  if (!e.type().is_float()) return {};
  if (const auto* least = e.as<Min>()) return extreme(least->a, least->b, false);
  if (const auto* most = e.as<Max>()) return extreme(most->a, most->b, true);
  return e.as<Call>() != nullptr ? library_call(e.as<Call>()) : Expr();
}

}  // namespace

Stmt match_gpu_floats(const Stmt& s) {
  const Stmt exact = rewrite(expand_casts(rewrite(s, before_casts)), after_casts);
  return replace(common_subexpression_elimination(exact),
                 [](const Expr& e) { return strictify_float(e); });
}

}  // namespace heddle::lower
