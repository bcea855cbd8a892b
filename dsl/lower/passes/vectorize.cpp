// The lanes of an index are rarely arbitrary. They are all the same, or they count up, or they do
// one of those up to some lane and again after it, as where a vector of a flat tensor crosses the
// end of a row. This pass keeps track of which, so that a division costs one scalar for all lanes,
// work on the row is done twice rather than once a lane, and dense accesses are seen to be dense.
#include <algorithm>

#include "dsl/ir/folds.h"
#include "dsl/ir/sealed.h"
#include "dsl/ir/steps.h"
#include "dsl/lower/facts/index_facts.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

constexpr int kMostLanesAsBits = 16;

// Lane i holds base + i * step.
struct Run {
  Expr base;
  int64_t step = 0;
};
using MaybeRun = std::optional<Run>;

// One of: `vector`; `low` in every lane; or `low` in the lanes before `cut` and `high` in the rest.
struct Lanes {
  Run low, high;
  Expr cut, vector;
  Expr bits = {};  // the same as one i32, a bit to a lane, if `vector` is a test of the column

  static Lanes of(const Run& run) { return {run, run, {}, {}}; }
  bool is_run() const { return !vector.defined() && !cut.defined(); }
  bool is_uniform() const { return is_run() && low.step == 0; }
};

// Halide merges (i / w) / h into i / (w * h), which would cut the lanes a second time.
Stmt with_nested_divisions(const Stmt& body) {
  std::map<Expr, int64_t, IRDeepCompare> row_length;
  for_each<Mod>(body, [&](const Mod* column) {
    if (!is_positive_const(column->b) || !column->type.is_int()) return;
    const int64_t length = constant_value(column->b).value();
    int64_t& least = row_length.try_emplace(column->a, length).first->second;
    least = std::min(least, length);
  });
  return rewrite(body, [&](const Expr& e) {
    const auto* plane = e.as<Div>();
    const auto row = plane != nullptr ? row_length.find(plane->a) : row_length.end();
    const int64_t size = row != row_length.end() ? constant_value(plane->b).value_or(0) : 0;
    if (size <= 0 || size == row->second || size % row->second != 0) return Expr();
    return plane->a / make_const(e.type(), row->second) / make_const(e.type(), size / row->second);
  });
}

// Hopper adds, takes a minimum and clamps at 0 in one instruction, but Halide moves the 0 away.
Stmt with_clamps_from_zero(const Stmt& body) {
  return rewrite(body, [](const Expr& e) {
    const Expr plain = opened(e);
    const bool is_sealed = !plain.same_as(e);  // its operand may then be too low to subtract from
    const auto* lower = plain.as<Max>();
    if (lower == nullptr || e.type() != i32) return Expr();
    const auto shifted = [](const Min* upper, const Expr& by) {
      return max(min(folded(upper->a - by), folded(upper->b - by)), 0);
    };
    if (const auto* upper = lower->a.as<Min>(); upper != nullptr && is_positive_const(lower->b))
      return is_sealed ? Expr() : shifted(upper, lower->b) + lower->b;
    const auto* sum = lower->a.as<Add>();
    const auto* upper = sum != nullptr ? sum->a.as<Min>() : nullptr;
    const bool is_moved = upper != nullptr && is_negative_const(sum->b) && is_const_zero(lower->b);
    if (!is_moved) return Expr();
    const Expr clamp = shifted(upper, folded(-sum->b));
    return is_sealed ? seal(clamp) : clamp;
  });
}

class VectorLoop {
 public:
  /// Adds to `vector_folds` the folds whose state turns out to differ between lanes.
  VectorLoop(const For* loop, Kernel& kernel, IndexFacts& facts, std::set<int64_t>& vector_folds)
      : k_(kernel),
        facts_(facts),
        vector_folds_(vector_folds),
        count_(static_cast<int>(constant_value(loop->extent).value())) {
    known_[loop->name] = Lanes::of({0, count_ > 1 ? 1 : 0});
  }

