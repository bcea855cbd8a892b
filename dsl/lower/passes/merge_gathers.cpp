// The taps of a stencil, the weights of a channel and the pairs of a rotation are loaded a lane at
// a time, though they all lie in a few aligned vectors. Where the lanes' offsets differ only by
// constants, this loads those vectors, and gives each lane its element from one of them. Loads of
// the same vector then have the same form, so `merge_values` leaves one.
#include "dsl/ir/sealed.h"
#include "dsl/ir/steps.h"
#include "dsl/lower/facts/flag_counts.h"
#include "dsl/lower/facts/lane_values.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

struct Lane {
  Affine offset;
  Conjunction mask;

  bool is_off() const { return mask.count(const_false()) > 0; }
};

// The elements of one buffer that the kernel reads at constant distances from one base.
struct Neighbours {
  std::set<int64_t> distances;
  bool has_gather = false;
  bool has_repeat = false;  // two loads read one element
};

class Merger {
 public:
  Merger(const Stmt& s, Kernel& kernel) : k_(kernel), facts_(s, kernel.variant) {
    note_ranges(s, k_.block.threads(), ranges_);
    for_each<Store>(s, [&](const Store* store) { written_.insert(store->name); });
    for_each<For>(s, [&](const For* loop) {
      if (loop->for_type == ForType::Vectorized && constant_value(loop->extent) > 1) survey(loop);
    });
  }

  Stmt merged(const For* loop) {
    const auto values = values_.find(loop->name);
    if (values == values_.end()) return {};
    Steps steps;
    std::set<std::string> merged;
    bool has_gather = false;
    for (const Step& step : Steps(loop->body).list) {
      const auto lanes = loads_.find(step.name);
      if (!step.is_let()) {
        steps.add(step.statement);
      } else if (whole_.count(step.name) > 0 &&
                 is_only_repeated(*step.value.as<Load>(), lanes->second[0])) {
        const Lane& first = lanes->second[0];
        steps.let(step.name,
                  make_load(step.value.type(), step.value.as<Load>()->name,
                            first.offset.value() + variable(loop->name), all_hold(first.mask)));
        merged.insert(step.name);
      } else if (lanes != loads_.end() && gains(*step.value.as<Load>(), lanes->second)) {
        steps.let(step.name, from_vectors(*step.value.as<Load>(), lanes->second, steps));
        merged.insert(step.name);
        has_gather = true;
      } else {
        steps.let(step.name, step.value);
      }
    }
    const ExprRule rule = [&](const Expr& e) {
      const auto* choice = e.as<Select>();
      const auto* taken = choice != nullptr ? choice->true_value.as<Variable>() : nullptr;
      const bool is_of_merged = taken != nullptr && merged.count(taken->name) > 0;
      return is_of_merged || (choice != nullptr && has_gather && e.type().is_float())
                 ? chosen_by_lane(*choice, values->second, is_of_merged)
                 : Expr();
    };
    return merged.empty() ? Stmt() : with_body(loop, rewrite(steps.nested(), rule));
  }

 private:
  void survey(const For* loop) {
    LaneValues& values = values_.try_emplace(loop->name, loop, facts_, ranges_).first->second;
    Substitution lets;
    for_each<LetStmt>(loop->body, [&](const LetStmt* let) { lets[let->name] = let->value; });
    for_each<LetStmt>(loop->body, [&](const LetStmt* let) {
      const auto* load = let->value.as<Load>();
      if (load == nullptr || !k_.is_global(load->name) || !values.varies(load->index)) return;
      std::vector<Lane> lanes;
      bool is_vector = true, has_one_mask = true;
      for (int lane = 0; lane < values.lanes(); ++lane) {
        const std::optional<Affine> offset = values.integer(load->index, lane);
        const auto mask = offset ? values.condition(load->predicate, lane) : std::nullopt;
        if (!offset || !mask) return;
        lanes.push_back({*offset, *mask});
        const Affine distance = offset->plus(lanes[0].offset, -1);
        is_vector = is_vector && distance.terms.empty() && distance.constant == lane;
        has_one_mask = has_one_mask && equal(all_hold(*mask), all_hold(lanes[0].mask));
      }
      // `vectorize` keeps such a value a scalar.
      const auto is_first = [&](const Lane& lane) {
        return equal(lane.offset.value(), lanes[0].offset.value());
      };
      if (std::all_of(lanes.begin(), lanes.end(), is_first)) return;
      is_vector = is_vector && lanes[0].offset.constant % values.lanes() == 0;
      if (is_vector && has_one_mask) whole_.insert(let->name);
      const bool is_gather = !is_vector || (!has_one_mask && !has_far_end(*load, lets));
      for (const Lane& lane : lanes) {
        if (lane.is_off()) continue;
        Neighbours& near = neighbours_of(*load, lane);
        near.has_repeat = !near.distances.insert(lane.offset.constant).second || near.has_repeat;
        near.has_gather = near.has_gather || is_gather;
      }
      loads_[let->name] = std::move(lanes);
    });
  }

