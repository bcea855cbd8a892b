// Only the last vector of a tensor is partly masked, but testing each lane of every vector would
// cost a gather a fifth of its integer instructions. So code that stores under such masks gets a
// copy without them, for the threads whose vectors are all whole.
#include <algorithm>

#include "dsl/lower/markers.h"
#include "dsl/lower/passes.h"
#include "dsl/lower/steps.h"

namespace heddle::lower {
Stmt skip_masks(const Stmt& s) {
  const auto is_gather = [](const Load* load) {
    return lanes_on(load->predicate).defined() && load->index.as<Ramp>() == nullptr;
  };
  if (contains<Call>(s, is_collective) || !contains<Load>(s, is_gather)) return s;

  Steps head(s);
  const auto is_control = [](const Step& step) {
    return !step.is_let() && step.statement.as<Store>() == nullptr;
  };
  const auto first = std::find_if(head.list.rbegin(), head.list.rend(), is_control).base();
  Steps tail;
  tail.list.assign(first, head.list.end());
  head.list.erase(first, head.list.end());

  Substitution lets;
  std::vector<Expr> masks;
  Expr all_whole = const_true();
  for (const Step& step : tail.list) {
    if (step.is_let()) lets[step.name] = with_values(step.value, lets);
    const auto* store = step.statement.as<Store>();
    const Expr count = store != nullptr ? lanes_on(store->predicate) : Expr();
    if (!count.defined() ||
        contains<Load>(with_values(count, lets), [](const Load*) { return true; }))
      continue;
    masks.push_back(store->predicate);
    all_whole = both(all_whole, with_values(count, lets) >= store->predicate.type().lanes());
  }
  if (masks.empty()) return s;
  const Stmt unmasked = replace(tail.nested(), [&](const Expr& e) {
    const auto is_it = [&](const Expr& mask) { return equal(mask, e); };
    return std::any_of(masks.begin(), masks.end(), is_it) ? const_true(e.type().lanes()) : Expr();
  });
  head.add(IfThenElse::make(all_whole, unmasked, tail.nested()));
  return head.nested();
}

}  // namespace heddle::lower
