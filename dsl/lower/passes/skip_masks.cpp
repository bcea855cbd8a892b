// Only the last vector of a tensor is partly masked, but testing each lane of every vector would
// cost a gather a fifth of its integer instructions. So code that stores under such masks gets a
// copy without them, for the threads whose vectors are all whole.
#include <algorithm>

#include "dsl/ir/intrinsics.h"
#include "dsl/ir/steps.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {

Stmt skip_masks(const Stmt& s, Kernel& k) {
  // Across rows of unknown length a gather is so short of time that one test for all lanes shows.
  const bool crosses_rows = !is_const(k.blocks) && contains<Select>(s, [](const Select* choice) {
    return lanes_on(choice->condition).defined() && choice->type.is_int();
  });
  // The condition that a mask has all lanes on, if it is worth a copy.
  const auto is_whole = [&](const Expr& mask) {
    if (const Expr count = lanes_on(mask); count.defined()) return count >= mask.type().lanes();
    const auto* all = mask.as<Broadcast>();
    return crosses_rows && all != nullptr && !is_const(mask) ? all->value : Expr();
  };
  const auto is_gather = [&](const Load* load) {
    return is_whole(load->predicate).defined() && load->index.as<Ramp>() == nullptr;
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
    const Expr test = store != nullptr ? is_whole(store->predicate) : Expr();
    if (!test.defined() ||
        contains<Load>(with_values(test, lets), [](const Load*) { return true; }))
      continue;
    masks.push_back(store->predicate);
    all_whole = both(all_whole, with_values(test, lets));
  }
  if (masks.empty()) return s;
  Substitution renamed;
  const ExprRule without_masks = [&](const Expr& e) {
    const auto is_it = [&](const Expr& mask) { return equal(mask, e); };
    if (std::any_of(masks.begin(), masks.end(), is_it)) return const_true(e.type().lanes());
    return e.as<Variable>() != nullptr ? with_values(e, renamed) : Expr();
  };
  Steps unmasked;
  for (const Step& step : tail.list) {
    if (step.is_let()) {
      renamed[step.name] = unmasked.let(k.fresh(step.name), replace(step.value, without_masks));
    } else {
      unmasked.add(replace(step.statement, without_masks));
    }
  }
  head.add(IfThenElse::make(all_whole, unmasked.nested(), tail.nested()));
  return head.nested();
}

}  // namespace heddle::lower
