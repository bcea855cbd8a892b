// Halide's CPU back end rounds some NaNs to -0 in bf16, lets min and max drop NaN, and replaces
// exp, log and pow with polynomials that are wrong for subnormals. None of that is left to it.
#include "dsl/graph/definitions.h"
#include "dsl/lower/cpu/cpu.h"
#include "dsl/lower/passes/passes.h"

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
  const Call* call = as_call(e, Intrinsic::fma);
  if (call != nullptr && is_half(e.type())) return half_fma(call);
  const bool is_arithmetic = e.node_type() >= IRNodeType::Add && e.node_type() <= IRNodeType::Max;
  if (!is_arithmetic || !is_half(e.type())) return e;
  const std::vector<Expr> v = operands_of(e);
  return as(e.type(), with_operands(e, {as(f32, v[0]), as(f32, v[1])}));
}

Expr extreme(const Expr& a, const Expr& b, bool is_max) {
  if (is_positive_const(b) || is_negative_const(b)) return select(is_max ? a < b : a > b, b, a);
  const Type bits = Halide::UInt(a.type().bits());
  // Equal operands differ at most in the sign of a zero.
  const Expr tie =
      is_max ? bits_as(bits, a) & bits_as(bits, b) : bits_as(bits, a) | bits_as(bits, b);
  return select(a == b, bits_as(a.type(), tie), NE::make(a, a) || (is_max ? a > b : a < b), a, b);
}

// The same value, of which LLVM knows nothing.
Expr unknown(const Expr& value) {
  const Type bits = Halide::UInt(value.type().bits());
  return bits_as(value.type(), bits_as(bits, value) ^ cast(bits, variable(kZeroOnCpu)));
}

Expr library_call(const Call* op) {
  const std::vector<Expr>& v = op->args;
  const auto libm = [&](const std::string& name, const std::vector<Expr>& arguments) {
    return pure_call(op->type, op->type.bits() == 32 ? name + "f" : name, arguments);
  };
  if (intrinsic_of(op) == Intrinsic::fma)
    return pure_call(op->type, cat("llvm.fma.f", op->type.bits()), v);
  if (op->name == "fast_inverse_f32") return make_one(op->type) / out_of_sight(v[0]);
  if (op->name == "fast_inverse_sqrt_f32")
    return make_one(op->type) / out_of_sight(pure_call(op->type, "sqrt_f32", v));
  // LLVM turns pow(64, x) into exp2(6 * x), whose product is rounded first.
  if (op->name == "pow_f32" || op->name == "pow_f64") return libm("pow", {unknown(v[0]), v[1]});
  // Where it sees that the divisor is not 0, it takes a remainder never to be NaN.
  if (op->name == "fmod_f32" || op->name == "fmod_f64") return libm("fmod", {v[0], unknown(v[1])});
  for (const std::string name : {"erf", "erfc", "exp2", "expm1", "log1p", "log2"}) {
    if (op->name == name + "_f64") return libm(name, v);
  }
  if (op->is_intrinsic(Call::abs)) {
    const Type bits = Halide::UInt(op->type.bits());
    return bits_as(op->type,
                   bits_as(bits, v[0]) & make_const(bits, ~uint64_t{0} >> (65 - bits.bits())));
  }
  return {};
}

Expr after_casts(const Expr& e) {
  if (const auto* conversion = e.as<Cast>()) {
    const Expr& value = conversion->value;
    if (value.type().is_bfloat()) return bits_as(f32, as(u32, bits_as(u16, value)) << 16);
    // Halide merges a cast with its neighbour, and warns of any of f16 but to or from f32.
    if (value.type().element_of() == f16) return out_of_sight(e);
    // LLVM takes any integer of at most 11 significant bits to be an f16, however large it is.
    if (e.type().element_of() == f16) return as(f16, out_of_sight(unknown(value)));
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
  const Stmt in_single = expand_casts_for_cpu(rewrite(expand_fp8(s), before_casts));
  const Stmt exact = rewrite(expand_functions(in_single), after_casts);
  return replace(common_subexpression_elimination(exact),
                 [](const Expr& e) { return strictify_float(e); });
}

}  // namespace heddle::lower
