// The lanes that a mask keeps may load at their ranks, as masked_scatter's do. A warp's elements
// then lie side by side, so it loads them in whole chunks and hands them out through shared memory.
// What only the other lanes need is loaded at the same time, by the threads that have such lanes.
// Any earlier, the ranks would wait behind it, and the two loads would take their time in turn.
#include <algorithm>
#include <optional>

#include "dsl/ir/sealed.h"
#include "dsl/ir/steps.h"
#include "dsl/lower/facts/flag_counts.h"
#include "dsl/lower/launches/parts.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

bool ranks_whole_warps(const Kernel& k) {
  if (k.collectives.size() != 1) return false;
  const Collective& ranks = k.collectives[0];
  return ranks.is_exclusive && ranks.is_along_vector && !ranks.is_reversed &&
         ranks.reducer->tag() == TracedReducer::Tag::sum &&
         ranks.extents == std::vector{k.block.threads()} && k.block.threads() % kWarpSize == 0;
}

class RankedLoads {
 public:
  RankedLoads(const Stmt& s, Kernel& kernel) : k_(kernel) {
    for_each<LetStmt>(s, [&](const LetStmt* let) { lets_[let->name] = let->value; });
    for_each<Store>(s, [&](const Store* store) { stored_.insert(store->name); });
  }

  // Lanes past the bound load 0 anyway, and testing for them would need each lane's rank.
  Expr without_repeated_mask(const Expr& e) const {
    const Expr plain = opened(e);
    const auto* choice = plain.as<Select>();
    const Expr value = choice != nullptr ? looked_up(choice->true_value, lets_) : Expr();
    const auto* load = value.as<Load>();
    const bool repeats_mask =
        load != nullptr && is_zero(choice->false_value) &&
        equal(looked_up(choice->condition, lets_), looked_up(load->predicate, lets_));
    return repeats_mask ? choice->true_value : Expr();
  }

  Stmt through_shared(const LetStmt& let) {
    const auto* load = let.value.as<Load>();
    const std::optional<Ranked> ranked = load != nullptr ? as_ranked(*load) : std::nullopt;
    if (!ranked) return {};
    Steps steps, rest(let.body);
    take_loads_of_other_lanes(let, *ranked, rest, steps);
    const Type type = load->type;
    steps.let(let.name, prelude_value(type, cat("threads::load_expanded<", type.lanes(), ">"),
                                      {buffer_of(k_, hint_of(load->name), type.element_of(),
                                                 variable(load->name, i64), false),
                                       ranked->bound, room_to_pack(k_, type),
                                       lane_of(load->index, 0), ranked->count, ranked->lanes}));
    steps.add(rest.nested());
    return steps.nested();
  }

 private:
  using Tests = std::set<Expr, IRDeepCompare>;
  // The lanes that have ranks, how many they are, and the rank from which they load nothing.
  struct Ranked {
    Expr lanes, count, bound;
  };

  std::optional<Ranked> as_ranked(const Load& load) const {
    const Expr ranks = looked_up(load.index, lets_);
    const Call* scan = as_call(ranks, Intrinsic::scan);
    if (scan == nullptr || !k_.is_global(load.name) || stored_.count(load.name) > 0) return {};
    const Expr term = scan_operands(*scan).term[0], count = count_of_flags(term, lets_);
    if (!count.defined()) return {};
    Expr counted = const_true(load.type.lanes()), flags = looked_up(term, lets_);
    for (; flags.as<Select>() != nullptr; flags = looked_up(operands_of(flags)[1], lets_))
      counted = both(counted, operands_of(flags)[0]);
    counted = both(counted, operands_of(flags)[0]);

    // It must load in just the lanes that count, up to a bound.
    Tests tests = tests_of(load.predicate);
    for (const Expr& test : tests_of(counted)) {
      if (tests.erase(test) == 0) return {};
    }
    const auto* below = tests.size() == 1 ? tests.begin()->as<LT>() : nullptr;
    const Expr bound = below != nullptr ? looked_up(below->b, lets_) : Expr();
    if (bound.as<Broadcast>() == nullptr || !equal(below->a, load.index) ||
        !k_.variant.host().can_evaluate(operands_of(bound)[0]))
      return {};
    return Ranked{counted, count, operands_of(bound)[0]};
  }

