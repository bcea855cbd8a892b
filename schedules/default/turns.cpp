#include "schedules/default/turns.h"

#include <algorithm>

#include "dsl/ir/folds.h"
#include "dsl/ir/host_values.h"
#include "dsl/ir/promises.h"
#include "runtime/text.h"
#include "schedules/default/mappings.h"
#include "schedules/schedule_state.h"

namespace heddle::schedules {
namespace {

using stages::Level;

constexpr int kShortestSide = 16;

bool is_long(const Expr& size) {
  return known_value(size).value_or(kShortestSide) >= kShortestSide;
}

bool has_folds(const stages::Stage& stage) {
  return ir::calls(stage.definition->body, ir::Intrinsic::fold);
}

}  // namespace

Turns::Turns(Schedule& schedule)
    : StageReads(ScheduleAccess::state(schedule).graph),
      s_(schedule),
      graph_(ScheduleAccess::state(schedule).graph) {}

void Turns::copy_strided_rows() {
  struct Copy {
    int row_axis;
    std::vector<Tensor> readers;
  };
  std::vector<std::pair<Tensor, Copy>> copies;
  for (const stages::Stage& each : graph_.stages) {
    const graph::Node& node = *each.definition;
    if (!node.body.defined() || !has_folds(each) || node.domain.size() < 2 ||
        !is_long(node.domain.back()))
      continue;
    const AccessPattern reads = pattern(each.tensor);
    // The longest list that it reads says how many rows it gathers.
    int64_t gathered = 0;
    for (const Access& read : reads.accesses()) {
      if (read.tensor.rank() == 1)
        gathered = std::max(
            gathered, with_large_sizes(ir::product({read.tensor.size(0), node.domain.back()})));
    }
    for (const graph::Read& read : graph::reads_in(node.body)) {
      const auto is_row = [&](const Expr& at) { return graph::same_expr(at, node.axes.back()); };
      const auto axis = static_cast<int>(
          std::find_if(read.index.begin(), read.index.end(), is_row) - read.index.begin());
      const Expr place = ir::bundle_of(read.index);
      if (axis == read.tensor.rank() || axis == innermost_axis(read.tensor) ||
          !ir::is_inside_fold(place) || graph::reads_in(place).empty() ||
          with_large_sizes(ir::product(read.tensor.shape())) > gathered)
        continue;
      auto known = std::find_if(copies.begin(), copies.end(),
                                [&](const auto& c) { return c.first == read.tensor; });
      if (known == copies.end()) known = copies.insert(known, {read.tensor, {axis, {}}});
      if (known->second.row_axis == axis) known->second.readers.push_back(each.tensor);
    }
  }
  for (const auto& [source, copy] : copies) {
    Layout layout = source.layout();
    std::stable_partition(layout.begin(), layout.end(),
                          [&, row = copy.row_axis](int axis) { return axis != row; });
    s_[s_.cache_read(source, Memory::automatic, copy.readers, layout)].compute_root();
  }
}

// A read at a permutation of the axes of `y`.
std::optional<Turns::Turn> Turns::turn_of_read(const Tensor& y, const Access& read,
                                               int tile_across) const {
  const graph::Node& node = *stage(y).definition;
  const AccessPattern reads = pattern(y);
  Turn turn{read.tensor, reads.axis_of(read.index[tile_across]), stage(y).nest.back(), tile_across,
            -1};
  std::set<int> axes;
  for (int axis = 0; axis < read.tensor.rank(); ++axis) {
    axes.insert(reads.axis_of(read.index[axis]));
    if (reads.axis_of(read.index[axis]) == turn.along) turn.tile_along = axis;
  }
  if (axes.count(-1) > 0 || axes.size() != read.index.size() || turn.tile_along < 0 ||
      turn.across == turn.along || !is_long(node.domain[turn.across]) ||
      !is_long(node.domain[turn.along]))
    return std::nullopt;
  return turn;
}

// A fold is cheapest for a vector of one row, whichever way its results are stored.
std::optional<Turns::Turn> Turns::turn_of_folds(const Tensor& y) {
  for (const graph::Read& read : graph::reads_in(stage(y).definition->body)) {
    const stages::Stage* source = graph_.find(read.tensor);
    if (source == nullptr || source->level != Level::inlined ||
        !source->definition->is<graph::Map>() || read.tensor.rank() < 2 || !has_folds(*source))
      continue;
    const int row = read.tensor.rank() - 1;
    const auto varies = [&](const ir::Fold& fold) {
      return graph::depends_on(fold.count, source->definition->axes[row]);
    };
    const std::vector<ir::Fold> folds = ir::folds_in(source->definition->body);
    const AccessPattern reads = pattern(source->tensor);
    const auto is_dense = [&](const Access& a) {
      return reads.is_contiguous_along(a, row) || !reads.moves_with(a, row);
    };
    const std::optional<Turn> turn = turn_of_read(y, read, row);
    if (!turn || std::any_of(folds.begin(), folds.end(), varies) ||
        !std::all_of(reads.accesses().begin(), reads.accesses().end(), is_dense))
      continue;
    s_[read.tensor].compute_root();
    if (only_reader(read.tensor) == &stage(y)) return turn;
    s_[read.tensor].compute_inline();
  }
  return std::nullopt;
}

// The axis of a map along which all that it streams lies, if that is not its own innermost.
std::optional<int> Turns::axis_of_streams(const Tensor& y) const {
  const AccessPattern reads = pattern(y);
  const std::vector<Tensor> streams = reads.streams();
  const int along = y.layout().back();
  for (int across = 0; across < y.rank() && !streams.empty() && !reads.follows_data(); ++across) {
    const auto lies_across = [&](const Access& read) {
      return std::count(streams.begin(), streams.end(), read.tensor) == 0 ||
             (reads.is_contiguous_along(read, across) && !reads.is_contiguous_along(read, along));
    };
    if (is_long(y.size(across)) && is_long(y.size(along)) &&
        std::all_of(reads.accesses().begin(), reads.accesses().end(), lies_across))
      return across;
  }
  return std::nullopt;
}

std::optional<std::string> Turns::map_in_tiles(const Tensor& y, bool may_fuse) {
  const graph::Node& node = *stage(y).definition;
  if (node.domain.size() < 2 || node.adds_atomically()) return std::nullopt;
  if (ir::calls(stages::written_out(graph_, node.body), ir::Intrinsic::fold)) {
    const std::optional<Turn> turn =
        may_fuse && graph_.guests_of(stage(y)).empty() ? turn_of_folds(y) : std::nullopt;
    if (!turn) return std::nullopt;
    map_tiles(y, *turn, 16 / pattern(turn->tile).most_lanes_along(turn->tile_across));
    return cat("tiles through shared memory, as ", turn->tile.name(),
               " sums whole rows, which are stored apart");
  }
  if (!node.is<graph::Map>()) return std::nullopt;
  const AccessPattern reads = pattern(y);
  for (const Access& read : reads.accesses()) {
    if (read.tensor.rank() < 2 || only_reader(read.tensor) != &stage(y)) continue;
    std::optional<Turn> turn = turn_of_read(y, read, read.tensor.layout().back());
    if (!turn) continue;
    turn->tile = s_.cache_read(read.tensor, Memory::shared);
    map_tiles(y, *turn, read.tensor.type().bytes());
    return cat("tiles through shared memory, as ", read.tensor.name(), " lies along another axis");
  }
  const std::optional<int> across =
      may_fuse && node.outputs.size() == 1 && graph_.guests_of(stage(y)).empty()
          ? axis_of_streams(y)
          : std::nullopt;
  if (!across) return std::nullopt;
  const int along = y.layout().back(), bytes = 16 / reads.lanes_of_streams(*across);
  map_tiles(y, {s_.cache_write(y, Memory::shared), *across, along, *across, along}, bytes);
  return cat("tiles through shared memory, as what it reads lies along axis ", *across);
}

// `bytes` is the width of the elements that the tile's stage loads.
void Turns::map_tiles(const Tensor& y, const Turn& turn, int bytes) {
  const auto& [tile, across, along, tile_across, tile_along] = turn;
  const int side = s_.knob("tile", {64, 32, 128});
  const int threads =
      std::min(s_.knob("threads", has_folds(stage(tile)) ? std::vector{128, 256, 512}
                                                         : std::vector{256, 128, 512}),
               side * side / 16);
  // A fold works out each term's place once for all its lanes, so it takes two vectors.
  const int most_lanes = (has_folds(stage(tile)) ? 32 : 16) / std::max(y.type().bytes(), bytes);
  Stage root = s_[y];
  const int stored = lanes_dividing(known_value(root.extent(root.axis(along))), most_lanes);
  const std::vector<Tensor> streams = pattern(tile).streams();
  const Expr length =
      streams.empty() ? tile.size(tile_across) : streams[0].size(innermost_axis(streams[0]));
  const int loaded = lanes_dividing(known_value(length), most_lanes);
  // The block is as wide as the side with the shorter vectors, and as high as the other.
  const int most_rows = 1024 * std::min(stored, loaded) / side;
  const auto spread = [&](Stage part, const Loop& rows, const Loop& columns, int lanes) {
    const auto [column, vector] = part.split(columns, lanes);
    const auto [step, row] = part.split(rows, std::clamp(threads * lanes / side, 1, most_rows));
    part.bind(row, thread_y).bind(column, thread_x).vectorize(vector);
    if (!has_folds(stage(turn.tile))) part.unroll(step);
  };

  std::vector<Loop> order = root.loops();
  const auto is_tiled = [&](const Loop& loop) {
    return loop.id == root.axis(turn.across).id || loop.id == root.axis(turn.along).id;
  };
  order.erase(std::remove_if(order.begin(), order.end(), is_tiled), order.end());
  const Tiles tiles = root.tile(root.axis(across), root.axis(along), side, side);
  order.insert(order.end(), {tiles.outer_rows, tiles.outer_columns, tiles.rows, tiles.columns});
  root.reorder(order);
  if (order.size() > 4) root.bind(root.fuse({order.begin(), order.end() - 4}), block_z);
  root.bind(tiles.outer_rows, block_y).bind(tiles.outer_columns, block_x);
  spread(root, tiles.rows, tiles.columns, stored);

  // One word of padding a row spreads a column over the banks.
  Stage staged = s_[tile];
  staged.compute_at(tiles.outer_columns)
      .store_in(Memory::shared)
      .row_pitch(side + std::max(4 / tile.type().bytes(), 1));
  if (has_folds(stage(tile))) root.bytes_in_flight(s_.knob("bytes_in_flight", {64, 32, 128, 256}));
  staged.reorder({staged.axis(tile_along), staged.axis(tile_across)});
  spread(staged, staged.axis(tile_along), staged.axis(tile_across), loaded);
}

}  // namespace heddle::schedules
