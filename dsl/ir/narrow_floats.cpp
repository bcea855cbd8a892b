#include "dsl/ir/narrow_floats.h"

#include <algorithm>

namespace heddle::ir {
namespace {

Expr encoded(Type type, const Expr& value) {
  // Every integer that f32 cannot hold is past the greatest fp8.
  const Expr single = value.type() == f64 ? rounded_to_odd(value) : as(f32, value);
  Expr finite = call_to(Intrinsic::to_fp8, u8, {single}, {fraction_bits(type)});
  if (type == f8e4m3) return finite;
  // From halfway to the next step on, an e5m2 is infinite, which is the next pattern.
  return finite + as(u8, abs(single) >= 61440.0F);
}

// It passes its values on without looking at them.
bool only_moves(const Expr& e) {
  const std::optional<Intrinsic> intrinsic = intrinsic_of(e);
  if (intrinsic) return intrinsic != Intrinsic::fma;
  return e.as<Select>() != nullptr || e.as<Let>() != nullptr || Call::as_tag(e) != nullptr ||
         Call::as_intrinsic(e, {Call::if_then_else, Call::mux, Call::bundle}) != nullptr;
}

Expr rebuilt(const Expr& e, Type type, const std::vector<Expr>& operands) {
  const auto* call = e.as<Call>();
  if (call == nullptr) return with_operands(e, operands);
  std::vector<Expr> args = operands;
  for (const Expr& attribute : attributes_of(call)) args.push_back(attribute);
  return Call::make(type, call->name, args, call->call_type);
}

class WithoutFp8 {
 public:
  Expr of(const Expr& e) {
    if (const auto known = done_.find(e); known != done_.end()) return known->second;
    std::vector<Expr> operands = operands_of(e);
    const auto is_narrow = [](const Expr& value) { return is_fp8(value.type()); };
    if (is_narrow(e) || std::any_of(operands.begin(), operands.end(), is_narrow)) {
      const Expr plain = of_operation(e);
      return done_[e] = plain;
    }
    bool changes = false;
    for (Expr& operand : operands) {
      const Expr given = std::exchange(operand, of(operand));
      changes = changes || !operand.same_as(given);
    }
    return done_[e] = changes ? with_operands(e, operands) : e;
  }

 private:
  Expr of_operation(const Expr& e) {
    const Type type = e.type();
    if (const auto* var = e.as<Variable>()) return variable(var->name, u8);
    if (const auto* call = e.as<Call>(); call != nullptr && call->is_strict_float_intrinsic())
      return of(unstrictify_float(call));
    const bool keeps_bits = only_moves(e) || e.as<Reinterpret>() != nullptr;
    std::vector<Expr> v = operands_of(e);
    for (Expr& operand : v) {
      const Type given = operand.type();
      operand = of(operand);
      if (is_fp8(given) && !keeps_bits)
        operand = call_to(Intrinsic::from_fp8, f32, {operand}, {fraction_bits(given)});
    }
    if (e.as<Reinterpret>() != nullptr)
      return v[0].type() == stored_type(type) ? v[0] : bits_as(stored_type(type), v[0]);
    if (keeps_bits) return rebuilt(e, stored_type(type), v);
    // Of all operations only this one could round differently by way of f32. In f64 it is exact.
    if (intrinsic_of(e) == Intrinsic::fma)
      return encoded(type, as(f64, v[0]) * as(f64, v[1]) + as(f64, v[2]));
    const bool converts =
        e.as<Cast>() != nullptr || Call::as_intrinsic(e, {Call::saturating_cast}) != nullptr;
    if (is_fp8(type)) return encoded(type, converts ? v[0] : rebuilt(e, f32, v));
    return e.as<Cast>() != nullptr ? as(type, v[0]) : rebuilt(e, type, v);
  }

  std::map<Expr, Expr, Halide::ExprCompare> done_;
};

}  // namespace

Expr rounded_to_odd(Expr value) {
  const Type type = value.type();
  if (type.bits() <= 16 || type.element_of() == f32) return as(f32, value);
  if (!type.is_float() && type.bits() == 64) {
    const Expr low = make_const(type, 0x7FF);
    const Expr exact = make_const(type, int64_t{1} << 53);
    const Expr is_exact = type.is_int() ? value < exact && value > -exact : value < exact;
    value = select(is_exact, value, (value | ((value & low) + low)) & ~low);
  }
  value = as(f64, value);
  const Expr nearest = as(f32, value);
  const Expr back = as(f64, nearest);
  const Expr bits = bits_as(u32, nearest);
  const Expr toward_zero = select(abs(back) > abs(value), bits - 1, bits);
  return select(back == value || NE::make(value, value), nearest, bits_as(f32, toward_zero | 1));
}

Expr without_fp8(const Expr& e) {
  return WithoutFp8().of(e);
}

Expr from_stored(Type type, const Expr& stored) {
  return is_fp8(type) ? bits_as(type, stored) : stored;
}

}  // namespace heddle::ir
