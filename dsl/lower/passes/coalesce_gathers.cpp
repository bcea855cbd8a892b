// The lanes that a mask keeps may load at their ranks, as masked_scatter's do. A warp's elements
// then lie side by side, so it loads them in whole chunks and hands them out through shared memory.
#include <algorithm>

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

  Expr through_shared(const Load& load) {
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
    std::set<Expr, IRDeepCompare> wanted, tests;
    add_tests(counted, wanted);
    add_tests(load.predicate, tests);
    for (const Expr& test : wanted) {
      if (tests.erase(test) == 0) return {};
    }
    const auto* below = tests.size() == 1 ? tests.begin()->as<LT>() : nullptr;
    const Expr bound = below != nullptr ? looked_up(below->b, lets_) : Expr();
    if (bound.as<Broadcast>() == nullptr || !equal(below->a, load.index) ||
        !k_.variant.host().can_evaluate(operands_of(bound)[0]))
      return {};

    const Type element = load.type.element_of();
    return prelude_value(
        load.type, cat("threads::load_expanded<", load.type.lanes(), ">"),
        {buffer_of(k_, hint_of(load.name), element, variable(load.name, i64), false),
         operands_of(bound)[0], room_to_pack(k_, load.type), lane_of(load.index, 0), count,
         counted});
  }

 private:
  bool is_zero(const Expr& root) const {
    const Expr e = looked_up(root, lets_);
    const bool passes_on = e.as<Broadcast>() != nullptr || e.as<Reinterpret>() != nullptr;
    return passes_on ? is_zero(operands_of(e)[0]) : is_const_zero(e);
  }

  void add_tests(const Expr& condition, std::set<Expr, IRDeepCompare>& tests) const {
    const Expr e = looked_up(condition, lets_);
    if (e.as<And>() != nullptr) {
      for (const Expr& side : operands_of(e)) add_tests(side, tests);
    } else if (!is_const_one(e)) {
      tests.insert(e);
    }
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
  return rewrite(unmasked, [&](const Expr& e) {
    return e.as<Load>() != nullptr ? loads.through_shared(*e.as<Load>()) : Expr();
  });
}

}  // namespace heddle::lower
