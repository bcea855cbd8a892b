// A let that depends on a fold's index or state is taken out of the code and written into the
// steps that use it. What does not depend on them stays where it is, outside the loop.
#include "dsl/lower/passes/folds/expand_folds.h"

#include <algorithm>

#include "dsl/ir/folds.h"
#include "dsl/ir/steps.h"
#include "dsl/lower/passes/folds/share_pieces.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

constexpr int kMostUnrolledSteps = 16;

using Values = std::vector<Expr>;

// The scalar that all lanes hold, if they plainly do.
Expr narrowed(const Expr& e) {
  const auto* copies = e.as<Broadcast>();
  return copies != nullptr ? copies->value : e;
}

Expr greatest_lane(const Expr& e) {
  return e.type().is_scalar() ? e : VectorReduce::make(VectorReduce::Max, e, 1);
}

// Unrolling pays where the loads of one step need not wait for the step before.
int steps_at_once(const Fold& fold, int bytes_in_flight) {
  const auto is_state = [&](const Call* call) {
    return intrinsic_of(call) == Intrinsic::fold_state && number_of(call) == fold.id;
  };
  std::map<bool, int> bytes;  // of vectors and of scalars
  bool waits = false;
  const Expr step = fold.call();
  for_each<Load>(step, [&](const Load* load) {
    if (!is_inside_fold(load)) return;
    waits = waits || contains<Call>(load, is_state);
    const auto* ramp = load->index.as<Ramp>();
    const bool is_whole = ramp != nullptr && is_const_one(ramp->stride) &&
                          narrowed(load->predicate).type().is_scalar();
    // Each lane of a gather takes an instruction and an address, as a whole vector does.
    const int lane_bytes = is_whole || load->type.is_scalar() ? load->type.bytes() : 16;
    bytes[load->type.is_vector()] += lane_bytes * load->type.lanes();
  });
  const auto checks_state = [&](const Call* call) {
    return intrinsic_of(call) == Intrinsic::report_unless && contains<Call>(call, is_state);
  };
  if (waits || bytes.empty() || contains<Call>(step, checks_state)) return 1;
  // Scalars beside vectors are mostly their coordinates, which are soon used up.
  const int each = std::max(bytes.rbegin()->second, 16);
  const int64_t most = constant_value(narrowed(fold.count)).value_or(kMostUnrolledSteps);
  return static_cast<int>(
      std::max<int64_t>(std::min<int64_t>({bytes_in_flight / each, most, kMostUnrolledSteps}), 1));
}

class ExpandFolds : public IRMutator {
 public:
  ExpandFolds(int bytes_in_flight, FoldSite& site, PieceSharing* sharing = nullptr)
      : bytes_in_flight_(bytes_in_flight), site_(site), sharing_(sharing) {}

 private:
  using IRMutator::visit;

  // The code before a statement, and the arrays that it needs.
  struct Preamble {
    Steps steps;
    std::vector<std::pair<std::string, Type>> arrays;
  };

  Stmt finished(Preamble& preamble, const Stmt& rest) const {
    preamble.steps.add(rest);
    Stmt s = preamble.steps.nested();
    for (const auto& [name, type] : preamble.arrays) s = site_.declare(name, type, s);
    return s;
  }

  Expr whole(const Expr& e) const {
    const auto is_part = [](const Call* call) {
      return intrinsic_of(call) >= Intrinsic::fold && intrinsic_of(call) <= Intrinsic::fold_done;
    };
    const Expr filled = with_values(e, moved_);
    return contains<Call>(filled, is_part) ? substitute_in_all_lets(filled) : filled;
  }

  Stmt visit(const LetStmt* op) override {
    Preamble preamble;
    Expr value = whole(op->value);
    const bool is_inside = is_inside_fold(value);
    if (!is_inside) value = expanded(value, preamble);
    if (is_inside || intrinsic_of(value) == Intrinsic::fold_done) {
      moved_[op->name] = value;
    } else {
      preamble.steps.let(op->name, value);
      if (sharing_ != nullptr) sharing_->note_let(op->name, value);
    }
    const Stmt body = mutate(op->body);
    moved_.erase(op->name);
    return finished(preamble, body);
  }

  // Expands the operands together, since they may share a fold.
  Stmt with_expanded(const Values& operands, const std::function<Stmt(const Values&)>& make) {
    Preamble preamble;
    const Expr bundle = bundle_of(operands);
    const Expr all = whole(bundle);
    if (all.same_as(bundle) && folds_in(all).empty()) return make(operands);
    return finished(preamble, make(named(expanded(all, preamble), preamble.steps)));
  }

