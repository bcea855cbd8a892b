// A gather waits for memory, so its speed is the number of rows in flight. Segments are often
// shorter than that number, so the guess runs on past the end of its loop. The indices that lie
// there are mostly those of the next segment.
#include "dsl/lower/cpu/lookahead.h"

#include <algorithm>

#include "dsl/ir/folds.h"
#include "dsl/ir/host_values.h"
#include "dsl/lower/halide/coordinates.h"

namespace heddle::lower {
namespace {

// More would leave L1 before their use.
constexpr int kBytesAhead = 8192, kMostStepsAhead = 32;
constexpr int kLineBytes = 64;

bool is_load(const Call* call) {
  return intrinsic_of(call) == Intrinsic::load;
}

bool moves_with(const Expr& e, const Expr& loop) {
  bool moves = false;
  walk(e, [&](const Expr& part) { moves = moves || equal(part, loop); }, {});
  return moves;
}

bool is_gathered_in(const Call& load, const Expr& loop) {
  return contains<Call>(load.args[0], [&](const Call* index) {
    return is_load(index) && moves_with(index->args[0], loop);
  });
}

// Whether the offset, which is that of some coordinates, is sure to be an element's. A coordinate
// past the end of a row might lead into a gap.
Expr lies_in(const Storage& storage, const Expr& offset, const Variant& variant) {
  Index last;
  for (const Expr& size : storage.shape) last.push_back(wide(size) - 1);
  Expr is_sure = product(storage.shape) > 0;
  if (!variant.is_dense(storage) && last.size() > 1) is_sure = is_sure && storage.is_dense();
  const Expr end = folded(select(is_sure, max(offset_in(storage, last, variant) + 1, 0), wide(0)));
  return cast(u64, offset) < cast(u64, end);
}

// Undefined if that would take a loop of its own, or read what is not a tensor.
Expr guessed(const Expr& offset, const Expr& loop, const Expr& steps, const Variant& variant) {
  std::set<Expr, Halide::ExprCompare> moved, hindrances;
  const auto is_moved = [&](const Expr& e) { return moved.count(e) > 0; };
  const auto later = [&](const Expr& e) {
    if (const Call* check = as_call(e, Intrinsic::report_unless)) return check->args[0];
    const Call* load = as_call(e, Intrinsic::load);
    const Storage* storage = load != nullptr ? variant.storage_in(text_of(load)) : nullptr;
    if (storage == nullptr) {
      if (load != nullptr || intrinsic_of(e) == Intrinsic::fold) hindrances.insert(e);
      return e;
    }
    const Expr& place = load->args[0];
    return load_call(load->type, text_of(load), place, lies_in(*storage, place, variant));
  };
  const Expr guess = rewrite(offset, [&](const Expr& e) {
    if (equal(e, loop)) return *moved.insert(loop + steps).first;
    const Values operands = operands_of(e);
    if (std::none_of(operands.begin(), operands.end(), is_moved)) return e;
    return *moved.insert(later(e)).first;
  });
  const auto hinders = [&](const Call* call) { return hindrances.count(call) > 0; };
  return contains<Call>(guess, hinders) ? Expr() : guess;
}

}  // namespace

std::map<const Call*, Expr> offsets_ahead(const std::vector<const Call*>& loads, const Expr& point,
                                          const Surroundings& around) {
  Values loops;  // the inner ones last
  if (around.next_loop.defined()) loops.push_back(around.next_loop);
  for (const Fold& fold : folds_in(point)) {
    if (!fold.count.type().is_bool()) loops.push_back(fold.index());
  }
  std::map<const Call*, Expr> offsets;
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    std::vector<const Call*> rows;
    int bytes = 0;
    for (const Call* load : loads) {
      if (offsets.count(load) > 0 || !is_gathered_in(*load, *loop)) continue;
      rows.push_back(load);
      bytes += load->type.bytes();
    }
    const Expr steps = min(kBytesAhead / max(around.columns * bytes, 1), kMostStepsAhead);
    for (const Call* load : rows)
      offsets[load] = guessed(load->args[0], *loop, folded(cast(i32, steps)), *around.variant);
  }
  return offsets;
}

Expr after_prefetches(const std::string& buffer, const Expr& offset, Expr loaded) {
  const Type type = loaded.type();
  const auto ask_for = [&](int lane) {
    const Values place{variable(buffer, Halide::Handle()), offset + lane, 1, 0};
    const Expr prefetch = Call::make(type.element_of(), Call::prefetch, place, Call::Intrinsic);
    loaded = Call::make(type, Call::return_second, {prefetch, loaded}, Call::PureIntrinsic);
  };
  for (int lane = 0; lane < type.lanes(); lane += kLineBytes / type.bytes()) ask_for(lane);
  ask_for(type.lanes() - 1);  // a row need not start on a line
  return loaded;
}

}  // namespace heddle::lower
