// Halide's IR, and small tools for walking it.
#pragma once

#include <Halide.h>

#include <functional>
#include <map>
#include <set>

#include "dsl/ir/types.h"
#include "dsl/support/refuse.h"
#include "runtime/integers.h"

namespace heddle::ir {

using namespace Halide::Internal;
using Halide::cast;
using Halide::MemoryType;
using Halide::select;
using rt::is_power_of_two;

using Substitution = std::map<std::string, Expr>;

/// Gives a node's replacement, or an undefined one to keep it.
using ExprRule = std::function<Expr(const Expr&)>;
using StmtRule = std::function<Stmt(const Stmt&)>;

/// Applies the rule from the leaves up. Shared subexpressions are visited once and stay shared.
Expr rewrite(const Expr& e, const ExprRule& rule);
Stmt rewrite(const Stmt& s, const ExprRule& rule);
Stmt rewrite_statements(const Stmt& s, const StmtRule& rule);
/// Applies the rule from the root down, and does not enter what it replaces.
Expr replace(const Expr& e, const ExprRule& rule);
Stmt replace(const Stmt& s, const ExprRule& rule);
/// Halide's substitute, for expressions that share their parts.
Expr with_values(const Expr& e, const Substitution& values);

void walk(const IRHandle& root, const std::function<void(const Expr&)>& on_expr,
          const std::function<void(const Stmt&)>& on_stmt);

/// Calls `body` on each node of type `Node`, parents first.
template <typename Node, typename Body>
void for_each(const IRHandle& root, const Body& body) {
  const auto visit = [&](const IRHandle& handle) {
    if (const Node* node = handle.as<Node>()) body(node);
  };
  walk(root, visit, visit);
}

template <typename Node, typename Predicate>
bool contains(const IRHandle& root, const Predicate& predicate) {
  bool found = false;
  for_each<Node>(root, [&](const Node* node) { found = found || predicate(node); });
  return found;
}

bool uses(const IRHandle& root, const std::string& variable);

/// Without the attributes of an intrinsic.
std::vector<Expr> operands_of(const Expr& e);
/// The same operation on other operands, with as many lanes as they have.
Expr with_operands(const Expr& e, const std::vector<Expr>& operands);

/// " + " for a sum, and so on; null if `e` is not written between its operands.
const char* infix_of(const Expr& e);

/// 5 for -5. Undefined unless `e` is a negative constant whose opposite fits its type.
Expr negated_constant(const Expr& e);

/// Several expressions as the operands of one, to rewrite them together.
Expr bundle_of(const std::vector<Expr>& values);

Expr variable(const std::string& name, Type type = i32);
/// `e` with `lanes` lanes, broadcast if it is a scalar.
Expr spread(const Expr& e, int lanes);
/// The index of a whole value of this type at the start of an array.
Expr all_lanes(Type type);
/// How many of its first lanes a mask has on, if it is of that form.
Expr lanes_on(const Expr& mask);
/// A cast, and a reinterpretation, that keep the lanes.
Expr as(Type element, const Expr& value);
Expr bits_as(Type element, const Expr& value);
/// a && b, without constant operands, and with a scalar broadcast to the other's lanes.
Expr both(const Expr& a, const Expr& b);
Expr all_of(const std::vector<Expr>& conditions);
/// The operands of nested &&.
std::vector<Expr> conjuncts(const Expr& condition);

/// A call to a math function, named as Halide names them: "erf_f32".
Expr pure_call(Type type, const std::string& name, const std::vector<Expr>& args);
/// `e` with each -0 given by its bits, since Halide takes it for 0 when it compares expressions.
Expr with_signed_zeros(const Expr& e);

Expr make_load(Type type, const std::string& buffer, const Expr& index, const Expr& mask = {});
Stmt make_store(const std::string& buffer, const Expr& value, const Expr& index,
                const Expr& mask = {});
Stmt with_body(const For* loop, const Stmt& body);
Stmt sequence(const std::vector<Stmt>& statements);

/// Replaces the index of every load and store of `buffer`.
Stmt reindex(const Stmt& s, const std::string& buffer, const ExprRule& new_index);

inline int next_power_of_two(int64_t n) {
  int power = 1;
  while (power < n) power *= 2;
  return power;
}

}  // namespace heddle::ir
