#include <heddle/literals.h>

#include "dsl/ir/ir.h"

namespace heddle::detail {
namespace {

bool holds(Type type, const Expr& integer) {
  if (const auto value = ir::as_const_int(integer)) return type.can_represent(*value);
  return type.can_represent(ir::as_const_uint(integer).value());
}

// As Halide takes an int or a float.
Expr plain(const Written& given) {
  if (!given.is_literal) return given.value;
  if (given.value.type().is_float()) return heddle::cast(f32, given.value);
  return holds(i32, given.value) ? heddle::cast(i32, given.value) : given.value;
}

// Halide's erf merges the constants of its argument, and takes -0 for 0 as it does so.
Expr converted(Type type, const Written& given) {
  const Expr value = heddle::cast(type, given.value);
  return given.is_literal ? ir::with_signed_zeros(value) : value;
}

void check_defined(const char* function, const std::vector<Written>& values) {
  for (const Written& each : values) {
    if (!each.value.defined()) refuse(function, " was given an undefined Expr");
  }
}

Expr operate(Operation operation, const Expr& a, const Expr& b) {
  switch (operation) {
    case Operation::add: return a + b;
    case Operation::sub: return a - b;
    case Operation::mul: return a * b;
    case Operation::div: return a / b;
    case Operation::mod: return a % b;
    case Operation::min: return Halide::min(a, b);
    case Operation::max: return Halide::max(a, b);
    case Operation::pow: return Halide::pow(a, b);
    case Operation::atan2: return Halide::atan2(a, b);
    case Operation::lt: return a < b;
    case Operation::le: return a <= b;
    case Operation::gt: return a > b;
    case Operation::ge: return a >= b;
    case Operation::eq: return a == b;
    default: return a != b;
  }
}

}  // namespace

// As in PyTorch, arithmetic on narrow floats takes the literal as an f32, and rounds once.
Expr with_literal(Operation operation, const Written& a, const Written& b) {
  check_defined("an operator", {a, b});
  const Expr& literal = a.is_literal ? a.value : b.value;
  Type type = (a.is_literal ? b : a).value.type();
  if (!type.is_float() && (literal.type().is_float() || operation == Operation::atan2)) type = f32;
  if (!type.is_float() && !holds(type, literal)) {
    refuse("the literal ",
           literal.type().is_int() ? cat(*ir::as_const_int(literal))
                                   : cat(*ir::as_const_uint(literal)),
           " does not fit ", type_name(type), "; cast the other operand");
  }
  const bool compares = operation >= Operation::lt;
  const Type work = type.is_float() && type.bits() < 32 && !compares ? Type(f32) : type;
  const Expr result = operate(operation, converted(work, a), converted(work, b));
  return compares ? result : heddle::cast(type, result);
}

Values fitted(const char* function, const std::vector<Written>& values) {
  check_defined(function, values);
  std::optional<Type> real;
  for (const bool of_literals : {false, true}) {
    for (const Written& each : values) {
      if (!real && each.is_literal == of_literals && each.value.type().is_float())
        real = plain(each).type();
    }
  }
  Values all;
  for (const Written& each : values) {
    const bool converts = real && (each.is_literal || !each.value.type().is_float());
    all.push_back(converts ? converted(*real, each) : plain(each));
  }
  return all;
}

Expr select_among(const std::vector<Written>& cases) {
  if (cases.size() % 2 == 0) refuse("select takes a value for each condition, and one more");
  std::vector<Written> sides;
  for (size_t i = 1; i < cases.size(); i += 2) sides.push_back(cases[i]);
  sides.push_back(cases.back());
  const Values values = fitted("select", sides);
  Expr chosen = values.back();
  for (size_t i = values.size() - 1; i-- > 0;)
    chosen = Halide::select(plain(cases[2 * i]), values[i], chosen);
  return chosen;
}

Expr clamped(const Expr& value, const Written& least, const Written& most) {
  check_defined("clamp", {value, least, most});
  const auto is_fraction = [&](const Written& bound) {
    return bound.is_literal && bound.value.type().is_float() &&
           !ir::lossless_cast(value.type(), plain(bound)).defined();
  };
  const bool promotes = !value.type().is_float() && (is_fraction(least) || is_fraction(most));
  const Type type = promotes ? Type(f32) : value.type();
  const auto fit = [&](const Written& bound) {
    return promotes || (bound.is_literal && type.is_float()) ? converted(type, bound)
                                                             : plain(bound);
  };
  return Halide::clamp(heddle::cast(type, value), fit(least), fit(most));
}

}  // namespace heddle::detail
