#include "dsl/ir/steps.h"

namespace heddle::ir {

Steps::Steps(Stmt s) {
  std::vector<Stmt> pending{std::move(s)};
  while (!pending.empty()) {
    const Stmt next = pending.back();
    pending.pop_back();
    if (const auto* binding = next.as<LetStmt>()) {
      let(binding->name, binding->value);
      pending.push_back(binding->body);
    } else if (const auto* block = next.as<Block>()) {
      pending.insert(pending.end(), {block->rest, block->first});
    } else {
      add(next);
    }
  }
}

Expr Steps::let(const std::string& name, const Expr& value) {
  list.push_back({name, value, {}});
  return variable(name, value.type());
}

void Steps::add(const Stmt& statement) {
  if (!is_no_op(statement)) list.push_back({"", {}, statement});
}

Stmt Steps::nested() const {
  Stmt rest;
  for (auto step = list.rbegin(); step != list.rend(); ++step) {
    if (step->is_let()) {
      rest = LetStmt::make(step->name, step->value, rest.defined() ? rest : Evaluate::make(0));
    } else {
      rest = rest.defined() ? Block::make(step->statement, rest) : step->statement;
    }
  }
  return rest.defined() ? rest : Evaluate::make(0);
}

Expr with_shared_named(const Expr& e, const ExprRule& name) {
  Substitution renamed;
  Expr rest = common_subexpression_elimination(e);
  for (const Let* shared = rest.as<Let>(); shared != nullptr; shared = rest.as<Let>()) {
    renamed[shared->name] = name(with_values(shared->value, renamed));
    rest = Expr(shared->body);
  }
  return with_values(rest, renamed);
}

}  // namespace heddle::ir
