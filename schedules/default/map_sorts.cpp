// A row that fits a block is sorted in its registers. Of a longer one, only the first few of each
// tile can be among the first few of all, which shortens it. What is still too long goes through
// radix sorts.
#include "dsl/ir/intrinsics.h"
#include "dsl/stages/row_sorts.h"
#include "schedules/schedule_state.h"

namespace heddle {
namespace {

constexpr int kMostLanes = 8;
constexpr int kShortTile = ir::kWarpSize * kMostLanes, kLongTile = 2048;

void map_rows_of(Schedule& s, const Tensor& y, int axis, int length,
                 const std::vector<Tensor>& reductions) {
  const int capacity = ir::next_power_of_two(length);
  const int lanes = std::min(capacity, kMostLanes), threads = capacity / lanes;
  Stage stage = s[y];
  const Loop along = stage.axis(axis);
  std::vector<Loop> rows = stage.loops();
  rows.erase(std::find_if(rows.begin(), rows.end(),
                          [&](const Loop& loop) { return loop.id == along.id; }));
  std::vector<Loop> order = rows;
  order.push_back(along);
  const auto [rest, vector] = stage.reorder(order).split(along, lanes);
  stage.bind(stage.split(rest, threads).inner, thread_x).vectorize(vector);
  if (rows.empty()) return;
  const int block_threads = s.knob("threads", {128, 256, 512});
  const auto [block, row] = stage.split(stage.fuse(rows), std::max(block_threads / threads, 1));
  stage.bind(block, block_x).bind(row, thread_y);
  for (const Tensor& reduction : reductions) {
    Stage inside = s[reduction].compute_at(row);
    const std::vector<Loop> all = inside.loops();
    const Loop terms = inside.fuse({all.begin() + reduction.rank(), all.end()});
    const Loop rounds = inside.reduce_across(terms, thread_x, threads, lanes);
    if (known_value(inside.extent(rounds)) == 1) inside.unroll(rounds);
  }
}

// One that is several times as long as what is kept of it.
std::optional<int> tile_for(const graph::Node& sort) {
  const auto kept = known_value(sort.shape()[sort.as<graph::RowSort>()->axis]);
  if (!kept || *kept == 0 || *kept > kLongTile / 4 || sort.rank() == HEDDLE_MAX_RANK)
    return std::nullopt;
  return std::clamp(ir::next_power_of_two(32 * *kept), kShortTile, kLongTile);
}

}  // namespace

bool map_or_replace_sort(Schedule& schedule, const Tensor& sorted, std::vector<Tensor> reductions,
                         bool may_specialize) {
  stages::StageGraph& graph = ScheduleAccess::state(schedule).graph;
  for (bool is_first = true;; is_first = false) {
    const std::shared_ptr<const graph::Node> node = graph.find(sorted)->definition;
    const int axis = node->as<graph::RowSort>()->axis;
    const int longest = stages::longest_row_in_a_block(*node);
    const std::optional<int64_t> length = known_value(node->domain[axis]);
    if (length && *length <= longest) {
      map_rows_of(schedule, sorted, axis, static_cast<int>(*length), reductions);
      return true;
    }
    for (const int most : {kShortTile, kLongTile, longest}) {
      if (!length && may_specialize && (is_first || most == longest))
        map_rows_of(schedule.specialize(node->domain[axis] <= most), sorted, axis, most,
                    reductions);
    }
    const std::optional<int> tile = tile_for(*node);
    if (!tile || (!length && !is_first)) break;
    stages::sort_tiles_first(graph, sorted, *tile);
    reductions.clear();
  }
  stages::sort_by_radix(graph, sorted);
  return false;
}

}  // namespace heddle
