// Straight-line code as a list, which is easier to build and reorder than nested lets.
#pragma once

#include "dsl/ir/ir.h"

namespace heddle::ir {

/// A let, whose scope is the rest of the list, or any other statement.
struct Step {
  std::string name;
  Expr value;
  Stmt statement;

  bool is_let() const { return value.defined(); }
};

class Steps {
 public:
  Steps() = default;
  /// The lets in `s` must have names of their own.
  explicit Steps(Stmt s);

  /// Returns the variable.
  Expr let(const std::string& name, const Expr& value);
  void add(const Stmt& statement);
  Stmt nested() const;

  std::vector<Step> list;
};

/// `e`, with each part that it uses more than once replaced by what `name` gives for it.
Expr with_shared_named(const Expr& e, const ExprRule& name);

}  // namespace heddle::ir