  // Moves them from the lets that begin `rest` to `ahead`. The count in their guard keeps
  // hoist_loads from moving them further.
  void take_loads_of_other_lanes(const LetStmt& let, const Ranked& ranked, Steps& rest,
                                 Steps& ahead) const {
    const std::set<std::string> later = names_in(&let);
    const auto is_known = [&](const Expr& e) {
      return !contains<Variable>(e, [&](const Variable* v) { return later.count(v->name) > 0; });
    };
    const Tests counted = tests_of(ranked.lanes);
    const Expr has_others = ranked.count != let.value.type().lanes();
    const Stmt if_all_taken = rewrite(let.body, [&](const Expr& e) {
      const Expr plain = opened(e);
      const auto* choice = plain.as<Select>();
      if (choice == nullptr || has_effects(choice->false_value)) return Expr();
      bool is_by_mask = false;
      for (const Expr& test : tests_of(choice->condition)) {
        const auto* uniform = test.as<Broadcast>();
        if (counted.count(test) > 0) {
          is_by_mask = true;
        } else if (uniform == nullptr || !is_check(uniform->value)) {
          return Expr();
        }
      }
      return is_by_mask ? choice->true_value : Expr();
    });
    const std::set<std::string> needed = names_in(without_unused_lets(if_all_taken));
    // A check must see what memory holds, even in lanes that drop its result.
    if (contains<LetStmt>(let.body, [&](const LetStmt* other) {
          return needed.count(other->name) == 0 && has_effects(other->value);
        }))
      return;

    for (auto step = rest.list.begin(); step != rest.list.end() && step->is_let();) {
      const auto* load = step->value.as<Load>();
      const bool may_move = load != nullptr && needed.count(step->name) == 0 &&
                            k_.is_global(load->name) && load->index.as<Ramp>() != nullptr &&
                            stored_.count(load->name) == 0 && is_known(step->value);
      const Expr guard = may_move ? only_if(has_others, load->predicate) : Expr();
      if (guard.defined()) {
        ahead.let(step->name, make_load(load->type, load->name, load->index, guard));
        step = rest.list.erase(step);
      } else {
        ++step;
      }
    }
  }

  // Undefined for a mask that is tested lane by lane anyway.
  static Expr only_if(const Expr& condition, const Expr& mask) {
    const int lanes = mask.type().lanes();
    if (const auto* all = mask.as<Broadcast>()) return spread(both(all->value, condition), lanes);
    const Expr count = lanes_on(mask);
    if (!count.defined()) return {};
    return all_lanes(mask.type()) < spread(select(condition, count, 0), lanes);
  }

  // Once one fails, a result that is not in place is unspecified.
  bool is_check(const Expr& e) const {
    return intrinsic_of(looked_up(e, lets_)) == Intrinsic::report_unless;
  }

  static bool has_effects(const Expr& e) {
    return contains<Call>(e, [](const Call* call) { return !call->is_pure(); });
  }

  static std::set<std::string> names_in(const Stmt& s) {
    std::set<std::string> names;
    for_each<LetStmt>(s, [&](const LetStmt* let) { names.insert(let->name); });
    return names;
  }

  bool is_zero(const Expr& root) const {
    const Expr e = looked_up(root, lets_);
    const bool passes_on = e.as<Broadcast>() != nullptr || e.as<Reinterpret>() != nullptr;
    return passes_on ? is_zero(operands_of(e)[0]) : is_const_zero(e);
  }

  Tests tests_of(const Expr& condition) const {
    const Expr e = looked_up(condition, lets_);
    if (e.as<And>() == nullptr) return is_const_one(e) ? Tests{} : Tests{e};
    Tests tests;
    for (const Expr& side : operands_of(e)) tests.merge(tests_of(side));
    return tests;
  }

  Kernel& k_;
  Substitution lets_;
  std::set<std::string> stored_;
};

}  // namespace

Stmt coalesce_gathers(const Stmt& s, Kernel& k) {
  if (!ranks_whole_warps(k)) return s;
  RankedLoads loads(s, k);
  const Stmt unmasked = rewrite(s, [&](const Expr& e) { return loads.without_repeated_mask(e); });
  return rewrite_statements(unmasked, [&](const Stmt& statement) {
    const auto* let = statement.as<LetStmt>();
    return let != nullptr ? loads.through_shared(*let) : Stmt();
  });
}

}  // namespace heddle::lower
