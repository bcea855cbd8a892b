#include "dsl/ops/gradients/reads/runs.h"

#include <heddle/scan.h>
#include <heddle/segments.h>

#include <algorithm>

#include "dsl/graph/definitions.h"
#include "dsl/graph/reads.h"

namespace heddle::autodiff {

using namespace ir;

namespace {

struct Runs {
  Tensor offsets;
  int run, step;  // the axes b and t
};

Expr without_widening(const Expr& e) {
  const auto* cast = e.as<Cast>();
  return cast != nullptr && e.type() == i64 && cast->value.type() == i32 ? cast->value : e;
}

std::optional<Runs> runs_at(const Expr& coordinate, const Share& share) {
  // A coordinate that is cut to 32 bits must be known to have no more.
  const auto* narrowing = coordinate.as<Cast>();
  const Expr place = narrowing != nullptr ? narrowing->value : coordinate;
  const auto* sum = place.as<Add>();
  if (sum == nullptr || (place.type() != i32 && place.type() != i64)) return std::nullopt;
  bool is_low = place.type() == i32, is_high = is_low;
  std::vector<graph::Read> ends;
  for (const Condition& condition : share.seed.gradient.guard) {
    const Expr holds = without_promises(condition.holds);
    is_high = is_high || graph_equal(holds, place >= 0);
    const auto* less = holds.as<LT>();
    if (less == nullptr || !graph_equal(less->a, place)) continue;
    is_low = is_low || without_widening(less->b).type() == i32 ||
             constant_in(less->b).value_or(INT64_MAX) <= INT32_MAX;
    if (const auto end = graph::as_read(less->b)) ends.push_back(*end);
  }
  for (const auto& [first, second] : {std::pair(sum->a, sum->b), std::pair(sum->b, sum->a)}) {
    const std::optional<graph::Read> start = graph::as_read(first);
    if (!is_low || !is_high || !start || start->index.size() != 1) continue;
    Runs runs{start->tensor, axis_of(start->index[0], share.domain),
              axis_of(without_widening(second), share.domain)};
    const auto is_next = [&](const graph::Read& end) {
      return end.tensor == runs.offsets && constant_in(end.index[0] - start->index[0]) == 1;
    };
    if (runs.run >= 0 && runs.step >= 0 && runs.run != runs.step &&
        std::any_of(ends.begin(), ends.end(), is_next))
      return runs;
  }
  return std::nullopt;
}

// For each of `positions`, the run that may hold it. The search goes through the greatest offset so
// far, so offsets may fall after the last run, as where a batch is filled up with -1.
Tensor owners_of(const std::string& reader, const Tensor& offsets, const Expr& runs,
                 const Expr& positions) {
  const auto inside = [&](const Expr& b) {
    const Expr offset = cast(i64, offsets.read_or({b}, 0));
    return cast(i32, Halide::clamp(offset, make_zero(i64), cast(i64, positions)));
  };
  const std::string& name = offsets.name();
  const Tensor reached =
      scan(name + "_reached", compute(name + "_inside", {runs + 1}, inside), 0, Reducer::max());
  const Tensor starts = materialize(name + "_starts", {runs + 1}, [&](const Expr& b) {
    const Expr is_in_order =
        check_data(b == runs || inside(b) == reached(b) || inside(b + 1) <= inside(b),
                   cat("the gradient of ", reader, " needs runs in order, but ", name,
                       " holds {} at position {}, after {}"),
                   {inside(b), b, reached(b)});
    return select(is_in_order, reached(b), positions);
  });
  const Segments segments{runs, positions, starts};
  return materialize(name + "_owner", {positions},
                     [&](const Expr& position) { return segments.owner(position); });
}

}  // namespace

std::optional<Share> with_runs_joined(const Share& share, const Domain& target) {
  for (size_t at = 0; at < share.index.size(); ++at) {
    const std::optional<Runs> runs = runs_at(share.index[at], share);
    if (!runs) continue;
    const Axis run = share.domain[runs->run], step = share.domain[runs->step];
    const Axis position{Halide::Var(), target[at].extent};
    const Expr owner =
        owners_of(share.reader, runs->offsets, run.extent, position.extent)(position.var);
    const Expr distance = cast(i64, position.var) - cast(i64, runs->offsets.read_or({owner}, 0));

    Share joined = share;
    joined.index[at] = position.var;
    if (moves_with(bundle_of(joined.index), Domain{run, step})) continue;
    Guarded& gradient = joined.seed.gradient;
    gradient = changed(gradient, [&](const Expr& all) {
      return at_point({all}, {run, step}, {owner, cast(i32, distance)})[0];
    });
    const Guard is_read{{owner >= 0 && owner < run.extent, true},
                        {distance >= 0 && distance < cast(i64, step.extent), true}};
    gradient.guard = nested(is_read, gradient.guard);
    joined.domain[runs->step] = position;
    joined.domain.erase(joined.domain.begin() + runs->run);
    return joined;
  }
  return std::nullopt;
}

}  // namespace heddle::autodiff
