// Passes that follow a value back to its definition need flat code, so this runs once before them,
// and they keep the code flat. It runs again after the last that makes new arithmetic, to merge
// what they have repeated.
#include "dsl/ir/folds.h"
#include "dsl/ir/linear_form.h"
#include "dsl/ir/steps.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

class Unnest : public IRMutator {
 public:
  Unnest(const Stmt& s, Kernel& kernel, bool merges_scalars)
      : k_(kernel), merges_scalars_(merges_scalars && !kernel.is_hand_written) {
    // Only the thread that stores an element of global memory reads it in the same kernel.
    for_each<Store>(s, [&](const Store* store) {
      if (k_.is_hand_written || (!k_.is_global(store->name) && !is_scalar(store->name)))
        written_.insert(store->name);
    });
  }

  Stmt flat(const Stmt& s) {
    if (!s.defined()) return s;
    Steps inner;
    const ScopedValue<Steps*> into(steps_, &inner);
    const ScopedValue<Known> forgotten(known_, Known(known_));
    append(s);
    return inner.nested();
  }

 private:
  using IRMutator::visit;
  using Known = std::map<Expr, Expr, IRDeepCompare>;

  // A register of one value, such as a row's sum. It is the same from one store to the next.
  bool is_scalar(const std::string& buffer) const {
    const LocalArray* array = merges_scalars_ ? Kernel::find(k_.registers, buffer) : nullptr;
    return array != nullptr && is_const_one(array->size);
  }

  void append(const Stmt& s) {
    if (const auto* let = s.as<LetStmt>()) {
      const ScopedBinding<Expr> binding(renamed_, let->name, bind(let->name, mutate(let->value)));
      append(let->body);
    } else if (const auto* block = s.as<Block>()) {
      append(block->first);
      append(block->rest);
    } else if (const auto* loop = s.as<For>()) {
      const Expr extent = mutate(loop->extent);
      const std::string name = k_.fresh(loop->name);
      k_.loops[name] = k_.loops[loop->name];
      const ScopedBinding<Expr> binding(renamed_, loop->name, variable(name));
      forget_overwritten(s);
      steps_->add(For::make(name, 0, extent, loop->for_type, loop->partition_policy,
                            loop->device_api, flat(loop->body)));
    } else if (const auto* branch = s.as<IfThenElse>()) {
      const Expr condition = mutate(branch->condition);
      const Stmt then_case = flat(branch->then_case);
      steps_->add(IfThenElse::make(condition, then_case, flat(branch->else_case)));
      forget_overwritten(s);
    } else if (s.as<Store>() != nullptr || s.as<Evaluate>() != nullptr) {
      steps_->add(mutate(s));
      forget_overwritten(s);
    } else {
      refuse("stage ", k_.root.name, ": Heddle's CUDA back end has no form for Halide's ",
             s.node_type());
    }
  }

  void forget_overwritten(const Stmt& s) {
    for_each<Store>(s, [&](const Store* store) {
      if (written_.count(store->name) > 0) return;
      for (auto known = known_.begin(); known != known_.end();) {
        const auto* load = known->first.as<Load>();
        known =
            load != nullptr && load->name == store->name ? known_.erase(known) : std::next(known);
      }
    });
  }

  // One spelling for an index or a mask, however the stages that share a load came to theirs.
  Expr canonical(const Expr& e) const {
    const auto* var = e.as<Variable>();
    const auto named = var != nullptr ? values_.find(var->name) : values_.end();
    if (e.type().is_scalar() && e.type().is_int()) return linear_form(e, values_);
    if (named != values_.end() && named->second.as<Load>() == nullptr)
      return e.type().is_bool() || named->second.as<Ramp>() != nullptr ? canonical(named->second)
                                                                       : e;
    std::vector<Expr> operands = operands_of(e);
    const bool opens = (e.as<Select>() != nullptr && e.type().is_bool()) ||
                       e.as<And>() != nullptr || e.as<LT>() != nullptr || e.as<LE>() != nullptr ||
                       e.as<Broadcast>() != nullptr || e.as<Ramp>() != nullptr;
    if (!opens) return e;
    for (Expr& operand : operands) operand = canonical(operand);
    if (e.as<And>() == nullptr) return with_operands(e, operands);
    const std::vector<Expr> parts = conjuncts(with_operands(e, operands));
    const std::set<Expr, IRDeepCompare> sorted(parts.begin(), parts.end());
    return all_of({sorted.begin(), sorted.end()});
  }

