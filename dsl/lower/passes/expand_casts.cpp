#include <cmath>

#include "dsl/ir/narrow_floats.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

Expr is_not_a_number(const Expr& value) {
  return NE::make(value, value);
}

Expr saturated(Type type, const Expr& value) {
  const Expr end = make_const(value.type(), std::ldexp(1.0, type.bits() - (type.is_int() ? 1 : 0)));
  const Expr start = type.is_int() ? make_const(value.type(), -std::ldexp(1.0, type.bits() - 1))
                                   : make_zero(value.type());
  const Expr inside =
      Cast::make(type, select(value > start && value < end, value, make_zero(value.type())));
  return select(value >= end, type.max(), value <= start, type.min(), inside);
}

Expr expand_cast(const Cast* op, bool is_for_gpu) {
  const Type to = op->type;
  const Expr value = is_half(op->value.type()) ? as(f32, op->value) : op->value;
  if (to.is_bool()) return NE::make(value, make_zero(value.type()));
  // One choice for all lanes is made between packed words.
  if (const auto* choice = value.as<Select>();
      choice != nullptr && is_for_gpu && is_half(to) && value.type().bits() == 32 &&
      value.type().is_float() && choice->condition.as<Broadcast>() != nullptr &&
      (is_const(choice->true_value) || is_const(choice->false_value))) {
    return Select::make(choice->condition, as(to, choice->true_value), as(to, choice->false_value));
  }
  if (is_half(to)) return as(to, rounded_to_odd(value));
  // The prelude's conversion of an f32 to these saturates by itself, in one instruction.
  const bool saturates = is_for_gpu && value.type().bits() == 32 && to.bits() <= 32;
  return value.type().is_float() && !to.is_float() && !saturates ? saturated(to, value)
                                                                 : as(to, value);
}

Expr expand_test(const Call* op) {
  const Expr value = is_half(op->args[0].type()) ? as(f32, op->args[0]) : op->args[0];
  const Expr infinity = make_const(value.type(), HUGE_VAL);
  if (starts_with(op->name, "is_nan_")) return is_not_a_number(value);
  return starts_with(op->name, "is_inf_") ? abs(value) == infinity : abs(value) < infinity;
}

// Division, comparisons and functions of 16-bit floats are done in f32, and rounded back.
Expr in_single_precision(const Expr& e) {
  std::vector<Expr> operands = operands_of(e);
  for (Expr& operand : operands) operand = as(f32, operand);
  Expr result;
  if (const auto* call = e.as<Call>()) {
    const std::string name = replace_all(call->name, "_f16", "_f32");
    result = Call::make(operands[0].type(), name, operands, call->call_type);
  } else {
    result = with_operands(e, operands);
  }
  return e.type().is_bool() ? result : as(e.type(), result);
}

Expr expand(const Expr& e, bool is_for_gpu) {
  if (const auto* conversion = e.as<Cast>()) return expand_cast(conversion, is_for_gpu);
  const std::vector<Expr> operands = operands_of(e);
  if (operands.empty() || !operands[0].type().is_float()) return {};
  const auto* call = e.as<Call>();
  if (call != nullptr && starts_with(call->name, "is_")) return expand_test(call);
  const bool is_function =
      call != nullptr && (ends_with(call->name, "_f16") || call->is_intrinsic(Call::abs) ||
                          call->is_intrinsic(Call::round));
  const bool is_comparison = e.node_type() >= IRNodeType::EQ && e.node_type() <= IRNodeType::GE;
  const bool widens = is_function || is_comparison || e.as<Div>() != nullptr;
  return widens && is_half(operands[0].type()) ? in_single_precision(e) : Expr();
}

}  // namespace

Stmt expand_casts(const Stmt& s) {
  return rewrite(s, [](const Expr& e) { return expand(e, true); });
}

Stmt expand_casts_for_cpu(const Stmt& s) {
  return rewrite(s, [](const Expr& e) { return expand(e, false); });
}

}  // namespace heddle::lower
