#include "dsl/lower/facts/flag_counts.h"

#include "dsl/ir/intrinsics.h"
#include "dsl/ir/sealed.h"

namespace heddle::lower {

using namespace ir;

namespace {

// `guards` are masks that the load must have too, so that the lanes which they turn off are 0.
Expr counted(const Expr& vector, const Substitution& lets, std::vector<Expr> guards) {
  const Expr e = looked_up(vector, lets);
  if (const auto* choice = e.as<Select>()) {
    if (!is_const_zero(looked_up(choice->false_value, lets))) return {};
    guards.push_back(looked_up(choice->condition, lets));
    return counted(choice->true_value, lets, guards);
  }
  const auto* number = e.as<Cast>();
  const Expr test = number != nullptr ? looked_up(number->value, lets) : Expr();
  const auto* is_set = test.as<NE>();
  if (is_set == nullptr || is_set->a.type().bits() != 8 ||
      !is_const_zero(looked_up(is_set->b, lets)))
    return {};
  const Expr bytes = looked_up(is_set->a, lets);
  const auto* load = bytes.as<Load>();
  const auto masks_it = [&](const Expr& guard) {
    return is_const_one(guard) || equal(guard, looked_up(load->predicate, lets));
  };
  if (load == nullptr || !std::all_of(guards.begin(), guards.end(), masks_it)) return {};
  return cast(e.type().element_of(), prelude_value(i32, "flags::count", {is_set->a}));
}

}  // namespace

Expr looked_up(Expr e, const Substitution& lets) {
  for (const auto* var = e.as<Variable>(); var != nullptr && lets.count(var->name) > 0;
       var = e.as<Variable>())
    e = lets.at(var->name);
  return opened(e);
}

Expr count_of_flags(const Expr& vector, const Substitution& lets) {
  const bool may = vector.type().is_int() && vector.type().lanes() % 4 == 0;
  return may ? counted(vector, lets, {}) : Expr();
}

}  // namespace heddle::lower