  Stmt visit(const Store* op) override {
    return with_expanded({op->value, op->index, op->predicate}, [&](const Values& v) {
      return Store::make(op->name, v[0], v[1], op->param, v[2], op->alignment);
    });
  }

  Stmt visit(const Evaluate* op) override {
    return with_expanded({op->value}, [](const Values& v) { return Evaluate::make(v[0]); });
  }

  Stmt visit(const IfThenElse* op) override {
    return with_expanded({op->condition}, [&](const Values& v) {
      const ScopedValue<bool> inside(
          is_converged_, is_converged_ && sharing_ != nullptr && sharing_->note_branch(v[0]));
      const Stmt then_case = mutate(op->then_case);
      return IfThenElse::make(v[0], then_case, mutate(op->else_case));
    });
  }

  Stmt visit(const For* op) override {
    const ScopedValue<bool> inside(
        is_converged_, is_converged_ && sharing_ != nullptr && sharing_->note_loop(*op));
    return IRMutator::visit(op);
  }

  // The operands of a bundle, with what they share in lets.
  Values named(const Expr& bundle, Steps& steps) const {
    return operands_of(
        with_shared_named(bundle, [&](const Expr& part) { return site_.named(steps, "t", part); }));
  }

  Expr expanded(const Expr& root, Preamble& preamble) {
    std::map<Expr, Expr, IRGraphDeepCompare> done;
    const ExprRule expand = [&](const Expr& e) {
      if (const Call* result = as_call(e, Intrinsic::fold_result)) {
        const Expr loop = replace(narrowed(result->args[0]), expand);
        return operands_of(loop).at(number_of(result));
      }
      std::optional<Fold> fold = as_fold(e);
      if (!fold) return Expr();
      Expr& results = done[e];
      if (results.defined()) return results;
      fold->count = replace(narrowed(fold->count), expand);
      for (Expr& value : fold->start) value = replace(value, expand);
      return results = call_to(Intrinsic::fold_done, e.type(), write_loop(*fold, preamble));
    };
    return replace(root, expand);
  }

  static Type stored(Type type) { return type.is_bool() ? Halide::UInt(8, type.lanes()) : type; }

  static Stmt stores(const std::vector<std::string>& arrays, const Values& values) {
    std::vector<Stmt> all;
    for (size_t i = 0; i < arrays.size(); ++i) {
      const Type type = stored(values[i].type());
      all.push_back(make_store(arrays[i], cast(type, values[i]), all_lanes(type)));
    }
    return sequence(all);
  }

  Values loaded(const std::vector<std::string>& arrays, const Values& like, Steps& steps) const {
    Values values;
    for (size_t i = 0; i < arrays.size(); ++i) {
      const Type type = like[i].type();
      const Expr value = cast(type, make_load(stored(type), arrays[i], all_lanes(type)));
      values.push_back(steps.let(site_.fresh("so_far"), value));
    }
    return values;
  }

  // Takes the loads out of a step, so that those of several steps are in flight together.
  Values with_loads_named(const Values& step, Steps& steps) const {
    return operands_of(rewrite(bundle_of(step), [&](const Expr& e) {
      const auto* load = e.as<Load>();
      const bool is_named = load != nullptr || intrinsic_of(e) == Intrinsic::report_unless;
      if (!is_named || is_inside_fold(e) || !folds_in(e).empty()) return Expr();
      return steps.let(site_.fresh(load != nullptr ? hint_of(load->name) + "_v" : "t"), e);
    }));
  }

  void write_branch(const Fold& fold, const Expr& is_taken, const std::vector<std::string>& arrays,
                    Steps& steps) {
    Preamble branch;
    const Values next = named(expanded(bundle_of(fold.next), branch), branch.steps);
    const Stmt taken = finished(branch, stores(arrays, {select(is_taken, next[0], fold.start[0])}));
    steps.add(is_taken.type().is_scalar() ? IfThenElse::make(is_taken, taken) : taken);
  }

  bool write_shared(const Fold& fold, const Expr& count, const std::vector<std::string>& arrays,
                    Steps& steps) {
    const auto with_values_of = [&](const Values& values,
                                    const std::function<Stmt(const Values&)>& use) {
      Preamble before;
      return finished(before, use(named(expanded(bundle_of(values), before), before.steps)));
    };
    const auto take_step = [&](const Values& next, const Expr& k) {
      Steps update;
      const Values state = loaded(arrays, fold.start, update);
      update.add(with_values_of(step_at({fold.id, count, fold.start, next}, k, state),
                                [&](const Values& values) { return stores(arrays, values); }));
      return update.nested();
    };
    const Stmt shared = sharing_->shared(fold, count, {with_values_of, take_step});
    if (shared.defined()) steps.add(shared);
    return shared.defined();
  }

