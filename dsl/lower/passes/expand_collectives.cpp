// Threads combine their states with a butterfly of shuffles as far as their warp reaches, and then
// read each other's results from shared memory. Every thread ends with the same result, and the
// order of the additions depends on the block shape alone.
#include <algorithm>

#include "dsl/graph/definitions.h"
#include "dsl/ir/intrinsics.h"
#include "dsl/ir/steps.h"
#include "dsl/lower/facts/flag_counts.h"
#include "dsl/lower/passes/passes.h"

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
    return widened = operands.empty() ? spread(with_values(e, vectors), lanes)
                                      : with_operands(e, operands);
  };
  State results = function(scalars);
  for (Expr& result : results) result = widen(substitute_in_all_lets(result));
  return results;
}

class Expansion {
 public:
  Expansion(Kernel& kernel, const Collective& collective, bool is_in_loop, bool& has_met_cluster,
            Steps& steps)
      : k_(kernel),
        steps_(steps),
        collective_(collective),
        reducer_(collective.reducer.value()),
        is_in_loop_(is_in_loop),
        has_met_cluster_(has_met_cluster),
        groups_(kernel.block.groups(collective.across)) {}

  Values all_reduce(State state) {
    state = named("partial", state);
    for (const ThreadGroup group : groups_) {
      const auto [lanes, warps] = levels_of(group);
      for (int64_t distance = lanes.stride; distance < lanes.span(); distance *= 2) {
        const Expr partner = thread_ ^ static_cast<int>(distance);
        state = combined(state, shuffled(state, partner, lanes));
      }
      if (warps.size > 1) {
        state = combine_all(gathered(state, {lanes, warps}, all_of(warps)),
                            [&](const State& a, const State& b) { return combined(a, b); });
      } else if (lanes.size > 1 && !reducer_.is_symmetric()) {
        // Each lane has taken its own state first, and so may have rounded otherwise.
        const int stride = static_cast<int>(lanes.stride);
        state = shuffled(state, thread_ - k_.block.position_in(lanes) * stride, lanes);
      }
    }
    return results_of(collective_.spans_cluster ? across_cluster(state) : state);
  }

  // Lanes of a vector, then threads, then the calls before: each level starts from the one above.
  // `counted` is the sum of the thread's terms, if there is a quicker way to that.
  Values scan(const Call& call, const Expr& counted) {
    auto [is_first, seed, term] = scan_operands(call);
    const int lanes = collective_.is_along_vector ? call.type.lanes() : 1;
    const State identity = identity_like(term);
    for (size_t i = 0; i < term.size(); ++i) term[i] = select(is_in_loops(), term[i], identity[i]);
    term = named("term", term);
    const auto in_order = [&](int lane) {
      return collective_.is_reversed ? lanes - 1 - lane : lane;
    };
    const auto in_lane = [&](State state, int lane) {
      for (Expr& value : state)
        value = collective_.is_along_vector ? lane_of(value, in_order(lane)) : value;
      return state;
    };
    std::vector<State> running{in_lane(term, 0)};
    for (int lane = 1; lane < lanes; ++lane)
      running.push_back(combined(running.back(), in_lane(term, lane)));

    State start = in_lane(named("seed", seed), 0);
    std::vector<std::string> carries;
    for (size_t i = 0; collective_.has_carry && i < start.size(); ++i) {
      const Type type = start[i].type();
      carries.push_back(cat("carry#", k_.fitting.part, ".", number_of(&call), ".", i));
      if (Kernel::find(k_.registers, carries[i]) == nullptr)
        k_.registers.push_back({carries[i], type.element_of(), wide(type.lanes())});
      start[i] =
          select(lane_of(is_first, 0), start[i], make_load(type, carries[i], all_lanes(type)));
    }
    start = named("start", start);
    const auto [before, total] =
        scan_threads(counted.defined() ? named("partial", {counted}) : running.back());
    const State base = before.empty() ? start : combined(start, before);
    const State next = collective_.has_carry ? combined(start, total) : State();
    for (size_t i = 0; i < carries.size(); ++i)
      steps_.add(make_store(carries[i], next[i], all_lanes(next[i].type())));

    std::vector<Values> by_result(reducer_.result_types().size());
    for (int lane = 0; lane < lanes; ++lane) {
      const int last = collective_.is_exclusive ? in_order(lane) - 1 : in_order(lane);
      const Values own = results_of(last < 0 ? base : combined(base, running[last]));
      for (size_t i = 0; i < own.size(); ++i) by_result[i].push_back(own[i]);
    }
    Values results;
    for (const Values& each : by_result) results.push_back(from_lanes(each));
    return results;
  }

