#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

class SubstituteHostLets : public IRMutator {
 public:
  explicit SubstituteHostLets(const HostValues& host) : host_(host) {}

 private:
  using IRMutator::visit;

  template <typename Node>
  auto visit_let(const Node* op) -> decltype(op->body) {
    const Expr value = mutate(op->value);
    if (!host_.can_evaluate(value)) return Node::make(op->name, value, mutate(op->body));
    const ScopedBinding<Expr> binding(values_, op->name, value);
    return mutate(op->body);
  }

  Expr visit(const Let* op) override { return visit_let(op); }
  Stmt visit(const LetStmt* op) override { return visit_let(op); }

  Expr visit(const Variable* op) override {
    const Expr* value = values_.find(op->name);
    return value != nullptr ? *value : op;
  }

  const HostValues& host_;
  Scope<Expr> values_;
};

}  // namespace

Stmt substitute_host_lets(const Stmt& s, const HostValues& host) {
  return SubstituteHostLets(host).mutate(s);
}

}  // namespace heddle::lower