  Stmt vectorized(const Stmt& body) {
    for (const Step& step : Steps(body).list) {
      if (step.is_let()) {
        known_[step.name] = named(step.name, lanes_of(step.value));
      } else if (const auto* store = step.statement.as<Store>()) {
        const std::vector<Expr> v =
            same_width(lanes_of({store->value, store->index, store->predicate}));
        steps_.add(make_store(store->name, v[0], v[1], v[2]));
      } else if (const auto* evaluate = step.statement.as<Evaluate>()) {
        steps_.add(Evaluate::make(same_width({lanes_of(evaluate->value)})[0]));
      } else {
        fail(HEDDLE_ERROR_INTERNAL, "a vectorized loop holds control flow");
      }
    }
    return steps_.nested();
  }

 private:
  Expr named(const std::string& hint, const Expr& value) {
    const Expr name = k_.named(steps_, hint, value);
    if (!name.same_as(value)) facts_.define(name.as<Variable>()->name, value);
    return name;
  }

  Lanes named(const std::string& hint, Lanes lanes) {
    if (lanes.vector.defined()) {
      lanes.vector = named(hint, lanes.vector);
      return lanes;
    }
    lanes.low.base = named(hint, lanes.low.base);
    lanes.high.base = lanes.cut.defined() ? named(hint, lanes.high.base) : lanes.low.base;
    return lanes;
  }

  Expr as_vector(const Run& run) const {
    if (run.step == 0) return Broadcast::make(run.base, count_);
    return Ramp::make(run.base, make_const(run.base.type(), run.step), count_);
  }

  Expr as_vector(const Lanes& lanes) const {
    if (lanes.vector.defined()) return lanes.vector;
    if (lanes.is_run()) return as_vector(lanes.low);
    const auto before = [&](const Expr& cut) { return as_vector(Run{0, 1}) < spread(cut, count_); };
    const Run& low = lanes.low;
    const Run& high = lanes.high;
    if (low.base.type().is_bool() && is_const_zero(high.base)) {
      return before(is_const_one(low.base) ? lanes.cut : select(low.base, lanes.cut, 0));
    }
    if (low.step != high.step || low.step == 0)
      return select(before(lanes.cut), as_vector(low), as_vector(high));
    return select(before(lanes.cut), spread(low.base, count_), spread(high.base, count_)) +
           as_vector(Run{make_zero(low.base.type()), low.step});
  }

  std::vector<Expr> same_width(const std::vector<Lanes>& all) const {
    const bool is_uniform = std::all_of(all.begin(), all.end(), std::mem_fn(&Lanes::is_uniform));
    std::vector<Expr> operands;
    operands.reserve(all.size());
    for (const Lanes& lanes : all)
      operands.push_back(is_uniform ? lanes.low.base : as_vector(lanes));
    return operands;
  }

  std::vector<Lanes> lanes_of(const std::vector<Expr>& operands) {
    std::vector<Lanes> all;
    all.reserve(operands.size());
    for (const Expr& operand : operands) all.push_back(lanes_of(operand));
    return all;
  }

  Lanes lanes_of(const Expr& e) {
    if (const auto* var = e.as<Variable>()) {
      const auto known = known_.find(var->name);
      return known != known_.end() ? known->second : Lanes::of({e});
    }
    if (const Call* each = as_call(e, Intrinsic::by_lane))
      return {{}, {}, {}, from_lanes(same_width(lanes_of(each->args)))};
    const Call* state = as_call(e, Intrinsic::fold_state);
    const std::vector<Lanes> operands =
        lanes_of(state != nullptr ? std::vector{state->args[0]} : operands_of(e));
    if (needs_all_lanes(e, operands)) {
      std::vector<Expr> vectors;
      vectors.reserve(operands.size());
      for (const Lanes& lanes : operands) vectors.push_back(as_vector(lanes));
      return {{}, {}, {}, with_operands(e, vectors)};
    }
    if (std::all_of(operands.begin(), operands.end(), std::mem_fn(&Lanes::is_uniform))) {
      return Lanes::of({with_operands(e, same_width(operands))});
    }
    if (const auto lanes = side_by_side(e, operands)) return *lanes;
    if (operands.size() == 2 && operands[0].is_run() && operands[1].is_run()) {
      if (const auto lanes = cut_in_two(e, operands[0].low, operands[1].low)) return *lanes;
      if (const Expr hit = lane_that_equals(e, operands[0].low, operands[1].low); hit.defined())
        return {{}, {}, {}, hit};
    }
    Expr bits = as_bits(e, operands);
    if (bits.defined()) bits = named("bits", bits);
    // One test alone gains less than it costs to take its bits apart.
    const bool joins_tests = bits.defined() && operands_of(e)[0].type().is_bool();
    return {{}, {}, {}, joins_tests ? of_bits(bits) : with_operands(e, same_width(operands)), bits};
  }

