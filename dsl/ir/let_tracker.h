#pragma once

#include "dsl/ir/host_values.h"
#include "dsl/ir/ir.h"

namespace heddle::ir {

/// A mutator that knows the values of the integer lets around it.
class LetTracker : public IRMutator {
 protected:
  using IRMutator::visit;

  Expr visit(const Let* op) override { return visit_let(op); }
  Stmt visit(const LetStmt* op) override { return visit_let(op); }

  /// `e` in terms of loop variables, host values and data.
  Expr resolved(const Expr& e) const {
    return replace(substitute_in_all_lets(e), [&](const Expr& node) {
      const auto* var = node.as<Variable>();
      const Expr* value = var != nullptr ? values_.find(var->name) : nullptr;
      return value != nullptr ? *value : Expr();
    });
  }

  /// The most that `size` can be over `ranges`: a constant if there is one, else a host value, else
  /// undefined.
  Expr upper_bound(const Expr& size, const HostValues& host) const {
    const Expr exact = simplify(resolved(size));
    for (const Expr& form : {exact, simplify(bound_correlated_differences(exact))}) {
      const Expr constant = find_constant_bound(form, Direction::Upper, ranges);
      if (constant.defined()) return constant;
    }
    const Interval range = bounds_of_expr_in_scope(bound_correlated_differences(exact), ranges);
    if (!range.has_upper_bound()) return {};
    const Expr most = substitute_in_all_lets(simplify(range.max));
    return host.can_evaluate(most) ? most : Expr();
  }

  /// Of the loops around, for those who keep them here.
  Scope<Interval> ranges;

 private:
  template <typename Node>
  auto visit_let(const Node* op) -> decltype(op->body) {
    const Expr value = mutate(op->value);
    const bool is_index = value.type().is_int() && value.type().is_scalar() &&
                          !contains<Load>(value, [](const Load*) { return true; });
    const ScopedBinding<Expr> binding(is_index, values_, op->name,
                                      is_index ? resolved(value) : value);
    return Node::make(op->name, value, mutate(op->body));
  }

  Scope<Expr> values_;
};

}  // namespace heddle::ir
