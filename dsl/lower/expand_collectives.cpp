// Threads combine their states with a butterfly of shuffles as far as their warp reaches, and then
// read each other's results from shared memory. Every thread ends with the same result, and the
// order of the additions depends on the block shape alone.
#include "dsl/lower/definitions.h"
#include "dsl/lower/markers.h"
#include "dsl/lower/passes.h"
#include "dsl/lower/steps.h"

namespace heddle::lower {
namespace {

using State = Reducer::State;

// A group of threads, as the part of it within a warp and the part across warps.
struct Levels {
  ThreadGroup lanes, warps;
};

Levels levels_of(ThreadGroup group) {
  const bool packs = is_power_of_two(group.stride) && group.stride < kWarpSize;
  if (packs && group.span() <= kWarpSize && is_power_of_two(group.size)) return {group, {}};
  if (packs && group.span() % kWarpSize == 0) {
    return {{group.stride, kWarpSize / group.stride}, {kWarpSize, group.span() / kWarpSize}};
  }
  return {{}, group};
}

// A reducer is written for scalars. This applies one of its functions to states with any lanes.
State on_lanes(const State& values, const std::function<State(const State&)>& function) {
  State scalars;
  Substitution vectors;
  for (const Expr& value : values) {
    const std::string name = cat("state.", scalars.size());
    scalars.push_back(variable(name, value.type().element_of()));
    vectors[name] = value;
  }
  const int lanes = values[0].type().lanes();
  std::map<Expr, Expr, Halide::ExprCompare> done;
  const ExprRule widen = [&](const Expr& e) {
    Expr& widened = done[e];
    if (widened.defined()) return widened;
    std::vector<Expr> operands = operands_of(e);
    for (Expr& operand : operands) operand = widen(operand);
    return widened = operands.empty() ? spread(with_values(e, vectors), lanes) : with_operands(e, operands);
  };
  State results = function(scalars);
  for (Expr& result : results) result = widen(substitute_in_all_lets(result));
  return results;
}

class Expansion {
 public:
  Expansion(Kernel& kernel, const Collective& collective, bool is_in_loop)
      : k_(kernel),
        reducer_(collective.reducer),
        is_in_loop_(is_in_loop),
        groups_(kernel.block.groups(collective.across)) {}

  Expr all_reduce(State state) {
    state = named("partial", state);
    for (const ThreadGroup group : groups_) {
      const auto [lanes, warps] = levels_of(group);
      for (int64_t distance = lanes.stride; distance < lanes.span(); distance *= 2) {
        const Expr partner = thread_ ^ static_cast<int>(distance);
        state = combined(state, shuffled(state, partner, lanes));
      }
      if (warps.size > 1) {
        Reducer naming = reducer_;
        naming.combine = [&](const State& a, const State& b) { return combined(a, b); };
        state = combine_all(naming, gathered(state, warps, thread_));
      }
    }
    return result_of(state);
  }

  Steps steps;

 private:
  State named(const std::string& hint, State state) {
    for (Expr& value : state) value = steps.let(k_.fresh(hint), value);
    return state;
  }

  State combined(const State& earlier, const State& later) {
    State both = earlier;
    both.insert(both.end(), later.begin(), later.end());
    return named("partial", on_lanes(both, [&](const State& all) {
      const auto middle = all.begin() + static_cast<ptrdiff_t>(earlier.size());
      return reducer_.combine({all.begin(), middle}, {middle, all.end()});
    }));
  }

  Expr result_of(const State& state) const {
    return on_lanes(state, [&](const State& scalars) { return State{reducer_.result(scalars)}; })[0];
  }

  State shuffled(State state, const Expr& source, ThreadGroup lanes) {
    for (Expr& value : state) value = shuffle_marker(value, source, static_cast<int>(lanes.span()));
    return named("other", state);
  }

  // The states of the threads in the group of thread `member`, in order.
  std::vector<State> gathered(const State& state, ThreadGroup group, const Expr& member) {
    const int lanes = state[0].type().lanes();
    const auto slot = [&](const Expr& thread) {
      return lanes == 1 ? thread : Ramp::make(thread * lanes, 1, lanes);
    };
    std::vector<LocalArray> arrays;
    for (const Expr& value : state) {
      const Type stored = value.type().is_bool() ? Type(u8) : value.type().element_of();
      arrays.push_back(
          {k_.fresh("partials"), stored, wide(static_cast<int>(k_.block.threads()) * lanes)});
      k_.shared.push_back(arrays.back());
      steps.add(
          make_store(arrays.back().name, cast(stored.with_lanes(lanes), value), slot(thread_)));
    }
    steps.add(sync_statement(kWholeBlock));
    const int stride = static_cast<int>(group.stride);
    const Expr first = steps.let(k_.fresh("first"), member - k_.block.position_in(group) * stride);
    std::vector<State> all;
    for (int i = 0; i < group.size; ++i) {
      State loaded;
      for (size_t j = 0; j < state.size(); ++j) {
        const Type stored = arrays[j].type.with_lanes(lanes);
        loaded.push_back(
            cast(state[j].type(), make_load(stored, arrays[j].name, slot(first + i * stride))));
      }
      all.push_back(named("other", loaded));
    }
    if (is_in_loop_) steps.add(sync_statement(kWholeBlock));
    return all;
  }

  Kernel& k_;
  const Reducer& reducer_;
  bool is_in_loop_;
  std::vector<ThreadGroup> groups_;
  Expr thread_ = variable(kThreadIndex);
};

class ExpandCollectives : public IRMutator {
 public:
  explicit ExpandCollectives(Kernel& kernel) : k_(kernel) {}

 private:
  using IRMutator::visit;

  Stmt visit(const For* op) override {
    const ScopedValue<bool> repeats(is_in_loop_, true);
    return IRMutator::visit(op);
  }

  Stmt visit(const LetStmt* op) override {
    const Call* call = as_marker(op->value, kAllReduce);
    if (call == nullptr) return IRMutator::visit(op);
    Expansion expansion(k_, k_.collectives.at(std::stoi(subject_of(call))), is_in_loop_);
    expansion.steps.let(op->name, expansion.all_reduce(call->args));
    expansion.steps.add(mutate(op->body));
    return expansion.steps.nested();
  }

  Kernel& k_;
  bool is_in_loop_ = false;
};

}  // namespace

Stmt expand_collectives(const Stmt& s, Kernel& k) {
  return ExpandCollectives(k).mutate(s);
}

}  // namespace heddle::lower
