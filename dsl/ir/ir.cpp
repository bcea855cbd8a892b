#include "dsl/ir/ir.h"

#include <unordered_set>

#include "dsl/ir/intrinsics.h"

namespace heddle::ir {
namespace {

class Rewriter : public IRGraphMutator {
 public:
  ExprRule before, after;
  StmtRule after_statement;

  using IRGraphMutator::mutate;

  Expr mutate(const Expr& e) override {
    if (!e.defined() || (!before && !after)) return e;
    if (const auto known = done_.find(e); known != done_.end()) return known->second;
    Expr result = before ? before(e) : Expr();
    if (!result.defined()) result = IRMutator::mutate(e);  // NOLINT(bugprone-parent-virtual-call)
    if (const Expr next = after ? after(result) : Expr(); next.defined()) result = next;
    return done_[e] = result;
  }

  Stmt mutate(const Stmt& s) override {
    const Stmt result = IRMutator::mutate(s);  // NOLINT(bugprone-parent-virtual-call)
    const Stmt next = after_statement && result.defined() ? after_statement(result) : Stmt();
    return next.defined() ? next : result;
  }

 private:
  std::map<Expr, Expr, Halide::ExprCompare> done_;
};

template <typename Root, typename Rule>
Root apply(const Root& root, Rule Rewriter::* when, const Rule& rule) {
  Rewriter rewriter;
  rewriter.*when = rule;
  return rewriter.mutate(root);
}

class Walker : public IRGraphVisitor {
 public:
  std::function<void(const Expr&)> on_expr;
  std::function<void(const Stmt&)> on_stmt;

  void include(const Expr& e) override {
    if (!seen_.insert(e.get()).second) return;
    on_expr(e);
    e.accept(this);
  }

  void include(const Stmt& s) override {
    on_stmt(s);
    s.accept(this);
  }

 private:
  std::unordered_set<const IRNode*> seen_;
};

// Visits the operands of one node, and no deeper.
class EachOperand : public IRMutator {
 public:
  explicit EachOperand(ExprRule rule) : rule_(std::move(rule)) {}
  Expr of(const Expr& e) { return IRMutator::mutate(e); }

 private:
  using IRMutator::mutate;
  Expr mutate(const Expr& operand) override { return rule_(operand); }

