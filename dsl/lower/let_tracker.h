#pragma once

#include "dsl/lower/ir.h"

namespace heddle::lower {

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

}  // namespace heddle::lower
