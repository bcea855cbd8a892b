#include <heddle/fold.h>

#include "dsl/ir/folds.h"

namespace heddle {

Values fold(const Expr& count, const Values& start,
            const std::function<Values(const Values&, const Expr&)>& step) {
  const auto is_undefined = [](const Expr& e) { return !e.defined(); };
  if (!count.defined() || count.type() != i32 || start.empty() ||
      std::any_of(start.begin(), start.end(), is_undefined)) {
    refuse("fold takes an int32 count and at least one value to start from");
  }
  ir::Fold loop{ir::fresh_fold_id(), count, start, {}};
  Values so_far;
  for (size_t i = 0; i < start.size(); ++i) so_far.push_back(loop.state(i));
  loop.next = step(so_far, loop.index());
  const auto keeps_type = [](const Expr& before, const Expr& after) {
    return after.defined() && after.type() == before.type();
  };
  if (!std::equal(start.begin(), start.end(), loop.next.begin(), loop.next.end(), keeps_type))
    refuse("the step of a fold must give values of the types that it starts from");
  return loop.results();
}

Expr rarely(const Expr& condition, const Expr& then_value, const Expr& else_value) {
  const Type type = if_then_else(condition, then_value, else_value).type();
  const Expr otherwise = if_then_else(condition, Halide::cast(type, 0), else_value);
  return ir::Fold{ir::fresh_fold_id(), condition, {otherwise}, {heddle::cast(type, then_value)}}
      .results()[0];
}

Expr partition_point(const Expr& size, const std::function<Expr(const Expr&)>& holds,
                     const Expr& guess) {
  const auto holds_before = [&](const Expr& end) {
    return holds(Halide::unsafe_promise_clamped(end - 1, 0, size - 1));
  };
  const Expr no = Halide::cast(boolean, 0);
  const Expr bits = 32 - Halide::count_leading_zeros(size);
  const auto search = [&](const Values& found, const Expr& k) {
    const Expr further = found[0] + (1 << Halide::cast(u32, bits - 1 - k));
    return Values{Halide::select(if_then_else(further <= size, holds_before(further), no), further,
                                 found[0])};
  };
  if (!guess.defined()) return fold(bits, {0}, search)[0];
  const Expr near = Halide::clamp(guess, 0, size);
  const Expr is_right = if_then_else(near > 0, holds_before(near), !no) &&
                        !if_then_else(near < size, holds_before(near + 1), no);
  return fold(Halide::select(is_right, 0, bits), {Halide::select(is_right, near, 0)}, search)[0];
}

}  // namespace heddle