  // Whether the mask cuts only one vector of very many. That is no reason to load all in pieces.
  static bool has_far_end(const Load& load, const Substitution& lets) {
    constexpr int64_t kFar = 1 << 22;
    const Expr mask = looked_up(load.predicate, lets);
    const auto* below = mask.as<LT>();
    return below != nullptr && constant_value(below->b) >= kFar &&
           equal(looked_up(below->a, lets), looked_up(load.index, lets));
  }

  Neighbours& neighbours_of(const Load& load, const Lane& lane) {
    return neighbours_[load.name][lane.offset.base()];
  }

  bool is_only_repeated(const Load& load, const Lane& lane) {
    const Neighbours& near = neighbours_of(load, lane);
    return near.has_repeat && !near.has_gather;
  }

  Expr is_aligned(const Load& load, int width) const {
    if (k_.variant.is_in_workspace(load.name)) return const_true();
    return variable(load.name, i64) % (width * load.type.bytes()) == 0;
  }

  // Of the aligned vector that the lane's element is to come from; 1 if that would gain nothing.
  int width_for(const Load& load, const std::vector<Lane>& lanes, const Lane& lane) {
    const Storage* storage = k_.variant.storage_in(load.name);
    if (storage == nullptr || !k_.variant.has_dense_rows(*storage)) return 1;
    const std::set<int64_t>& read = neighbours_of(load, lane).distances;
    for (int width = kWidestAccess / load.type.bytes(); width > 1; width /= 2) {
      const int64_t first = div_imp<int64_t>(lane.offset.constant, width) * width;
      const auto used = std::distance(read.lower_bound(first), read.lower_bound(first + width));
      if (used <= std::max(width / 4, 1) || !facts_.may_be_multiple(lane.offset.base(), width) ||
          !k_.variant.may_assume(is_aligned(load, width), Assumption::alignment))
        continue;
      if (takes_all(lanes, lane, first, width) || may_read_around(*storage, width)) return width;
    }
    return 1;
  }

  static bool takes_all(const std::vector<Lane>& lanes, const Lane& lane, int64_t first,
                        int width) {
    std::set<int64_t> taken;
    for (const Lane& other : lanes) {
      const int64_t at = other.offset.constant - first;
      if (at >= 0 && at < width && equal(other.offset.base(), lane.offset.base()) &&
          equal(all_hold(other.mask), all_hold(lane.mask)))
        taken.insert(at);
    }
    return static_cast<int>(taken.size()) == width;
  }

  // An aligned vector that has one element inside such a tensor has all of them there.
  bool may_read_around(const Storage& storage, int width) const {
    return k_.variant.is_dense(storage) && written_.count(storage.buffer()) == 0 &&
           facts_.may_be_multiple(product(storage.shape), width);
  }

  bool gains(const Load& load, const std::vector<Lane>& lanes) {
    std::set<Expr, IRDeepCompare> alone;
    bool has_gather = false;
    for (const Lane& lane : lanes) {
      if (lane.is_off()) continue;
      has_gather = has_gather || neighbours_of(load, lane).has_gather;
      if (width_for(load, lanes, lane) == 1) alone.insert(lane.offset.value());
    }
    return has_gather && alone.size() * 2 <= lanes.size();
  }

