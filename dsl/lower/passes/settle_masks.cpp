// A split guards every round of a loop, though only the last can pass its end. Halide leaves many
// such guards, as it no longer knows the range of an index once loops are threads and blocks.
#include "dsl/ir/intrinsics.h"
#include "dsl/lower/facts/lane_values.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {

Stmt settle_masks(const Stmt& s, Kernel& k) {
  if (!k.variant.is_narrow() || k.is_hand_written) return s;
  Ranges ranges;
  note_ranges(s, k.block.threads(), ranges);
  Substitution settled;
  const ExprRule settle = [&](const Expr& e) -> Expr {
    if (const auto* var = e.as<Variable>())
      return settled.count(var->name) > 0 ? settled.at(var->name) : Expr();
    if (e.type().is_vector()) return {};
    const std::vector<Expr> v = operands_of(e);
    if (e.as<And>() != nullptr && (is_const(v[0]) || is_const(v[1])))
      return is_const_zero(v[0]) || is_const_one(v[1]) ? v[0] : v[1];
    if (e.as<Select>() != nullptr && is_const(v[0])) return v[is_const_one(v[0]) ? 1 : 2];
    if (const auto* load = e.as<Load>(); load != nullptr && is_const_zero(load->predicate))
      return make_zero(e.type());
    if ((e.as<LT>() == nullptr && e.as<LE>() == nullptr) || v[0].type() != i32) return {};
    const ConstantInterval a = constant_integer_bounds(v[0], ranges),
                           b = constant_integer_bounds(v[1], ranges);
    if (e.as<LT>() != nullptr ? a >= b : a > b) return const_false();
    return (e.as<LT>() != nullptr ? a < b : a <= b) ? const_true() : Expr();
  };
  for_each<LetStmt>(s, [&](const LetStmt* let) {
    if (!let->value.type().is_bool()) return;
    if (const Expr value = rewrite(let->value, settle); is_const(value)) settled[let->name] = value;
  });
  return rewrite_statements(rewrite(s, settle), [](const Stmt& statement) {
    const auto* store = statement.as<Store>();
    // A rehearsal stores nothing, but is there for its checks.
    const bool is_dead = store != nullptr && is_const_zero(store->predicate) &&
                         !calls(statement, Intrinsic::report_unless) &&
                         !contains<Call>(statement, is_collective);
    return is_dead ? Evaluate::make(0) : Stmt();
  });
}

}  // namespace heddle::lower