  // A test of the column, in a vector that crosses rows, takes several instructions for each lane.
  // As bits it takes a few for all of them, and so does each condition that joins it.
  Expr as_bits(const Expr& e, const std::vector<Lanes>& operands) {
    const auto has_bits = [](const Lanes& lanes) { return lanes.bits.defined(); };
    const auto is_arbitrary = [&](const Lanes& lanes) {
      return lanes.vector.defined() && !has_bits(lanes);
    };
    if (count_ > kMostLanesAsBits || std::any_of(operands.begin(), operands.end(), is_arbitrary))
      return {};
    const Lanes &a = operands.front(), &b = operands.back();
    if (has_bits(a) || has_bits(b)) {
      if (e.as<And>() != nullptr) return bits_of(a) & bits_of(b);
      if (e.as<Or>() != nullptr) return bits_of(a) | bits_of(b);
      return e.as<Not>() != nullptr ? ~a.bits : Expr();
    }
    if (operands.size() != 2 || a.is_run() == b.is_run() || a.low.base.type() != i32) return {};
    const Expr low = compared(e, a.low, b.low);
    const Expr high = low.defined() ? compared(e, a.high, b.high) : Expr();
    return high.defined() ? spliced(a.is_run() ? b.cut : a.cut, low, high) : Expr();
  }

  // The bits of a comparison between lanes that count up and one value.
  Expr compared(const Expr& e, const Run& a, const Run& b) {
    if (a.step + b.step != 1 || a.step * b.step != 0) return {};
    if (e.as<LT>() != nullptr || e.as<LE>() != nullptr) return bits_of(cut_in_two(e, a, b).value());
    if (e.as<EQ>() == nullptr && e.as<NE>() == nullptr) return {};
    const Expr gap = seal(a.step == 1 ? Sub::make(b.base, a.base) : Sub::make(a.base, b.base));
    const Expr hit = bit_at(min(bits_as(u32, gap), make_const(u32, count_)));
    return e.as<EQ>() != nullptr ? hit : ~hit;
  }

  static Expr bit_at(const Expr& lane) { return as(i32, make_one(u32) << lane); }

  Expr spliced(const Expr& cut, const Expr& low, const Expr& high) {
    const Expr before = named("before", bit_at(as(u32, max(min(cut, count_), 0))) - 1);
    if (is_const(low) && is_const(high) && !equal(low, high))
      return is_const_zero(high) ? before : ~before;
    return (before & low) | (~before & high);
  }

  Expr bits_of(const Lanes& condition) {
    if (condition.bits.defined()) return condition.bits;
    const auto all = [](const Run& run) {
      return is_const(run.base) ? Expr(is_const_one(run.base) ? -1 : 0) : select(run.base, -1, 0);
    };
    return condition.is_run() ? all(condition.low)
                              : spliced(condition.cut, all(condition.low), all(condition.high));
  }

  // Unless each lane's bit is opaque, NVRTC shifts it into place before it tests it.
  Expr of_bits(const Expr& bits) const {
    std::vector<Expr> each(count_);
    for (int lane = 0; lane < count_; ++lane) each[lane] = 1 << lane;
    const Expr own = hidden(spread(bits, count_) & from_lanes(each));
    return NE::make(own, make_zero(own.type()));
  }

  bool needs_all_lanes(const Expr& e, const std::vector<Lanes>& operands) {
    const Call* fold = as_call(e, Intrinsic::fold);
    if (fold != nullptr &&
        !std::all_of(operands.begin(), operands.end(), std::mem_fn(&Lanes::is_uniform)))
      vector_folds_.insert(number_of(fold));
    if (fold == nullptr) fold = as_call(e, Intrinsic::fold_state);
    return count_ > 1 && (intrinsic_of(e) == Intrinsic::atomic_add ||
                          (fold != nullptr && vector_folds_.count(number_of(fold)) > 0));
  }