 private:
  // Each thread that holds its block's result sends it to all blocks, which then read their own
  // shared memory. So no block is read after it may have ended.
  State across_cluster(const State& state) {
    const int blocks = k_.cluster_blocks, width = state[0].type().lanes();
    // The threads that have reduced across each other hold one result, and share the sending.
    const bool has_senders = groups_.size() == 1;
    const ThreadGroup senders = has_senders ? groups_[0] : ThreadGroup{};
    const auto stride = static_cast<int>(senders.stride), size = static_cast<int>(senders.size);
    const Expr own = thread_ / (stride * size) * stride + thread_ % stride;
    const Expr first = steps_.let(k_.fresh("first"), size == k_.block.threads() ? 0 : own * blocks);
    const auto call = [&](const char* function, const std::vector<Expr>& operands) {
      steps_.add(prelude_statement(function, operands));
    };
    // Only a block that has started can be sent to, and only if it has read what came before.
    if (is_in_loop_ || !has_met_cluster_) call("wait_for_cluster", {});
    has_met_cluster_ = has_met_cluster_ || !is_in_loop_;
    std::vector<State> all(blocks);
    for (const Expr& value : state) {
      const Type stored = value.type().is_bool() ? Type(u8) : value.type().element_of();
      const auto slots = static_cast<int>(k_.block.threads() / size) * blocks;
      const std::string array = k_.fresh("partials");
      k_.shared.push_back({array, stored, wide(slots * width)});
      for (int sent = 0; sent < blocks; sent += size) {
        const Expr to = k_.block.position_in(senders) + sent;
        for (int lane = 0; lane < width; ++lane) {
          call("send", {variable(array, i64), (first + k_.rank_in_cluster()) * width + lane, to,
                        as(stored, lane_of(value, lane)), to < blocks});
        }
      }
      for (int block = 0; block < blocks; ++block) {
        const Expr at = (first + block) * width;
        const Expr index = width == 1 ? at : Ramp::make(at, 1, width);
        all[block].push_back(
            as(value.type().element_of(), make_load(stored.with_lanes(width), array, index)));
      }
    }
    call("sync_cluster", {});
    for (State& each : all) each = named("other", each);
    return combine_all(all, [&](const State& a, const State& b) { return combined(a, b); });
  }

  State identity_like(const State& state) const {
    State identity = reducer_.identity();
    for (Expr& value : identity) value = spread(value, state[0].type().lanes());
    return identity;
  }

  // An axis may have more threads than its loop has iterations.
  Expr is_in_loops() const {
    Expr inside = const_true();
    for (size_t i = 0; i < collective_.across.size(); ++i) {
      const ThreadGroup axis = k_.block.group(collective_.across[i]);
      if (collective_.extents[i] < axis.size)
        inside =
            both(inside, k_.block.position_in(axis) < static_cast<int>(collective_.extents[i]));
    }
    return inside;
  }

  State chosen(const Expr& condition, State a, const State& b) {
    for (size_t i = 0; i < a.size(); ++i) a[i] = select(condition, a[i], b[i]);
    return named("partial", a);
  }

  // An inclusive scan, which is right in the first `count` of the lanes.
  State scanned_in_warp(State state, ThreadGroup lanes, int64_t count) {
    for (int distance = 1; distance < count; distance *= 2) {
      const Expr source = thread_ - distance * static_cast<int>(lanes.stride);
      state = chosen(k_.block.position_in(lanes) >= distance,
                     combined(shuffled(state, source, lanes), state), state);
    }
    return state;
  }

  // The state of the threads before this one, or none if there is only one; and the state of all.
  std::pair<State, State> scan_threads(State state) {
    if (groups_.empty()) return {{}, state};
    const auto is_outside = [&](Binding a, Binding b) {
      return k_.block.group(a).stride > k_.block.group(b).stride;
    };
    if (groups_.size() > 1 ||
        !std::is_sorted(collective_.across.begin(), collective_.across.end(), is_outside)) {
      k_.refuse(nullptr, "a scan's thread loops do not count the threads in order",
                "bind them to neighbouring axes, the outer loop to the outer axis");
    }
    const auto [lanes, warps] = levels_of(groups_[0]);
    const int stride = static_cast<int>(lanes.stride);
    const Expr position = k_.block.position_in(lanes);
    const State identity = identity_like(state);
    state = scanned_in_warp(state, lanes, lanes.size);
    State before = lanes.size == 1
                       ? identity
                       : chosen(position > 0, shuffled(state, thread_ - stride, lanes), identity);
    const Expr last = thread_ + (static_cast<int>(lanes.size) - 1 - position) * stride;
    if (warps.size == 1) return {before, shuffled(state, last, lanes)};

    // Integers are the same in any grouping, so each lane takes one warp's total, and not all.
    const auto is_float = [](const Expr& value) { return value.type().is_float(); };
    if (lanes.size == kWarpSize && warps.size > 8 &&
        std::none_of(state.begin(), state.end(), is_float)) {
      const int count = static_cast<int>(warps.size);
      const Expr own = k_.block.position_in(warps);
      const State totals = scanned_in_warp(
          gathered(state, {lanes, warps}, {min(position, count - 1)})[0], lanes, count);
      const State earlier = chosen(own > 0, shuffled(totals, own - 1, lanes), identity);
      return {combined(earlier, before), shuffled(totals, count - 1, lanes)};
    }
    const std::vector<State> totals = gathered(state, {lanes, warps}, all_of(warps));
    State earlier = identity;
    State total = totals[0];
    for (int warp = 1; warp < warps.size; ++warp) {
      earlier = chosen(k_.block.position_in(warps) >= warp, total, earlier);
      total = combined(total, totals[warp]);
    }
    return {combined(earlier, before), total};
  }

