#include "dsl/graph/definitions.h"
#include "dsl/ir/sealed.h"
#include "dsl/lower/facts/index_facts.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

class DivideFast : public IRGraphMutator {
 public:
  DivideFast(const Stmt& s, Kernel& kernel) : k_(kernel), facts_(s, kernel.variant) {}

 private:
  using IRGraphMutator::visit;

  Expr visit(const Div* op) override { return divided(op, op->a, op->b, false); }
  Expr visit(const Mod* op) override { return divided(op, op->a, op->b, true); }

  Expr visit(const Call* op) override {
    if (opened(op).as<Div>() == nullptr) return IRGraphMutator::visit(op);
    return divided(op, op->args[0], op->args[1], false);
  }

  // The host cannot negate the least int64.
  static bool may_be_least(const Expr& divisor) {
    return constant_value(divisor) == INT64_MIN ||
           contains<Variable>(divisor, [](const Variable* var) { return var->type.bits() == 64; });
  }

  // For a positive divisor. A negative numerator is divided as its complement, which rounds down.
  static Expr quotient(const Expr& a, const Expr& divisor, bool is_nonnegative) {
    const Type type = a.type();
    if (!is_nonnegative) {
      const Expr sign = a >> (type.bits() - 1);
      return quotient(a ^ sign, divisor, true) ^ sign;
    }
    if (const auto constant = constant_value(divisor)) {
      const Type bits = type.with_code(Type::UInt);
      return cast(type, cast(bits, a) / make_const(bits, *constant));
    }
    return call_to(Intrinsic::divide, type, {a, division_magic(divisor), division_shift(divisor)});
  }

  Expr divided(const Expr& e, const Expr& numerator, const Expr& denominator, bool wants_rest) {
    if (k_.variant.host().can_evaluate(e)) return e;
    const Expr a = mutate(numerator);
    const auto* copies = denominator.as<Broadcast>();
    const Expr b = copies != nullptr ? copies->value : denominator;
    if (!e.type().is_int() || e.type().bits() < 32 || !k_.variant.host().can_evaluate(b) ||
        may_be_least(b)) {
      return with_operands(e, {a, mutate(denominator)});
    }
    if (const auto constant = constant_value(b); constant && is_power_of_two(*constant)) {
      if (wants_rest) return a & make_const(e.type(), *constant - 1);
      return *constant == 1 ? a : a >> __builtin_ctzll(*constant);
    }
    const bool is_positive = k_.variant.assume(b >= 1, Assumption::positive);
    const Expr magnitude = is_positive ? b : folded(max(max(b, -b), 1));
    const bool is_nonnegative = facts_.is_nonnegative(numerator);
    const Expr whole = quotient(a, magnitude, is_nonnegative);
    if (!wants_rest) return is_positive ? whole : seal(whole * folded(clamp(b, -1, 1)));
    if (is_positive && is_nonnegative) return a - whole * magnitude;
    return seal(a - seal(whole * magnitude));
  }

  Kernel& k_;
  IndexFacts facts_;
};

}  // namespace

Stmt divide_fast(const Stmt& s, Kernel& k) {
  return DivideFast(s, k).mutate(s);
}

}  // namespace heddle::lower