  Expr from_vectors(const Load& load, const std::vector<Lane>& lanes, Steps& steps) {
    std::map<Expr, Expr, IRDeepCompare> loaded;
    std::vector<Expr> elements;
    for (const Lane& lane : lanes) {
      if (lane.is_off()) {
        elements.push_back(make_zero(load.type));
        continue;
      }
      const int width = width_for(load, lanes, lane);
      Affine first = lane.offset;
      first.constant = div_imp<int64_t>(first.constant, width) * width;
      if (width > 1) {
        facts_.assume_multiples({first.base()}, width);
        k_.variant.assume(is_aligned(load, width), Assumption::alignment);
        if (!takes_all(lanes, lane, first.constant, width))
          facts_.assume_multiples({product(k_.variant.storage_in(load.name)->shape)}, width);
      }
      // Added in 64 bits, the constant goes into the instruction, and neighbours share an address.
      const Expr start = width * load.type.bytes() < kWidestAccess
                             ? Cast::make(i64, first.base()) + make_const(i64, first.constant)
                             : first.value();
      const Expr vector =
          make_load(load.type.with_lanes(width), load.name,
                    width > 1 ? Ramp::make(start, make_one(start.type()), width) : start,
                    spread(all_hold(lane.mask), width));
      Expr& name = loaded[vector];
      if (!name.defined()) name = steps.let(k_.fresh(hint_of(load.name) + "_v"), vector);
      elements.push_back(lane_of(name, static_cast<int>(lane.offset.constant - first.constant)));
    }
    return call_to(Intrinsic::by_lane, load.type, elements);
  }

  // The lanes of the load that `e` is, or only converts.
  const std::vector<Lane>* lanes_loaded_by(const Expr& e) const {
    if (const Expr operation = opened(e); operation.as<Cast>() != nullptr)
      return lanes_loaded_by(operation.as<Cast>()->value);
    const auto* name = e.as<Variable>();
    const auto found = name != nullptr ? loads_.find(name->name) : loads_.end();
    return found != loads_.end() ? &found->second : nullptr;
  }

  // A pad chooses between a load and 0, which a masked load gives anyway. And a border reaches only
  // some lanes, so the others need not choose at all.
  Expr chosen_by_lane(const Select& choice, LaneValues& values, bool is_of_merged) const {
    const std::vector<Lane>* lanes = lanes_loaded_by(choice.true_value);
    std::vector<Expr> conditions;
    bool is_implied = lanes != nullptr && values.is_zero(choice.false_value);
    for (int lane = 0; lane < values.lanes(); ++lane) {
      const std::optional<Conjunction> holds = values.condition(choice.condition, lane);
      if (!holds) return {};
      const auto implies = [&](const Lane& own) {
        return own.is_off() || std::includes(own.mask.begin(), own.mask.end(), holds->begin(),
                                             holds->end(), IRDeepCompare());
      };
      is_implied = is_implied && implies((*lanes)[lane]);
      conditions.push_back(all_hold(*holds));
    }
    if (is_implied) return choice.true_value;
    const auto is_settled = [](const Expr& condition) { return is_const(condition); };
    if (!is_of_merged && std::none_of(conditions.begin(), conditions.end(), is_settled)) return {};
    const auto is_first = [&](const Expr& condition) { return equal(condition, conditions[0]); };
    const bool is_uniform = std::all_of(conditions.begin(), conditions.end(), is_first);
    return Select::make(
        is_uniform ? conditions[0] : call_to(Intrinsic::by_lane, boolean, conditions),
        choice.true_value, choice.false_value);
  }

  Kernel& k_;
  IndexFacts facts_;
  Ranges ranges_;
  std::set<std::string> written_, whole_;           // buffers, and lets that load a whole vector
  std::map<std::string, LaneValues> values_;        // by loop
  std::map<std::string, std::vector<Lane>> loads_;  // by let
  std::map<std::string, std::map<Expr, Neighbours, IRDeepCompare>>
      neighbours_;  // by buffer and base
};

}  // namespace

Stmt merge_gathers(const Stmt& s, Kernel& k) {
  if (!k.variant.is_narrow() || k.is_hand_written) return s;
  Merger merger(s, k);
  return rewrite_statements(s, [&](const Stmt& statement) {
    const auto* loop = statement.as<For>();
    return loop != nullptr ? merger.merged(loop) : Stmt();
  });
}

}  // namespace heddle::lower