  ExprRule rule_;
};

}  // namespace

Expr rewrite(const Expr& e, const ExprRule& rule) {
  return apply(e, &Rewriter::after, rule);
}

Stmt rewrite(const Stmt& s, const ExprRule& rule) {
  return apply(s, &Rewriter::after, rule);
}

Stmt rewrite_statements(const Stmt& s, const StmtRule& rule) {
  return apply(s, &Rewriter::after_statement, rule);
}

Expr replace(const Expr& e, const ExprRule& rule) {
  return apply(e, &Rewriter::before, rule);
}

Stmt replace(const Stmt& s, const ExprRule& rule) {
  return apply(s, &Rewriter::before, rule);
}

Expr with_values(const Expr& e, const Substitution& values) {
  return replace(e, [&](const Expr& node) {
    const auto* var = node.as<Variable>();
    const auto found = var != nullptr ? values.find(var->name) : values.end();
    return found == values.end() ? Expr() : found->second;
  });
}

void walk(const IRHandle& root, const std::function<void(const Expr&)>& on_expr,
          const std::function<void(const Stmt&)>& on_stmt) {
  if (!root.defined()) return;
  Walker walker;
  walker.on_expr = on_expr;
  walker.on_stmt = on_stmt;
  if (root.node_type() <= StrongestExprNodeType) {
    walker.include(Expr(static_cast<const BaseExprNode*>(root.get())));
  } else {
    walker.include(Stmt(static_cast<const BaseStmtNode*>(root.get())));
  }
}

bool uses(const IRHandle& root, const std::string& variable) {
  return contains<Variable>(root, [&](const Variable* v) { return v->name == variable; });
}

std::vector<Expr> operands_of(const Expr& e) {
  if (const auto* call = e.as<Call>())
    return {call->args.begin(), call->args.end() - static_cast<ptrdiff_t>(attribute_count(call))};
  std::vector<Expr> operands;
  EachOperand([&](const Expr& operand) { return operands.emplace_back(operand); }).of(e);
  return operands;
}

Expr with_operands(const Expr& e, const std::vector<Expr>& operands) {
  if (operands.empty()) return e;
  const Type type = e.type().with_lanes(operands.back().type().lanes());
  if (e.as<Cast>() != nullptr) return Cast::make(type, operands[0]);
  if (e.as<Reinterpret>() != nullptr) return Reinterpret::make(type, operands[0]);
  if (const auto* load = e.as<Load>()) return make_load(type, load->name, operands[1], operands[0]);
  if (const auto* call = e.as<Call>()) {
    std::vector<Expr> args = operands;
    for (const Expr& attribute : attributes_of(call)) args.push_back(attribute);
    return Call::make(type, call->name, args, call->call_type, call->func, call->value_index,
                      call->image, call->param);
  }
  size_t next = 0;
  return EachOperand([&](const Expr&) { return operands[next++]; }).of(e);
}

const char* infix_of(const Expr& e) {
  switch (e.node_type()) {
    case IRNodeType::Add: return " + ";
    case IRNodeType::Sub: return " - ";
    case IRNodeType::Mul: return " * ";
    case IRNodeType::Div: return " / ";
    case IRNodeType::Mod: return " % ";
    case IRNodeType::EQ: return " == ";
    case IRNodeType::NE: return " != ";
    case IRNodeType::LT: return " < ";
    case IRNodeType::LE: return " <= ";
    case IRNodeType::GT: return " > ";
    case IRNodeType::GE: return " >= ";
    case IRNodeType::And: return " and ";
    case IRNodeType::Or: return " or ";
    default: return nullptr;
  }
}

Expr negated_constant(const Expr& e) {
  if (const auto real = as_const_float(e); real && *real < 0) return make_const(e.type(), -*real);
  const auto integer = as_const_int(e);
  return integer && *integer < 0 && !e.type().is_min(*integer) ? make_const(e.type(), -*integer)
                                                               : Expr();
}

Expr bundle_of(const std::vector<Expr>& values) {
  return Call::make(i32, Call::bundle, values, Call::PureIntrinsic);
}

Expr variable(const std::string& name, Type type) {
  return Variable::make(type, name);
}

Expr spread(const Expr& e, int lanes) {
  return e.type().lanes() == lanes ? e : Broadcast::make(e, lanes);
}

Expr all_lanes(Type type) {
  return type.is_scalar() ? Expr(0) : Ramp::make(0, 1, type.lanes());
}

Expr lanes_on(const Expr& mask) {
  const auto* before = mask.as<LT>();
  const auto* lanes = before != nullptr ? before->a.as<Ramp>() : nullptr;
  const auto* cut = before != nullptr ? before->b.as<Broadcast>() : nullptr;
  const bool counts = lanes != nullptr && is_const_zero(lanes->base) && is_const_one(lanes->stride);
  return counts && cut != nullptr ? cut->value : Expr();
}

Expr as(Type element, const Expr& value) {
  const Type type = element.with_lanes(value.type().lanes());
  return value.type() == type ? value : Cast::make(type, value);
}

Expr bits_as(Type element, const Expr& value) {
  return Reinterpret::make(element.with_lanes(value.type().lanes()), value);
}

Expr both(const Expr& a, const Expr& b) {
  const int lanes = std::max(a.type().lanes(), b.type().lanes());
  if (is_const_one(a) || is_const_zero(b)) return spread(b, lanes);
  if (is_const_one(b) || is_const_zero(a)) return spread(a, lanes);
  return And::make(spread(a, lanes), spread(b, lanes));
}

Expr all_of(const std::vector<Expr>& conditions) {
  Expr all = const_true();
  for (const Expr& condition : conditions) all = both(all, condition);
  return all;
}

std::vector<Expr> conjuncts(const Expr& condition) {
  const auto* conjunction = condition.as<And>();
  if (conjunction == nullptr) return {condition};
  std::vector<Expr> all = conjuncts(conjunction->a);
  for (const Expr& part : conjuncts(conjunction->b)) all.push_back(part);
  return all;
}

Expr pure_call(Type type, const std::string& name, const std::vector<Expr>& args) {
  return Call::make(type, name, args, Call::PureExtern);
}

Expr with_signed_zeros(const Expr& root) {
  return rewrite(root, [](const Expr& e) {
    const auto* literal = e.as<FloatImm>();
    if (literal == nullptr || literal->value != 0 || !std::signbit(literal->value)) return Expr();
    const int bits = e.type().bits();
    return Reinterpret::make(e.type(), make_const(Halide::UInt(bits), uint64_t{1} << (bits - 1)));
  });
}

Expr make_load(Type type, const std::string& buffer, const Expr& index, const Expr& mask) {
  return Load::make(type, buffer, index, {}, {}, mask.defined() ? mask : const_true(type.lanes()),
                    {});
}

Stmt make_store(const std::string& buffer, const Expr& value, const Expr& index, const Expr& mask) {
  return Store::make(buffer, value, index, {},
                     mask.defined() ? mask : const_true(value.type().lanes()), {});
}

Stmt with_body(const For* loop, const Stmt& body) {
  return For::make(loop->name, loop->min, loop->extent, loop->for_type, loop->partition_policy,
                   loop->device_api, body);
}

Stmt sequence(const std::vector<Stmt>& statements) {
  return statements.empty() ? Evaluate::make(0) : Block::make(statements);
}

Stmt reindex(const Stmt& s, const std::string& buffer, const ExprRule& new_index) {
  const Stmt loaded = rewrite(s, [&](const Expr& e) {
    const auto* load = e.as<Load>();
    if (load == nullptr || load->name != buffer) return Expr();
    return make_load(load->type, buffer, new_index(load->index), load->predicate);
  });
  return rewrite_statements(loaded, [&](const Stmt& statement) {
    const auto* store = statement.as<Store>();
    if (store == nullptr || store->name != buffer) return Stmt();
    return make_store(buffer, store->value, new_index(store->index), store->predicate);
  });
}

}  // namespace heddle::ir