  Expr bind(const std::string& hint, const Expr& value) {
    if (is_const(value) || value.as<Variable>() != nullptr ||
        k_.variant.host().can_evaluate(value)) {
      return value;
    }
    const bool can_merge = !contains<Load>(value, [&](const Load* load) {
      return written_.count(load->name) > 0;
    }) && !contains<Call>(value, [](const Call* call) { return !call->is_pure(); });
    const auto* load = value.as<Load>();
    const Expr key =
        load != nullptr ? with_operands(value, {canonical(load->predicate), canonical(load->index)})
                        : value;
    if (const auto known = known_.find(key); known != known_.end()) return known->second;
    const Expr name = steps_->let(k_.fresh(hint), value);
    if (can_merge) {
      known_[key] = name;
      if (load == nullptr || !is_scalar(load->name)) values_[name.as<Variable>()->name] = value;
    }
    return name;
  }

  Expr visit(const Variable* op) override {
    const Expr* renamed = renamed_.find(op->name);
    return renamed != nullptr ? *renamed : op;
  }

  Expr visit(const Let* op) override {
    const ScopedBinding<Expr> binding(renamed_, op->name, bind(op->name, mutate(op->value)));
    return mutate(op->body);
  }

  Expr visit(const Load* op) override {
    const Expr load = IRMutator::visit(op);
    const bool needs_name = k_.is_global(op->name) || is_scalar(op->name);
    return needs_name ? bind(hint_of(op->name) + "_v", load) : load;
  }

  // NVRTC would repeat for each vector what is worked out from such a register.
  Expr visit(const Broadcast* op) override {
    const Expr value = mutate(op->value);
    const bool is_dear = value.as<Div>() != nullptr || value.as<Call>() != nullptr ||
                         value.as<Add>() != nullptr || value.as<Sub>() != nullptr;
    const bool needs_name = merges_scalars_ && value.type().is_float() && is_dear;
    return Broadcast::make(needs_name ? bind("t", value) : value, op->lanes);
  }

  Expr visit(const Call* op) override {
    const Expr call = IRMutator::visit(op);
    const bool needs_name =
        (is_collective(op) && !operands_of(op).empty()) || intrinsic_of(op) == Intrinsic::fold;
    return needs_name ? bind("t", call) : call;
  }

  // Unrolling leaves arithmetic on constants.
  Expr visit(const Add* op) override {
    const Expr sum = IRMutator::visit(op);
    if (!sum.type().is_int()) return sum;
    if (is_const_zero(sum.as<Add>()->a)) return sum.as<Add>()->b;
    const Expr& last = sum.as<Add>()->b;
    if (const auto* inner = sum.as<Add>()->a.as<Add>();
        inner != nullptr && is_const(inner->b) && is_const(last)) {
      return constant_value(inner->b + last) == 0 ? inner->a : sum;
    }
    return is_const_zero(last) ? sum.as<Add>()->a : folded(sum);
  }
  Expr visit(const Select* op) override {
    const Expr condition = mutate(op->condition);
    const auto known = constant_value(
        condition.as<Broadcast>() != nullptr ? condition.as<Broadcast>()->value : condition);
    if (known) return mutate(*known != 0 ? op->true_value : op->false_value);
    const Expr then_value = mutate(op->true_value);
    return Select::make(condition, then_value, mutate(op->false_value));
  }
  Expr visit(const Mul* op) override { return folded(IRMutator::visit(op)); }

  Kernel& k_;
  bool merges_scalars_;
  std::set<std::string> written_;
  Steps* steps_ = nullptr;
  Scope<Expr> renamed_;
  Known known_;
  Substitution values_;
};

Stmt without_unused_lets(const Stmt& s, std::set<std::string>& used) {
  if (!s.defined()) return s;
  const auto note = [&](const IRHandle& node) {
    for_each<Variable>(node, [&](const Variable* var) { used.insert(var->name); });
  };
  const Steps all(s);
  Steps kept;
  for (auto step = all.list.rbegin(); step != all.list.rend(); ++step) {
    if (step->is_let()) {
      if (used.count(step->name) == 0) continue;
      note(step->value);
      kept.let(step->name, step->value);
    } else if (const auto* loop = step->statement.as<For>()) {
      note(loop->extent);
      kept.add(with_body(loop, without_unused_lets(loop->body, used)));
    } else if (const auto* branch = step->statement.as<IfThenElse>()) {
      note(branch->condition);
      kept.add(IfThenElse::make(branch->condition, without_unused_lets(branch->then_case, used),
                                without_unused_lets(branch->else_case, used)));
    } else {
      note(step->statement);
      kept.add(step->statement);
    }
  }
  std::reverse(kept.list.begin(), kept.list.end());
  return kept.nested();
}

}  // namespace

Stmt without_unused_lets(const Stmt& s) {
  std::set<std::string> used;
  return without_unused_lets(s, used);
}

Stmt unnest(const Stmt& s, Kernel& k) {
  return without_unused_lets(Unnest(s, k, false).flat(s));
}

Stmt merge_values(const Stmt& s, Kernel& k) {
  return without_unused_lets(Unnest(s, k, true).flat(common_subexpression_elimination(s)));
}

}  // namespace heddle::lower
