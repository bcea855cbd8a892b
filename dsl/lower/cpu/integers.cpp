// Halide's back end simplifies parts of what it is given, and tells LLVM that signed integers do
// not overflow.
#include "dsl/ir/sealed.h"
#include "dsl/lower/cpu/cpu.h"

namespace heddle::lower {
namespace {

Expr wrapping(const Expr& operation) {
  const Type type = operation.type();
  std::vector<Expr> operands = operands_of(operation);
  for (Expr& operand : operands) operand = out_of_sight(as(type.with_code(Type::UInt), operand));
  return as(type, out_of_sight(with_operands(operation, operands)));
}

// The simplifier also works inside a hidden expression: there, t < a - j becomes t + j < a.
Expr with_hidden_coordinates(const Expr& operation) {
  std::vector<Expr> operands = operands_of(operation);
  for (Expr& operand : operands) {
    if (is_index_type(operand.type()) && !is_const(operand)) operand = out_of_sight(operand);
  }
  return with_operands(operation, operands);
}

Expr euclidean(const Expr& a, const Expr& b, bool wants_rest) {
  const Type type = a.type();
  const Expr zero = make_zero(type);
  const Expr traps = type.is_int() ? b == 0 || b == -1 : b == 0;
  const Expr divisor = out_of_sight(select(traps, make_one(type), b));
  const auto toward_zero = [&](Call::IntrinsicOp op) {
    return Call::make(type, op, {a, divisor}, Call::PureIntrinsic);
  };
  const Expr rest = toward_zero(Call::mod_round_to_zero);
  if (wants_rest) return wrapping(rest + select(rest < zero, max(b, wrapping(zero - b)), zero));
  const Expr back =
      select(rest < zero, select(b < zero, make_const(type, -1), make_one(type)), zero);
  return select(traps, wrapping(a * b), wrapping(toward_zero(Call::div_round_to_zero) - back));
}

Expr open(const Expr& e) {
  const Expr plain = opened(e);
  if (plain.same_as(e)) return {};
  const Expr operation = with_hidden_coordinates(plain);
  if (!e.type().is_float() && (operation.as<Div>() != nullptr || operation.as<Mod>() != nullptr)) {
    const std::vector<Expr> v = operands_of(operation);
    return out_of_sight(euclidean(v[0], v[1], operation.as<Mod>() != nullptr));
  }
  // The back end refuses a divisor that it sees to be zero.
  if (const auto* quotient = operation.as<Div>())
    return Div::make(quotient->a, out_of_sight(quotient->b));
  // It would make a signed product of a shift by a constant.
  if (const Call* shift = Call::as_intrinsic(operation, {Call::shift_left});
      shift != nullptr && e.type().is_int()) {
    const Expr bits = out_of_sight(as(e.type().with_code(Type::UInt), shift->args[0]));
    return as(e.type(), out_of_sight(bits << shift->args[1]));
  }
  const bool is_cast = operation.as<Cast>() != nullptr;
  if (e.type().is_float() && !is_cast) return operation;
  return out_of_sight(may_overflow(operation) && !is_cast ? wrapping(operation) : operation);
}

}  // namespace

Stmt open_for_cpu(const Stmt& s) {
  return rewrite(s, open);
}

}  // namespace heddle::lower
