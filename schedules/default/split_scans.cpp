// A scan whose terms are spread over blocks takes three kernels: the total of each block's tile, a
// scan of those totals, and the scan itself, in which each block starts from the tiles before it.
// Unlike a single pass in which blocks look back at each other, this adds in one fixed order.
#include <heddle/scan.h>

#include "dsl/ir/host_values.h"
#include "dsl/stages/rfactor.h"
#include "dsl/stages/scans.h"
#include "schedules/default/access_pattern.h"
#include "schedules/default/mappings.h"
#include "schedules/schedule_state.h"

namespace heddle {
namespace {

// The scan's other axes, then its tiles, for each value of the state.
std::vector<Tensor> tile_totals(const graph::Node& scan, const Expr& tile) {
  const int first = scan.scanned().first;
  const Shape scanned(scan.shape().begin() + first, scan.shape().begin() + scan.scanned().end);
  const Expr count = element_count(scanned);
  Shape shape = scan.shape();
  shape.erase(shape.begin() + first, shape.begin() + scan.scanned().end);
  shape.push_back(ir::ceil_div(count, tile));
  // The tiles lie outermost, so that the other axes keep their neighbours.
  Layout layout{static_cast<int>(shape.size()) - 1};
  for (int axis = 0; axis < layout[0]; ++axis) layout.push_back(axis);

  const auto term = [&](const Index& i) {
    // The last tile may end past 2^31.
    const Type type = known_value(count).value_or(INT64_MAX) <= 1 << 30 ? Type(i32) : Type(i64);
    const Expr position =
        Halide::cast(type, i[i.size() - 2]) * ir::folded(Halide::cast(type, tile)) + i.back();
    Index index(i.begin(), i.end() - 2);
    const Index within = unravel(position, scanned);
    index.insert(index.begin() + first, within.begin(), within.end());
    const bool has_tail = known_value(ir::wide(count) % tile) != 0;
    return stages::state_if(has_tail ? position < count : Expr(), scan, index);
  };
  // A reducer that does not commute gets a schedule that keeps the order.
  TupleReducer reducer = scan.reducer()->of_states();
  if (scan.scanned().is_reversed) {
    reducer.combine = [combine = reducer.combine](const Values& a, const Values& b) {
      return combine(b, a);
    };
  }
  reducer.is_commutative = true;
  return reduce(scan.name() + "_tiles", shape, {tile}, reducer, term, layout);
}

void map_tile_totals(Schedule& s, const stages::StageGraph& graph, const Tensor& totals,
                     bool keeps_order) {
  Stage stage = s[totals];
  const schedules::AccessPattern reads(graph, *graph.find(totals));
  const auto is_along_rows = [&](const schedules::Access& a) {
    return reads.is_contiguous_along(a, totals.rank());
  };
  if (keeps_order) {
    const auto [block, thread] = stage.split(stage.fuse_all(), 64);
    stage.bind(block, block_x).bind(thread, thread_x);
  } else if (std::any_of(reads.accesses().begin(), reads.accesses().end(), is_along_rows)) {
    schedules::map_tile_rows(s, totals, reads.lanes_along(totals.rank()));
  }
}

void split_scan(Schedule& s, stages::StageGraph& graph, const Tensor& reader, const Tensor& scanned,
                const Expr& tile) {
  const std::shared_ptr<const graph::Node> scan = graph.find(scanned)->definition;
  const std::vector<Tensor> totals = tile_totals(*scan, tile);
  const bool is_reversed = scan->scanned().is_reversed;
  const std::vector<Tensor> prefix =
      heddle::scan(scan->name() + "_prefix", totals, -1, scan->reducer()->of_states(),
                   is_reversed ? ScanOptions().reversed() : ScanOptions());
  const auto is_its_total = [&](const stages::Stage& stage) {
    const auto* reduction = stage.definition->as<graph::Reduction>();
    return reduction != nullptr && reduction->total_of == graph::id_of(scanned);
  };
  const size_t position = std::find_if(graph.stages.begin(), graph.stages.end(),
                                       [&](const stages::Stage& stage) {
                                         return stage.tensor == scanned || is_its_total(stage);
                                       }) -
                          graph.stages.begin();
  graph.insert_all(prefix, position);
  graph.find(reader)->scan_prefixes.emplace(graph::id_of(scanned), prefix);
  map_tile_totals(s, graph, totals[0], !scan->reducer()->is_commutative());
  schedules::map_scan_of_tiles(s, prefix[0]);

  for (stages::Stage& total : graph.stages) {
    if (!is_its_total(total) || total.is_scheduled) continue;
    const auto last = [&](Index i) {
      i.push_back(is_reversed ? 0 : prefix[0].size(-1) - 1);
      Reducer::State state = graph::identity_state(*scan);
      for (size_t k = 0; k < state.size(); ++k) state[k] = prefix[k].read_or(i, state[k]);
      return total.definition->reducer()->results(state)[0];
    };
    total.redefine(
        compute(total.tensor.name(), total.tensor.shape(), last).node().shared_from_this());
    const auto is_prefetched_by = [&](const stages::Stage& stage) {
      return std::any_of(stage.prefetches.begin(), stage.prefetches.end(),
                         [&](const stages::Prefetch& each) { return each.tensor == total.tensor; });
    };
    const auto is_read_whole_by = [&](const stages::Stage& stage) {
      return stage.is_hand_written() && stage.reads(total.tensor);
    };
    if (!graph.is_output(total.tensor) &&
        std::none_of(graph.stages.begin(), graph.stages.end(), is_prefetched_by) &&
        std::none_of(graph.stages.begin(), graph.stages.end(), is_read_whole_by))
      total.level = stages::Level::inlined;
  }
}

}  // namespace

void split_scans(Schedule& schedule) {
  stages::StageGraph& graph = ScheduleAccess::state(schedule).graph;
  std::vector<std::tuple<Tensor, Tensor, Expr>> spread;
  for (const stages::Stage& stage : graph.stages) {
    if (stage.level == stages::Level::inlined) continue;
    for (const stages::ScanUse& use : stages::scans_in(graph, stage)) {
      const stages::ScanLoops loops =
          stages::scan_loops(graph, stage, *use.scan->definition, use.index);
      if (loops.block) spread.emplace_back(stage.tensor, use.scan->tensor, loops.tile);
    }
  }
  for (const auto& [reader, scanned, tile] : spread)
    split_scan(schedule, graph, reader, scanned, tile);
}

}  // namespace heddle
