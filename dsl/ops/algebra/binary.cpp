// Elementwise operators of two or three operands.
#include <heddle/algebra.h>
#include <heddle/fold.h>

#include "dsl/ir/ir.h"
#include "dsl/ops/algebra/operands.h"

namespace heddle {

using namespace algebra;
using detail::Binary;
using Halide::select;

namespace {

constexpr std::array kNames{"add",        "sub",         "mul",     "div",    "floor_divide",
                            "remainder",  "fmod",        "pow",     "atan2",  "copysign",
                            "minimum",    "maximum",     "bit_and", "bit_or", "bit_xor",
                            "shift_left", "shift_right", "lt",      "le",     "gt",
                            "ge",         "eq",          "ne"};
static_assert(kNames.size() == static_cast<size_t>(Binary::ne) + 1);

// Whether Halide's Euclidean quotient is one more than the floor.
Expr rounds_up(const Expr& a, const Expr& b) {
  return b < 0 && a % b != 0;
}

bool may_be_negative(const Expr& e) {
  return e.type().is_int() && !ir::is_positive_const(e);
}

// The floor of a / b could be that of a quotient which was rounded up to a whole number.
Expr floor_quotient(const Expr& a, const Expr& b) {
  if (!a.type().is_float())
    return may_be_negative(b) ? a / b - cast(a.type(), rounds_up(a, b)) : a / b;
  const Expr rest = fmod(a, b);
  const Expr whole = round((a - rest) / b) - cast(a.type(), rest != 0 && (b < 0) != (rest < 0));
  return select(b == 0, a / b, whole == 0, copysign(whole, a / b), whole);
}

Expr integer_power(const Expr& base, const Expr& exponent) {
  if (const auto known = known_value(exponent)) {
    if (*known < 0) refuse("pow: an integer cannot be raised to the negative power ", *known);
    return ir::raise_to_integer_power(base, *known);
  }
  const Expr one = cast(base.type(), 1);
  const Expr power =
      fold(exponent.type().bits(), {one, base, exponent}, [&](const Values& v, const Expr&) {
        return Values{v[0] * select((v[2] & 1) != 0, v[1], one), v[1] * v[1], v[2] >> 1};
      })[0];
  return base.type().is_int() ? select(exponent < 0 && base != 1 && base != -1, 0, power) : power;
}

Expr float_power(const Expr& base, const Expr& exponent) {
  const std::optional<double> known = ir::as_const_float(exponent);
  if (known == 2) return base * base;
  if (known == 3) return base * base * base;
  return known == 0.5 ? sqrt(base) : pow(base, exponent);
}

Expr operate(Binary operation, const Expr& a, const Expr& b) {
  const bool are_floats = a.type().is_float();
  switch (operation) {
    case Binary::add: return a + b;
    case Binary::sub: return a - b;
    case Binary::mul: return a * b;
    case Binary::div: return a / b;
    case Binary::floor_divide: return floor_quotient(a, b);
    case Binary::remainder:
      return may_be_negative(b) ? a % b + select(rounds_up(a, b), b, 0) : a % b;
    case Binary::fmod: return fmod(a, b);
    case Binary::pow: return are_floats ? float_power(a, b) : integer_power(a, b);
    case Binary::atan2: return atan2(a, b);
    case Binary::copysign: return copysign(a, b);
    case Binary::minimum: return min(a, b);
    case Binary::maximum: return max(a, b);
    case Binary::bit_and: return a.type().is_bool() ? a && b : a & b;
    case Binary::bit_or: return a.type().is_bool() ? a || b : a | b;
    case Binary::bit_xor: return a.type().is_bool() ? a != b : a ^ b;
    case Binary::shift_left: return a << cast(Halide::UInt(b.type().bits()), b);
    case Binary::shift_right: return a >> cast(Halide::UInt(b.type().bits()), b);
    case Binary::lt: return a < b;
    case Binary::le: return a <= b;
    case Binary::gt: return a > b;
    case Binary::ge: return a >= b;
    case Binary::eq: return a == b;
    default: return a != b;
  }
}

bool is_of_tensor(const Element& element) {
  return element.weight == Element::of_tensor;
}

// A narrow float is computed in f32, where a number beside it keeps its digits, and a narrow
// integer is compared in i64, where a number beside it keeps its value.
Type working_type(Binary operation, Type type, const Elements& operands) {
  const bool has_number = !std::all_of(operands.begin(), operands.end(), is_of_tensor);
  if (operation >= Binary::lt) {
    const auto fits = [&](const Element& each) {
      return each.weight == Element::of_number ? ir::lossless_cast(type, each.value).defined()
                                               : type.can_represent(each.value.type());
    };
    const bool widens =
        !type.is_float() && type != u64 && !std::all_of(operands.begin(), operands.end(), fits);
    return widens ? Type(i64) : type;
  }
  const bool is_native = operation <= Binary::mul && !has_number;
  const bool only_chooses = operation == Binary::minimum || operation == Binary::maximum;
  return type.is_float() && !is_native && !only_chooses ? wide_float(type) : type;
}

}  // namespace

Binary algebra::binary_named(const std::string& name) {
  const auto* found = std::find(kNames.begin(), kNames.end(), name);
  if (found == kNames.end()) refuse("there is no operator ", name);
  return static_cast<Binary>(found - kNames.begin());
}

Expr algebra::combined(Binary operation, const Element& a, const Element& b) {
  const char* name = kNames[static_cast<size_t>(operation)];
  const Elements operands{a, b};
  Type type = common_type(name, operands);
  if (operation == Binary::div || operation == Binary::atan2 || operation == Binary::copysign)
    type = as_float(type);
  const bool is_bitwise = operation >= Binary::bit_and && operation <= Binary::shift_right;
  const bool needs_numbers = operation == Binary::sub || operation == Binary::shift_left ||
                             operation == Binary::shift_right ||
                             (operation >= Binary::floor_divide && operation <= Binary::pow);
  if (type.is_float() ? is_bitwise : type.is_bool() && needs_numbers)
    refuse(name, " does not take ", type_name(type));
  const Type work = working_type(operation, type, operands);
  const auto fit = [&](const Element& each) {
    return heddle::cast(work, is_of_tensor(each) ? heddle::cast(type, each.value) : each.value);
  };
  const Expr result = operate(operation, fit(a), fit(b));
  return operation >= Binary::lt ? result : heddle::cast(type, result);
}

Expr algebra::clamped(const Element& x, const Element& least, const Element& most) {
  const Type common = common_type("clamp", {x, least, most});
  // A bound that the type cannot hold is no bound.
  const auto fit = [&](const Expr& e) {
    const bool holds_it = common.is_float() || common.can_represent(e.type());
    return holds_it ? heddle::cast(common, e) : saturating_cast(common, e);
  };
  return Halide::min(Halide::max(fit(x.value), fit(least.value)), fit(most.value));
}

Tensor detail::combined(Binary operation, const Tensor::Operand& a, const Tensor::Operand& b) {
  const Operands operands{a, b};
  return broadcast_map(kNames[static_cast<size_t>(operation)], operands, [&](const Values& v) {
    const Elements both = elements_of(operands, v);
    return algebra::combined(operation, both[0], both[1]);
  });
}

Tensor Tensor::eq(const Operand& other) const {
  return detail::combined(Binary::eq, *this, other);
}

Tensor Tensor::ne(const Operand& other) const {
  return detail::combined(Binary::ne, *this, other);
}

Tensor Tensor::minimum(const Operand& other) const {
  return detail::combined(Binary::minimum, *this, other);
}

Tensor Tensor::maximum(const Operand& other) const {
  return detail::combined(Binary::maximum, *this, other);
}

Tensor Tensor::floor_divide(const Operand& other) const {
  return detail::combined(Binary::floor_divide, *this, other);
}

Tensor Tensor::clamp(const Operand& least, const Operand& most) const {
  const Operands operands{*this, least, most};
  return broadcast_map("clamp", operands, [&](const Values& v) {
    const Elements all = elements_of(operands, v);
    return algebra::clamped(all[0], all[1], all[2]);
  });
}

Tensor Tensor::where(const Tensor& condition, const Operand& a, const Operand& b) {
  if (condition.type() != boolean)
    refuse("where: the condition ", condition.name(), " must be bool, not ",
           type_name(condition.type()));
  return broadcast_map("where", {condition, a, b}, [&](const Values& v) {
    const Type common = common_type("where", elements_of({a, b}, {v[1], v[2]}));
    return select(v[0], heddle::cast(common, v[1]), heddle::cast(common, v[2]));
  });
}

}  // namespace heddle
