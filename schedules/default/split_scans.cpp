// A scan whose terms are spread over blocks takes three stages: the total of each block's tile, a
// scan of those totals, and the scan itself, in which each block starts from the tiles before it.
// Unlike blocks that look back at whichever have ended, this adds in one fixed order. Along rows,
// the three run as one launch; see dsl/lower/launches/scan_in_one_pass.cpp.
#include <heddle/scan.h>

#include "dsl/ir/host_values.h"
#include "dsl/ir/ir.h"
#include "dsl/stages/precedence.h"
#include "dsl/stages/rfactor.h"
#include "dsl/stages/scans.h"
#include "schedules/default/access_pattern.h"
#include "schedules/default/mappings.h"
#include "schedules/schedule_state.h"

namespace heddle {
namespace {

Expr term_count(const graph::Node& scan) {
  const auto sizes = scan.shape().begin();
  return element_count({sizes + scan.scanned().first, sizes + scan.scanned().end});
}

// The scan's other axes, then its tiles.
Shape shape_of_tiles(const graph::Node& scan, const Expr& tile) {
  Shape shape = scan.shape();
  shape.erase(shape.begin() + scan.scanned().first, shape.begin() + scan.scanned().end);
  shape.push_back(ir::ceil_div(term_count(scan), tile));
  return shape;
}

Shape in_32_bits(Shape shape) {
  for (Expr& size : shape) size = ir::folded(Halide::cast(i32, size));
  return shape;
}

// For each value of the state. `is_flat`: the tiles of all the scans lie along one axis.
std::vector<Tensor> tile_totals(const graph::Node& scan, const Expr& tile, bool is_flat) {
  const int first = scan.scanned().first;
  const Shape scanned(scan.shape().begin() + first, scan.shape().begin() + scan.scanned().end);
  const Expr count = term_count(scan);
  const Shape tiles = shape_of_tiles(scan, tile);
  const Shape shape = is_flat ? Shape{ir::product(tiles)} : tiles;
  // Otherwise the tiles lie outermost, so that the other axes keep their neighbours.
  Layout layout{static_cast<int>(shape.size()) - 1};
  for (int axis = 0; axis < layout[0]; ++axis) layout.push_back(axis);

  const auto term = [&](Index i) {
    if (is_flat) {
      const Expr within = i.back();
      i = unravel(i[0], in_32_bits(tiles));
      i.push_back(within);
    }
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

// The threads of a block of `reader`, if its blocks take the tiles of the scans in row-major order
// and so can run in one launch with the stages before them.
std::optional<int> threads_of_one_pass(Schedule& s, const stages::StageGraph& graph,
                                       const stages::Stage& reader, const stages::ScanUse& use) {
  const graph::Node& scan = *use.scan->definition;
  const stages::ScanLoops loops = stages::scan_loops(graph, reader, scan, use.index);
  const std::vector<int> axes = stages::scanned_axes_in(reader, scan, use.index).value();
  const Shape tiles = shape_of_tiles(scan, loops.tile);
  if (reader.has_small_scan &&
      known_value(ir::product(tiles)).value_or(0) <= stages::ScanInOnePass::kFewTiles)
    return std::nullopt;
  const bool is_one = known_value(ir::product({tiles.begin(), tiles.end() - 1})) == 1;
  const graph::Node& node = *reader.definition;
  const bool has_rows_in_order =
      reader.is_mapped_by_default && !is_batch_invariant(s) && axes.back() + 1 == scan.rank() &&
      reader.loops[*loops.block].binding == stages::Binding::block_x &&
      graph::same_expr(ir::bundle_of(use.index), ir::bundle_of(node.coordinates())) &&
      (node.is<graph::Placement>() || std::is_sorted(node.layout().begin(), node.layout().end()));
  int64_t threads = 1;
  for (const int loop : reader.nest) {
    const auto& [name, extent, reduces, binding] = reader.loops[loop];
    const bool is_own = std::count(loops.threads.begin(), loops.threads.end(), loop) > 0;
    if (is_own) threads *= known_value(extent).value();
    const bool is_outside = stages::is_block(binding) ? is_one && loop != loops.block
                                                      : stages::is_shared_out(binding) && !is_own;
    if (is_outside && known_value(extent) != 1) return std::nullopt;
  }
  const bool fits = (is_one || has_rows_in_order) && scan.reducer()->is_commutative() &&
                    known_value(loops.tile) && stages::scans_in(graph, reader).size() == 1 &&
                    threads >= 32 && ir::is_power_of_two(threads);
  return fits ? std::optional<int>(threads) : std::nullopt;
}

// The inclusive scan of flat totals, and views of it with an axis for the tiles of each scan.
std::pair<Tensor, std::vector<Tensor>> flat_prefix(const graph::Node& scan, const Expr& tile,
                                                   const std::vector<Tensor>& totals,
                                                   ScanOptions options) {
  const Shape tiles = in_32_bits(shape_of_tiles(scan, tile));
  if (known_value(ir::product({tiles.begin(), tiles.end() - 1})) != 1) {
    options = options.restarting_at(compute(scan.name() + "_firsts", totals[0].shape(),
                                            [&](const Expr& t) { return t % tiles.back() == 0; }));
  }
  const std::vector<Tensor> flat =
      heddle::scan(scan.name() + "_prefix", totals, 0, scan.reducer()->of_states(), options);
  std::vector<Tensor> views;
  for (const Tensor& part : flat) {
    views.push_back(compute(scan.name() + "_before", tiles, [&](const Index& i) {
      return part(Halide::cast(i32, row_major_position(i, tiles)));
    }));
  }
  return {flat[0], views};
}

// So that the launch of `reader` can take the prefix along.
void put_before_other_readers(stages::StageGraph& graph, const Tensor& reader,
                              const Tensor& prefix) {
  stages::Precedence order(graph);
  for (const stages::Stage* other : graph.readers_of(prefix)) {
    if (&graph.root_of(*other) != graph.find(reader))
      order.put_before(*graph.find(reader), graph.root_of(*other));
  }
  graph.reorder(order.sorted());
}

struct Spread {
  Tensor reader, scanned;
  Expr tile;
  std::optional<int> one_pass_threads;
};

void split_scan(Schedule& s, stages::StageGraph& graph, const Spread& spread) {
  const Tensor &reader = spread.reader, &scanned = spread.scanned;
  const std::shared_ptr<const graph::Node> scan = graph.find(scanned)->definition;
  const std::vector<Tensor> totals =
      tile_totals(*scan, spread.tile, spread.one_pass_threads.has_value());
  const bool is_reversed = scan->scanned().is_reversed;
  const ScanOptions options = is_reversed ? ScanOptions().reversed() : ScanOptions();
  std::optional<Tensor> flat;
  std::vector<Tensor> prefix;
  if (spread.one_pass_threads) {
    std::tie(flat, prefix) = flat_prefix(*scan, spread.tile, totals, options);
  } else {
    prefix =
        heddle::scan(scan->name() + "_prefix", totals, -1, scan->reducer()->of_states(), options);
  }
  const auto is_its_total = [&](const stages::Stage& stage) {
    const auto* reduction = stage.definition->as<graph::Reduction>();
    // The kernel that stores the terms may need their total first. That then has its own pass.
    const auto is_ready = [&](const Tensor& read) {
      return graph.find(read) == nullptr ||
             graph.position_of(read) < graph.position_of(stage.tensor);
    };
    return reduction != nullptr && reduction->total_of == graph::id_of(scanned) &&
           std::all_of(scan->reads.begin(), scan->reads.end(), is_ready);
  };
  const size_t position = std::find_if(graph.stages.begin(), graph.stages.end(),
                                       [&](const stages::Stage& stage) {
                                         return stage.tensor == scanned || is_its_total(stage);
                                       }) -
                          graph.stages.begin();
  graph.insert_all(prefix, position);
  graph.find(reader)->scan_prefixes.emplace(graph::id_of(scanned), prefix);
  if (flat) {
    const int lanes = schedules::AccessPattern(graph, *graph.find(totals[0])).lanes_along(1);
    const int threads = *spread.one_pass_threads;
    const auto [tiles_of_a_block, lead] =
        schedules::map_one_pass(s, totals[0], *flat, lanes, threads);
    graph.find(reader)->scan_in_one_pass = {totals[0], *flat, threads, tiles_of_a_block, lead};
    for (const Tensor& part : {totals[0], *flat})
      graph.find(part)->reason =
          "ahead of " + graph.find(reader)->name + ", and in its launch if it can";
  } else {
    map_tile_totals(s, graph, totals[0], !scan->reducer()->is_commutative());
    schedules::map_scan_of_tiles(s, prefix[0]);
  }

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
  if (flat) put_before_other_readers(graph, reader, *flat);
}

}  // namespace

void split_scans(Schedule& schedule) {
  stages::StageGraph& graph = ScheduleAccess::state(schedule).graph;
  std::vector<Spread> spread;
  for (const stages::Stage& stage : graph.stages) {
    if (stage.level == stages::Level::inlined) continue;
    for (const stages::ScanUse& use : stages::scans_in(graph, stage)) {
      const stages::ScanLoops loops =
          stages::scan_loops(graph, stage, *use.scan->definition, use.index);
      if (!loops.block) continue;
      spread.push_back({stage.tensor, use.scan->tensor, loops.tile,
                        threads_of_one_pass(schedule, graph, stage, use)});
    }
  }
  for (const Spread& each : spread) split_scan(schedule, graph, each);
}

}  // namespace heddle