  State named(const std::string& hint, State state) {
    for (Expr& value : state) {
      if (!is_const(value) && value.as<Broadcast>() == nullptr)
        value = steps_.let(k_.fresh(hint), value);
    }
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

  Values results_of(const State& state) const {
    return on_lanes(state, [&](const State& scalars) { return reducer_.results(scalars); });
  }

  State shuffled(State state, const Expr& source, ThreadGroup lanes) {
    for (Expr& value : state) value = shuffle_call(value, source, static_cast<int>(lanes.span()));
    return named("other", state);
  }

  static std::vector<Expr> all_of(ThreadGroup warps) {
    std::vector<Expr> parts;
    for (int i = 0; i < warps.size; ++i) parts.emplace_back(i);
    return parts;
  }

  // For these of the parts of this thread's group that each lie in one warp: the state of the last
  // lane.
  std::vector<State> gathered(const State& state, const Levels& levels,
                              const std::vector<Expr>& parts) {
    const auto& [lanes, warps] = levels;
    const int width = state[0].type().lanes();
    const auto elements = [&](const Expr& slot) {
      return width == 1 ? slot : Ramp::make(slot * width, 1, width);
    };
    const int stride = static_cast<int>(lanes.stride);
    const int step = static_cast<int>(warps.stride / lanes.size);
    const Expr own = thread_ / static_cast<int>(lanes.span()) * stride + thread_ % stride;
    const Expr is_last = simplify(k_.block.position_in(lanes) == static_cast<int>(lanes.size) - 1);
    std::vector<LocalArray> arrays;
    for (const Expr& value : state) {
      const Type stored = value.type().is_bool() ? Type(u8) : value.type().element_of();
      const Expr size = wide(static_cast<int>(k_.block.threads() / lanes.size) * width);
      arrays.push_back({k_.fresh("partials"), stored, size});
      k_.shared.push_back(arrays.back());
      steps_.add(make_store(arrays.back().name, as(stored, value), elements(simplify(own)),
                            spread(is_last, width)));
    }
    steps_.add(sync_statement(kWholeBlock));
    const Expr first =
        steps_.let(k_.fresh("first"), simplify(own - k_.block.position_in(warps) * step));
    std::vector<State> all;
    for (const Expr& i : parts) {
      State loaded;
      for (size_t j = 0; j < state.size(); ++j) {
        const Expr value =
            make_load(arrays[j].type.with_lanes(width), arrays[j].name, elements(first + i * step));
        loaded.push_back(as(state[j].type(), value));
      }
      all.push_back(named("other", loaded));
    }
    if (is_in_loop_) steps_.add(sync_statement(kWholeBlock));
    return all;
  }

  Kernel& k_;
  Steps& steps_;
  const Collective& collective_;
  const TracedReducer& reducer_;
  bool is_in_loop_;
  bool& has_met_cluster_;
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
    const std::optional<Intrinsic> which = intrinsic_of(op->value);
    if (which < Intrinsic::all_reduce || which > Intrinsic::other_result) {
      lets_[op->name] = op->value;
      return IRMutator::visit(op);
    }
    const Call& call = *op->value.as<Call>();
    Values& results = results_[number_of(&call)];
    Steps steps;
    if (which != Intrinsic::other_result) {
      results = which == Intrinsic::sort ? expand_sort(call, k_, steps) : combined(call, steps);
      for (size_t i = 1; i < results.size(); ++i) results[i] = k_.named(steps, "t", results[i]);
    }
    steps.let(op->name, results.at(which == Intrinsic::other_result ? number_of(&call, 1) : 0));
    steps.add(mutate(op->body));
    return steps.nested();
  }

  Values combined(const Call& call, Steps& steps) {
    Expansion expansion(k_, k_.collectives.at(number_of(&call)), is_in_loop_, has_met_cluster_,
                        steps);
    if (intrinsic_of(&call) != Intrinsic::scan) return expansion.all_reduce(operands_of(&call));
    const Collective& ranks = k_.collectives.at(number_of(&call));
    const bool counts = ranks.reducer->tag() == TracedReducer::Tag::sum && ranks.is_along_vector &&
                        ranks.extents == std::vector{k_.block.threads()};
    return expansion.scan(call,
                          counts ? count_of_flags(scan_operands(call).term[0], lets_) : Expr());
  }

  Kernel& k_;
  bool is_in_loop_ = false, has_met_cluster_ = false;
  Substitution lets_;
  std::map<int64_t, Values> results_;  // of the latest call of each collective
};

}  // namespace

Stmt expand_collectives(const Stmt& s, Kernel& k) {
  return ExpandCollectives(k).mutate(s);
}

}  // namespace heddle::lower