  // Applies the operation to the runs on each side of the operands' one cut.
  std::optional<Lanes> side_by_side(const Expr& e, const std::vector<Lanes>& operands) {
    Expr cut;
    std::vector<Run> lows;
    std::vector<Run> highs;
    for (const Lanes& operand : operands) {
      const bool is_other_cut = cut.defined() && operand.cut.defined() && !equal(cut, operand.cut);
      if (operand.vector.defined() || is_other_cut) return std::nullopt;
      if (operand.cut.defined()) cut = operand.cut;
      lows.push_back(operand.low);
      highs.push_back(operand.high);
    }
    // The side past the cut may have no lanes, and then must not load or have effects.
    if (const auto* load = e.as<Load>()) return loaded_on_each_side(*load, operands, cut);
    const auto* call = e.as<Call>();
    if ((call != nullptr && !call->is_pure())) return std::nullopt;
    const MaybeRun low = on_runs(e, lows);
    const MaybeRun high = low && cut.defined() ? on_runs(e, highs) : low;
    if (!high) return std::nullopt;
    return Lanes{*low, *high, cut, {}};
  }

  // A value that each row has one of, which is then worked on twice and not once a lane.
  std::optional<Lanes> loaded_on_each_side(const Load& load, const std::vector<Lanes>& operands,
                                           const Expr& cut) {
    const Lanes &mask = operands[0], &index = operands[1];
    if (!index.cut.defined() || index.low.step != 0 || index.high.step != 0 ||
        !k_.is_global(load.name))
      return std::nullopt;
    const auto side = [&](const Run& at, const Run& on, const Expr& has_lanes) {
      return Run{named(hint_of(load.name) + "_v",
                       make_load(load.type, load.name, at.base, both(on.base, has_lanes)))};
    };
    return Lanes{
        side(index.low, mask.low, cut > 0), side(index.high, mask.high, cut < count_), cut, {}};
  }

  MaybeRun on_runs(const Expr& e, const std::vector<Run>& runs) {
    std::vector<Expr> bases;
    bases.reserve(runs.size());
    for (const Run& run : runs) bases.push_back(run.base);
    const auto stepping = [&](int64_t step) { return Run{with_operands(e, bases), step}; };
    const Run& a = runs.front();
    const Run& b = runs.back();
    if (e.as<And>() != nullptr) return Run{both(a.base, b.base)};
    if (std::all_of(runs.begin(), runs.end(), [](const Run& run) { return run.step == 0; }))
      return stepping(0);
    const bool is_index = e.type().is_int() && e.type().bits() >= 32;
    // All lanes lie on one side of a multiple of the width if they start at a multiple of it.
    const auto lanes_agree = [&] {
      return a.step == 1 && b.step == 0 && facts_.assume_multiples({a.base, b.base}, count_);
    };
    const auto are_in_one_row = [&] {
      return a.step == 1 && b.step == 0 && facts_.assume_whole_rows(a.base, b.base, count_);
    };
    // A sum that may wrap around still counts up if it starts at a multiple of the width. A guard
    // on a number that is only added would turn away too many calls.
    if (opened(e).as<Add>() != nullptr && e.as<Call>() != nullptr) {
      const Run& added = a.step == 0 ? a : b;
      const bool counts_up = a.step + b.step == 1 && added.step == 0 && is_power_of_two(count_) &&
                             (is_const(added.base) || !k_.variant.host().can_evaluate(added.base));
      return counts_up && facts_.assume_multiples(bases, count_) ? stepping(1) : MaybeRun();
    }
    switch (e.node_type()) {
      case IRNodeType::Add: return stepping(a.step + b.step);
      case IRNodeType::Sub: return stepping(a.step - b.step);
      case IRNodeType::Cast: return is_index ? stepping(a.step) : MaybeRun();
      case IRNodeType::Select: return runs[1].step == b.step ? stepping(b.step) : MaybeRun();
      case IRNodeType::Mul: {
        const auto factor = b.step == 0 ? constant_value(b.base) : std::nullopt;
        return factor ? stepping(a.step * *factor) : MaybeRun();
      }
      case IRNodeType::Div: return are_in_one_row() ? stepping(0) : MaybeRun();
      case IRNodeType::Mod:
        return is_at_least(b, 1, Assumption::positive) && are_in_one_row() ? stepping(1)
                                                                           : MaybeRun();
      case IRNodeType::LT: return lanes_agree() ? stepping(0) : MaybeRun();
      case IRNodeType::LE:
        return a.step == 0 && b.step == 1 && facts_.assume_multiples(bases, count_) ? stepping(0)
                                                                                    : MaybeRun();
      default: return std::nullopt;
    }
  }

