// A short stage such as the starts of segments is stored so that each of its checks runs once. Its
// readers can as well compute it without the checks, and then nothing waits for it.
#include "dsl/ir/intrinsics.h"
#include "dsl/stages/limit_inlining.h"
#include "schedules/schedule_state.h"

namespace heddle {
namespace {

bool is_stored_for_its_checks(const stages::StageGraph& graph, const stages::Stage& stage) {
  constexpr int kMostOperations = 60;
  const graph::Node& node = *stage.definition;
  if (!node.is<graph::Map>() || !node.as<graph::Map>()->is_materialized || node.is_streamed() ||
      node.rank() != 1 || node.outputs.size() > 1 || !stage.has_kernel() ||
      !stage.is_mapped_by_default || graph.has_output(stage) || !graph.guests_of(stage).empty() ||
      !ir::calls(node.body, ir::Intrinsic::check))
    return false;
  const std::vector<Tensor> sources = graph.sources_of(stage);
  const auto is_input = [&](const Tensor& source) { return graph.find(source) == nullptr; };
  const auto needs_it_stored = [&](const stages::Stage& other) {
    const auto is_it = [&](const stages::Prefetch& each) { return each.tensor == stage.tensor; };
    return (other.reads(stage.tensor) && !other.definition->body.defined()) ||
           std::any_of(other.prefetches.begin(), other.prefetches.end(), is_it);
  };
  const std::vector<const stages::Stage*> parts = stages::with_inlined(graph, stage);
  const auto checks = [](const stages::Stage* part) {
    return ir::calls(part->definition->body, ir::Intrinsic::check);
  };
  return std::all_of(sources.begin(), sources.end(), is_input) &&
         std::count_if(parts.begin(), parts.end(), checks) == 1 &&
         std::none_of(graph.stages.begin(), graph.stages.end(), needs_it_stored) &&
         stages::operations_in(stages::written_out(graph, node.body)) <= kMostOperations &&
         !ir::calls(stages::written_out(graph, node.body), ir::Intrinsic::fold);
}

// The first sort after it, or else the last stage, if that loops over segments.
std::optional<Tensor> host_for(const stages::StageGraph& graph, const stages::Stage& checks) {
  for (size_t at = graph.position_of(checks.tensor) + 1; at < graph.stages.size(); ++at) {
    if (graph.stages[at].definition->is<graph::Sort>()) return graph.stages[at].tensor;
  }
  const stages::Stage& last = graph.stages.back();
  const bool fits =
      last.has_kernel() && last.is_mapped_by_default && !graph.uses_clusters() &&
      last.definition->is<graph::Map>() &&
      ir::calls(stages::written_out(graph, last.definition->body), ir::Intrinsic::fold);
  return fits ? std::optional(last.tensor) : std::nullopt;
}

}  // namespace

void move_checks_beside(Schedule& schedule) {
  stages::StageGraph& graph = ScheduleAccess::state(schedule).graph;
  for (const stages::Stage& each : std::vector(graph.stages)) {
    const stages::Stage& stage = *graph.find(each.tensor);
    if (!is_stored_for_its_checks(graph, stage)) continue;
    const std::optional<Tensor> host = host_for(graph, stage);
    if (!host) continue;
    const graph::Node& node = *each.definition;
    const Expr body = ir::rewrite(node.body, [](const Expr& e) {
      return ir::intrinsic_of(e) == ir::Intrinsic::check ? ir::operands_of(e)[0] : Expr();
    });
    const Tensor unchecked =
        compute(each.tensor.name() + "_unchecked", node.shape(),
                [&](const Index& i) { return graph::at_index(node, body, i); });
    for (stages::Stage& reader : graph.stages) {
      if (reader.reads(each.tensor))
        reader.definition = graph::with_reads_of(*reader.definition, each.tensor, unchecked);
    }
    graph.insert(unchecked, graph.position_of(each.tensor));
    graph.find(each.tensor)->runs_beside = host;
    graph.find(each.tensor)->reason =
        "only its checks, in extra blocks of " + graph.find(*host)->name;
  }
}

}  // namespace heddle