  Values write_loop(const Fold& fold, Preamble& preamble) {
    std::vector<std::string> arrays;
    for (const Expr& value : fold.start) {
      arrays.push_back(site_.fresh("state"));
      preamble.arrays.emplace_back(arrays.back(), stored(value.type()));
    }
    preamble.steps.add(stores(arrays, fold.start));
    const Expr count = site_.named(preamble.steps, "count", fold.count);

    const bool may_share = is_converged_ && sharing_ != nullptr;
    const ScopedValue<bool> inside(is_converged_, false);
    if (may_share && write_shared(fold, count, arrays, preamble.steps))
      return loaded(arrays, fold.start, preamble.steps);
    if (count.type().is_bool()) {
      write_branch(fold, count, arrays, preamble.steps);
      return loaded(arrays, fold.start, preamble.steps);
    }

    const int at_once = steps_at_once(fold, bytes_in_flight_);
    const std::string round = site_.fresh_loop();
    Preamble body;
    std::vector<Stmt> updates;
    for (int step = 0; step < at_once; ++step) {
      const Expr k = at_once == 1 ? variable(round) : variable(round) * at_once + step;
      Preamble update;
      const Values state = loaded(arrays, fold.start, update.steps);
      Values next = step_at(fold, k, state);
      if (at_once > 1) next = with_loads_named(next, body.steps);
      next = named(expanded(bundle_of(next), update), update.steps);
      for (size_t i = 0; i < next.size() && count.type().is_vector(); ++i)
        next[i] = select(k < count, next[i], state[i]);
      updates.push_back(finished(update, stores(arrays, next)));
      if (step > 0 && count.type().is_scalar())
        updates.back() = IfThenElse::make(k < count, updates.back());
    }
    const Expr most = greatest_lane(count);
    Expr rounds = most;
    if (at_once > 1) {
      // Where NVRTC can bound the count, it spends registers on unrolling the loop once more.
      rounds = (max(most, 0) - 1) / at_once + 1;
      if (!constant_value(rounds)) rounds = hidden(rounds);
    }
    preamble.steps.add(For::make(round, 0, rounds, ForType::Serial, Halide::Partition::Never,
                                 Halide::DeviceAPI::None, finished(body, sequence(updates))));
    return loaded(arrays, fold.start, preamble.steps);
  }

  static Values step_at(const Fold& fold, const Expr& k, const Values& state) {
    return operands_of(replace(bundle_of(fold.next), [&](const Expr& e) {
      // The same tensor, read at a coordinate that it gave itself.
      if (const Call* twin = as_call(e, Intrinsic::fold);
          twin != nullptr && number_of(twin) == fold.id)
        return e;
      if (const Call* index = as_call(e, Intrinsic::fold_index);
          index && number_of(index) == fold.id)
        return k;
      const Call* part = as_call(e, Intrinsic::fold_state);
      if (part == nullptr || number_of(part) != fold.id) return Expr();
      return state.at(narrowed(part->args[0]).as<IntImm>()->value);
    }));
  }

  int bytes_in_flight_;
  FoldSite& site_;
  PieceSharing* sharing_;
  Substitution moved_;
  bool is_converged_ = true;  // every thread of the block gets here
};

class InKernel : public FoldSite {
 public:
  explicit InKernel(Kernel& kernel) : k_(kernel) {}

  std::string fresh(const std::string& hint) override { return k_.fresh(hint); }

  std::string fresh_loop() override {
    std::string name = k_.fresh("fold_round");
    k_.loops[name].is_fold = true;
    return name;
  }

  Expr named(Steps& steps, const std::string& hint, const Expr& value) override {
    return k_.named(steps, hint, value);
  }

  Stmt declare(const std::string& name, Type type, const Stmt& scope) override {
    k_.registers.push_back({name, type.element_of(), wide(type.lanes())});
    return scope;
  }

 private:
  Kernel& k_;
};

}  // namespace

Stmt expand_folds(const Stmt& s, int bytes_in_flight, FoldSite& site) {
  return calls(s, Intrinsic::fold) ? ExpandFolds(bytes_in_flight, site).mutate(s) : s;
}

Stmt expand_folds(const Stmt& s, Kernel& k) {
  InKernel site(k);
  PieceSharing sharing(k);
  // The last resort of a module is kept small.
  const int bytes = k.variant.kind().allowed.empty() ? 0 : k.root.bytes_in_flight;
  return calls(s, Intrinsic::fold) ? ExpandFolds(bytes, site, &sharing).mutate(s) : s;
}

}  // namespace heddle::lower
