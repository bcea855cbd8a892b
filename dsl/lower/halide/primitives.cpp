#include "dsl/lower/halide/primitives.h"

#include <cmath>

namespace heddle::lower {
namespace {

Type unsigned_twin(Type type) {
  return type.with_code(Type::UInt);
}

Expr intrinsic(Call::IntrinsicOp op, const std::vector<Expr>& args) {
  return Call::make(args[0].type(), op, args, Call::PureIntrinsic);
}

// A primitive shift has an unsigned count below the width.
Expr shifted(const Expr& value, const Expr& count, bool is_left) {
  const Type type = value.type();
  const Type counts = unsigned_twin(count.type());
  const auto by = [&](const Expr& distance, bool goes_left) {
    const auto op = goes_left ? Call::shift_left : Call::shift_right;
    const Expr last = make_const(counts, type.bits() - 1);
    const bool keeps_sign = type.is_int() && !goes_left;
    if (const auto known = as_const_uint(distance)) {
      if (*known < static_cast<uint64_t>(type.bits())) return intrinsic(op, {value, distance});
      return keeps_sign ? intrinsic(op, {value, last}) : make_zero(type);
    }
    if (keeps_sign) return intrinsic(op, {value, Min::make(distance, last)});
    return select(distance <= last, intrinsic(op, {value, distance & last}), make_zero(type));
  };
  if (count.type().is_uint()) return by(count, is_left);
  if (const auto known = as_const_int(count)) {
    const auto distance = static_cast<uint64_t>(*known);
    return by(make_const(counts, *known < 0 ? -distance : distance), is_left == (*known >= 0));
  }
  const Expr distance = as(counts, count);
  return select(count < 0, by(make_zero(counts) - distance, !is_left), by(distance, is_left));
}

// The divisors 0 and -1 can trap, even in a lane that is masked off.
Expr divided_toward_zero(const Call& op) {
  const Expr& a = op.args[0];
  const Expr& b = op.args[1];
  const bool wants_rest = op.is_intrinsic(Call::mod_round_to_zero);
  if (op.type.is_uint()) return wants_rest ? a % b : a / b;
  if (is_positive_const(b)) return {};
  const Expr traps = b == 0 || b == -1;
  return select(traps, wants_rest ? make_zero(op.type) : a * b,
                with_operands(&op, {a, select(traps, make_one(op.type), b)}));
}

// As in Python, the result has the sign of the divisor.
Expr float_remainder(const Mod& op) {
  const Type type = (is_half(op.type) ? Type(f32) : op.type).with_lanes(op.type.lanes());
  const Expr b = as(type, op.b);
  const Expr rest = pure_call(type, cat("fmod_f", type.bits()), {as(type, op.a), b});
  const Type bits = unsigned_twin(type);
  const Expr sign = bits_as(bits, b) & make_const(bits, uint64_t{1} << (type.bits() - 1));
  return as(op.type, select(rest == 0, bits_as(type, sign), (rest < 0) != (b < 0), rest + b, rest));
}

Expr saturated(Type to, const Expr& value) {
  const Type from = value.type();
  if (to.is_bool()) return from.is_bool() ? value : value > 0;
  if (to.is_float() || from.is_float() || to.can_represent(from)) return as(to, value);
  Expr inside = value;
  if (from.is_int() && (to.is_uint() || to.bits() < from.bits()))
    inside = max(inside, Halide::cast(from, to.min()));
  if (to.bits() < from.bits() || (to.bits() == from.bits() && to.is_int()))
    inside = min(inside, Halide::cast(from, to.max()));
  return as(to, inside);
}

Expr float_lerp(const Call& op) {
  const Type type = is_half(op.type) ? Type(f32) : op.type;
  const Expr weight = as(type, op.args[2]);
  return as(op.type, as(type, op.args[0]) * (1 - weight) + as(type, op.args[1]) * weight);
}

// Halide's own definition, made on bare names, since it simplifies what it is given.
Expr as_halide_defines(const Call& op) {
  std::vector<Expr> names;
  Substitution operands;
  for (const Expr& operand : op.args) {
    const std::string name = cat("operand.", names.size());
    names.push_back(variable(name, operand.type()));
    operands[name] = operand;
  }
  const Expr bare = Call::make(op.type, op.name, names, op.call_type);
  const Call* call = bare.as<Call>();
  const Expr defined = op.is_intrinsic(Call::extract_bits)  ? lower_extract_bits(call)
                       : op.is_intrinsic(Call::concat_bits) ? lower_concat_bits(call)
                       : op.is_intrinsic(Call::lerp)
                           ? lower_lerp(op.type, names[0], names[1], names[2], Halide::Target())
                           : lower_intrinsic(call);
  if (!defined.defined()) return {};
  return with_values(in_primitives(substitute_in_all_lets(defined)), operands);
}

Expr of_intrinsic(const Call& op) {
  const std::vector<Expr>& v = op.args;
  const Type type = op.type;
  if (op.is_intrinsic(Call::shift_left)) return shifted(v[0], v[1], true);
  if (op.is_intrinsic(Call::shift_right)) return shifted(v[0], v[1], false);
  if (op.is_intrinsic(Call::div_round_to_zero) || op.is_intrinsic(Call::mod_round_to_zero))
    return divided_toward_zero(op);
  if (op.is_intrinsic(Call::abs) && !type.is_float()) return as(type, max(v[0], -v[0]));
  if (op.is_intrinsic(Call::absd)) return as(type, max(v[0], v[1])) - as(type, min(v[0], v[1]));
  if (op.is_intrinsic(Call::saturating_cast)) return saturated(type, v[0]);
  if (op.is_intrinsic(Call::mux)) return lower_mux(&op);
  if (op.is_intrinsic(Call::lerp) && type.is_float()) return float_lerp(op);
  return as_halide_defines(op);
}

Expr of_cast(const Cast& op) {
  if (op.type.is_bool()) return NE::make(op.value, make_zero(op.value.type()));
  // There and back between a signed type and its unsigned twin, as abs leaves it.
  const auto* first = op.value.as<Cast>();
  const bool returns = first != nullptr && first->value.type() == op.type && op.type.is_int() &&
                       first->type == unsigned_twin(op.type);
  return returns ? first->value : Expr();
}

Expr of_operation(const Expr& e) {
  if (const auto* call = e.as<Call>()) {
    if (!call->is_strict_float_intrinsic()) return call->is_intrinsic() ? of_intrinsic(*call) : e;
    return unstrictify_float(call);
  }
  if (const auto* conversion = e.as<Cast>()) return of_cast(*conversion);
  if (const auto* greater = e.as<GT>()) return LT::make(greater->b, greater->a);
  if (const auto* no_less = e.as<GE>()) return LE::make(no_less->b, no_less->a);
  if (const auto* rest = e.as<Mod>(); rest != nullptr && e.type().is_float())
    return float_remainder(*rest);
  // Bools count as 0 and 1, so that a sum of them is true if either is.
  if (!e.type().is_bool() || e.node_type() < IRNodeType::Add || e.node_type() > IRNodeType::Max)
    return {};
  const std::vector<Expr> v = operands_of(e);
  return with_operands(e, {as(i32, v[0]), as(i32, v[1])}) != 0;
}

// Halide's erf is a polynomial that overflows. It starts with the sign of its argument.
Expr as_erf(const Expr& e) {
  const auto* signed_value = e.as<Mul>();
  const auto* sign = signed_value != nullptr ? signed_value->a.as<Select>() : nullptr;
  const auto* is_negative = sign != nullptr ? sign->condition.as<LT>() : nullptr;
  if (is_negative == nullptr || e.type() != f32 || is_negative->a.type() != f32) return {};
  static const Expr polynomial =
      rewrite(substitute_in_all_lets(Halide::erf(variable("x", f32))), of_operation);
  // Where the argument has a -0, Halide has put that in place of the polynomial's 0.
  const Expr& zero = is_negative->b;
  if (!is_const_zero(zero) && !equal(zero, with_signed_zeros(Expr(-0.0F)))) return {};
  const Expr expected = rewrite(polynomial, [&](const Expr& part) {
    return part.type() == f32 && is_const_zero(part) ? zero : Expr();
  });
  const Expr& x = is_negative->a;
  return graph_equal(e, with_values(expected, {{"x", x}})) ? pure_call(f32, "erf_f32", {x})
                                                           : Expr();
}

Expr as_primitive(const Expr& e) {
  const Expr written = of_operation(e);
  const Expr error_function = as_erf(written.defined() ? written : e);
  return error_function.defined() ? error_function : written;
}

}  // namespace

Expr in_primitives(const Expr& e) {
  return rewrite(e, as_primitive);
}

Stmt in_primitives(const Stmt& s) {
  return rewrite(s, as_primitive);
}

}  // namespace heddle::lower
