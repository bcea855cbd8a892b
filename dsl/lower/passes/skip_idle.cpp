// Where the data decides which rows exist, as a count of groups does, most threads may have nothing
// to store. Masks would still walk them through every loop. So a condition on the data that all of
// a kernel's stores share becomes a branch around the work.
#include <algorithm>

#include "dsl/ir/folds.h"
#include "dsl/ir/steps.h"
#include "dsl/lower/passes/folds/share_pieces.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

class SharedConditions : public IRVisitor {
 public:
  explicit SharedConditions(const Kernel& kernel) : k_(kernel) {}

  /// In terms of loops, thread indices and memory.
  std::optional<std::vector<Expr>> shared;

 private:
  using IRVisitor::visit;

  void visit(const LetStmt* op) override {
    lets_[op->name] = with_values(op->value, lets_);
    op->body.accept(this);
  }

  void visit(const Store* op) override {
    if (!k_.is_global(op->name) || is_const_zero(op->predicate)) return;
    const std::vector<Expr> own = conjuncts(with_states_in(with_values(op->predicate, lets_), 0));
    if (!shared) shared = own;
    const auto is_missing = [&](const Expr& condition) {
      return std::none_of(own.begin(), own.end(),
                          [&](const Expr& other) { return graph_equal(condition, other); });
    };
    shared->erase(std::remove_if(shared->begin(), shared->end(), is_missing), shared->end());
  }

  const Kernel& k_;
  Substitution lets_;
};

// The threads that must stay together.
int64_t widest_meeting(const Stmt& s, const Kernel& k) {
  int64_t widest = 1;
  for_each<Call>(s, [&](const Call* call) {
    if (intrinsic_of(call) == Intrinsic::all_reduce) {
      for (const ThreadGroup group : k.block.groups(k.collectives.at(number_of(call)).across)) {
        widest = std::max(widest, group.span());
      }
    } else if (is_collective(call) && intrinsic_of(call) != Intrinsic::other_result) {
      widest = std::max<int64_t>(widest, width_of(call));
    }
  });
  return widest <= kWarpSize && is_power_of_two(widest) ? widest : k.block.threads();
}

// Under a branch for each of its stores, NVRTC repeats the work that they share.
bool is_strip(const Stmt& s, const Kernel& k) {
  int stores = 0;
  for_each<Store>(s, [&](const Store*) { ++stores; });
  const auto has_effect = [](const Call* call) {
    return is_collective(call) || intrinsic_of(call) == Intrinsic::report_unless;
  };
  return stores > 2 && !k.is_hand_written && k.shared.empty() && k.registers.empty() &&
         !contains<Call>(s, has_effect);
}

// Under this condition on sizes, a thread with nothing to store may be needed for another's fold.
Expr may_help(const Stmt& s, const Kernel& k) {
  Expr condition;
  for (const Fold& fold : folds_in(s)) {
    const Expr shares = sharing_of(fold, k);
    if (shares.defined()) condition = condition.defined() ? condition || shares : shares;
  }
  const auto may_differ = [&](const For* loop) {
    return !k.variant.host().can_evaluate(loop->extent);
  };
  return contains<For>(s, may_differ) ? Expr() : condition;
}

Stmt with_branch(const Stmt& body, Kernel& k, const std::vector<Expr>& conditions,
                 const Expr& helps) {
  // The last of the serial loops around everything takes the branch.
  if (const auto* let = body.as<LetStmt>(); let != nullptr) {
    Stmt inner = let->body;
    while (const auto* next = inner.as<LetStmt>()) inner = Stmt(next->body);
    const auto* loop = inner.as<For>();
    if (loop != nullptr && loop->for_type == ForType::Serial)
      return LetStmt::make(let->name, let->value, with_branch(let->body, k, conditions, helps));
  }
  std::set<std::string> counters;
  for_each<For>(body, [&](const For* loop) { counters.insert(loop->name); });
  const auto is_counter = [&](const Variable* var) { return counters.count(var->name) > 0; };
  std::vector<Expr> here;
  std::vector<Expr> inside;
  for (const Expr& condition : conditions)
    (contains<Variable>(condition, is_counter) ? inside : here).push_back(condition);

  Stmt s = body;
  if (const auto* loop = body.as<For>(); loop != nullptr && loop->for_type == ForType::Serial)
    s = with_body(loop, with_branch(loop->body, k, inside, helps));
  if (here.empty()) return s;
  Steps steps;
  const auto name = [&](const Expr& part) { return k.named(steps, "t", part); };
  Expr is_busy = with_shared_named(all_of(here), name);
  if (helps.defined()) is_busy = prelude_value(boolean, kIsBusy, {is_busy, helps});
  steps.add(IfThenElse::make(is_busy, s));
  return steps.nested();
}

}  // namespace

Stmt skip_idle(const Stmt& s, Kernel& k) {
  // What takes a streamed stage's elements needs every thread.
  if (k.root.definition->is_streamed()) return s;
  const bool has_folds = !folds_in(s).empty();
  if (has_folds ? calls(s, Intrinsic::scan) || calls(s, Intrinsic::sort) : !is_strip(s, k))
    return s;
  SharedConditions found(k);
  s.accept(&found);
  const int64_t together = widest_meeting(s, k);
  std::vector<Expr> conditions;
  for (const Expr& condition : found.shared.value_or(std::vector<Expr>())) {
    // After a fault speed is nothing, and all other loads would wait for that flag's.
    const auto is_of_data = [](const Load* load) { return load->name != kFaultFlag; };
    const bool has_loads = contains<Load>(condition, [](const Load*) { return true; });
    if ((has_folds ? contains<Load>(condition, is_of_data) : !has_loads) &&
        !contains<Load>(condition, [&](const Load* load) { return !k.is_global(load->name); }) &&
        !contains<Call>(condition, is_collective) && grain_of(condition, k, {}) % together == 0) {
      conditions.push_back(condition);
    }
  }
  return conditions.empty() ? s : with_branch(s, k, conditions, may_help(s, k));
}

}  // namespace heddle::lower
