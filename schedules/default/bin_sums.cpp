// An exact sum gives the same bits however it is made. So where its bins are not many more than its
// entries, the sort that defines it gives way to sums in shared memory.
#include "dsl/ops/composites/operators.h"
#include "schedules/schedule_state.h"

namespace heddle {
namespace {

const ops::Accumulate* unsorted_sum_of(const stages::StageGraph& graph,
                                       const stages::Stage& stage) {
  const auto* sum =
      dynamic_cast<const ops::Accumulate*>(graph::output_of(stage.tensor).made_by.get());
  const auto is_inside = [&](const stages::Stage& other) {
    return other.level != stages::Level::inlined && &other != &stage &&
           &graph.root_of(other) == &stage;
  };
  const bool is_free = (!stage.is_scheduled || stage.is_mapped_by_default) &&
                       stage.definition.get() == &stage.tensor.node() &&
                       std::none_of(graph.stages.begin(), graph.stages.end(), is_inside);
  return sum != nullptr && sum->unsorted && is_free ? sum : nullptr;
}

// Of the sums that can always do so, or else of all that ever can.
Expr replace_sorts(stages::StageGraph& graph, bool only_sure_ones) {
  Expr condition;
  for (const stages::Stage& stage : std::vector(graph.stages)) {
    const ops::Accumulate* sum = unsorted_sum_of(graph, *graph.find(stage.tensor));
    if (sum == nullptr || (only_sure_ones && known_value(sum->unsorted->pays) != 1)) continue;
    graph.redefine(stage.tensor, sum->unsorted->result.node());
    stages::Stage& replaced = *graph.find(stage.tensor);
    replaced.is_scheduled = true;
    replaced.reason = "exact sums in shared memory, a range of bins to each block, with no sort";
    condition = condition.defined() ? condition && sum->unsorted->pays : sum->unsorted->pays;
  }
  if (condition.defined()) graph.drop_unneeded();
  return condition;
}

}  // namespace

void sum_without_sorting(Schedule& schedule) {
  auto& state = ScheduleAccess::state(schedule);
  replace_sorts(state.graph, true);
  stages::StageGraph unsorted = state.graph;
  if (const Expr condition = replace_sorts(unsorted, false); condition.defined())
    ScheduleAccess::state(schedule.specialize(condition)).graph = std::move(unsorted);
}

}  // namespace heddle