  bool is_at_least(const Run& run, int least, Assumption assumption) {
    return run.step == 0 && k_.variant.assume(run.base >= least, assumption);
  }

  // An index from the data has 64 bits, but which lane it names takes few.
  Expr lane_that_equals(const Expr& e, const Run& a, const Run& b) {
    const Expr test = opened(e);
    const bool is_equality = test.as<EQ>() != nullptr || test.as<NE>() != nullptr;
    if (!is_equality || a.base.type() != i64 || a.step + b.step != 1 || a.step * b.step != 0)
      return {};
    const Expr gap = seal(a.step == 1 ? Sub::make(b.base, a.base) : Sub::make(a.base, b.base));
    const Expr distance = named("distance", bits_as(u64, gap));
    const Expr lane =
        named("lane", select(distance < make_const(u64, count_), as(i32, distance), -1));
    return with_operands(test, {as_vector(Run{0, 1}), spread(lane, count_)});
  }

  // The operations that put a cut into lanes that count up.
  std::optional<Lanes> cut_in_two(const Expr& e, const Run& a, const Run& b) {
    const auto cut_at = [&](const Expr& lanes) {
      return named("cut", lanes.type() == i32 ? lanes : cast(i32, clamp(lanes, 0, count_)));
    };
    const bool is_comparison = e.as<LT>() != nullptr || e.as<LE>() != nullptr;
    if (is_comparison && a.step + b.step == 1 && a.step * b.step == 0) {
      const bool rises = a.step == 1;
      const Expr gap = rises ? b.base - a.base : a.base - b.base;
      const Expr cut = cut_at(rises == (e.as<LE>() != nullptr) ? gap + 1 : gap);
      return Lanes{{make_bool(rises)}, {make_bool(!rises)}, cut, {}};
    }
    const bool divides = e.as<Div>() != nullptr || e.as<Mod>() != nullptr;
    if (!divides || a.step != 1 || !is_at_least(b, count_ - 1, Assumption::typical_size))
      return std::nullopt;
    auto& [quotient, remainder] = divisions_[a.base / b.base];
    if (!quotient.cut.defined()) {
      const Expr first = named("first", a.base);
      const Expr row = named("row", first / b.base);
      const Expr column = named("column", first - row * b.base);
      const Expr cut = cut_at(b.base - column);
      quotient = {{row}, {row + 1}, cut, {}};
      remainder = {{column, 1}, {column - b.base, 1}, cut, {}};
    }
    return e.as<Div>() != nullptr ? quotient : remainder;
  }

  Kernel& k_;
  IndexFacts& facts_;
  std::set<int64_t>& vector_folds_;
  int count_;
  Steps steps_;
  std::map<std::string, Lanes> known_;
  // The quotient and the remainder of one division must share their cut.
  std::map<Expr, std::pair<Lanes, Lanes>, IRDeepCompare> divisions_;
};

}  // namespace

Stmt vectorize(const Stmt& s, Kernel& k) {
  IndexFacts facts(s, k.variant);
  return rewrite_statements(s, [&](const Stmt& statement) {
    const auto* loop = statement.as<For>();
    if (loop == nullptr || loop->for_type != ForType::Vectorized) return Stmt();
    const Stmt body = with_clamps_from_zero(with_nested_divisions(loop->body));
    for (std::set<int64_t> vector_folds;;) {
      const size_t known = vector_folds.size();
      Stmt vectorized = VectorLoop(loop, k, facts, vector_folds).vectorized(body);
      if (vector_folds.size() == known) return vectorized;
    }
  });
}

}  // namespace heddle::lower
