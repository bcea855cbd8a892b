#include <algorithm>

#include "dsl/graph/node.h"
#include "schedules/default/mappings.h"

namespace heddle::schedules {
namespace {

// With few threads, a kernel takes as long as one of them. Each then takes less, and loads further
// ahead.
bool has_few_threads(const Stage& stage, int lanes) {
  constexpr int64_t kEnoughThreads = 100'000;
  Shape extents;
  for (const Loop& loop : stage.loops()) extents.push_back(stage.extent(loop));
  return known_value(element_count(extents)).value_or(INT64_MAX) / lanes < kEnoughThreads;
}

int fold_lanes(Schedule& s, Stage& stage, int lanes, int bytes, bool shares_pieces) {
  const bool is_small = has_few_threads(stage, lanes);
  std::vector choices{32, 64, 128, 256};
  const auto first =
      std::find(choices.begin(), choices.end(), is_small || shares_pieces ? 256 : bytes);
  std::rotate(choices.begin(), first, first + 1);
  stage.bytes_in_flight(s.knob("bytes_in_flight", choices));
  if (lanes == 1) return 1;
  const int vectors = s.knob(
      "fold_vectors", is_small || (shares_pieces && !known_value(stage.extent(stage.loops()[0])))
                          ? std::vector{1, 2, 4}
                          : std::vector{2, 1, 4});
  return lanes_dividing(known_value(stage.extent(stage.loops().back())), lanes * vectors);
}

int fold_threads(Schedule& s, bool wants_large_blocks) {
  return s.knob("fold_threads", wants_large_blocks ? std::vector{256, 32, 64, 128, 512}
                                                   : std::vector{128, 32, 64, 256, 512});
}

// The data may leave most groups empty. Starting a block for each would cost more than they do.
void bind_blocks(Schedule& s, Stage& stage, const Loop& tiles, bool may_be_idle) {
  if (may_be_idle) {
    stage.grid_stride(tiles, s.knob("blocks", {16'384, 4096, 65'536}));
  } else {
    stage.bind(tiles, block_x);
  }
}

}  // namespace

void map_folds(Schedule& s, const Tensor& y, const Folds& folds) {
  // So that a block has many rows, and a long one many threads to help it.
  constexpr int kThreadsOfASlice = 16;
  Stage stage = s[y];
  std::vector<Loop> loops = stage.loops();
  if (loops.empty()) return;
  const int lanes = fold_lanes(s, stage, folds.lanes, folds.bytes_in_flight, folds.shares_pieces);
  std::vector<Loop> inner;
  if (lanes > 1) {
    const auto [column, vector] = stage.split(loops.back(), lanes);
    stage.vectorize(vector);
    loops.back() = column;
    inner.push_back(vector);
  }
  const int slice = folds.shares_pieces ? kThreadsOfASlice : 0;
  const int64_t columns = known_value(stage.extent(loops.back())).value_or(0);
  if (slice > 0 && loops.size() > 1 && columns > slice && columns % slice == 0) {
    const auto [slices, column] = stage.split(loops.back(), slice);
    loops.back() = column;
    loops.insert(loops.begin(), slices);
    inner.insert(inner.begin(), loops.begin(), loops.end());
    stage.reorder(inner);
  }
  // Where each thread has one value to find, small blocks end as fast as the GPU starts them.
  const bool ends_soon = lanes == 1 && !folds.may_be_idle && !has_few_threads(stage, 1);
  const auto [tiles, thread] =
      stage.split(stage.fuse(loops), fold_threads(s, folds.shares_pieces || ends_soon));
  stage.bind(thread, thread_x);
  bind_blocks(s, stage, tiles, folds.may_be_idle);
}

void map_row_update(Schedule& s, const Tensor& y, const RowUpdate& update, SizeClass& sizes) {
  constexpr int kWarp = 32;
  constexpr int kMostRounds = 4;
  Stage stage = s[y];
  const bool shares_pieces = update.sharing.defined() && sizes.when(update.sharing);
  const int lanes = fold_lanes(s, stage, update.lanes, 128, shares_pieces);
  const Expr columns = stage.extent(stage.axis(1));
  const bool is_known = known_value(columns).has_value();
  const std::optional<int64_t> width =
      is_known ? known_value(columns) : sizes.bound_on(columns, 128, shares_pieces ? 128 : 512);
  // Threads past the end of a row would idle, while too few only take more rounds.
  const int most = s.knob("row_threads",
                          width ? std::vector{512, 4, 8, 16, 32, 128} : std::vector{8, 4, 16, 32});
  int threads = width ? threads_for(width, lanes, std::min(most, kWarp)) : most;
  while (threads < most && int64_t{threads} * lanes < width.value_or(0)) threads += kWarp;
  const bool is_short = width && *width <= int64_t{kMostRounds} * threads * lanes;
  const auto spread = [&](Stage part, const Loop& along) {
    const auto [rest, vector] = part.split(along, lanes);
    const auto [round, thread] = part.split(rest, threads);
    part.bind(thread, thread_x).vectorize(vector);
    if (!is_short) return;
    const auto rounds = static_cast<int>((*width - 1) / (threads * lanes) + 1);
    part.unroll(is_known ? round : part.split(round, rounds, Tail::one_tile).inner);
  };

  const int block_threads = fold_threads(s, shares_pieces);
  const auto [tiles, row] =
      stage.split(stage.axis(0), threads > kWarp ? 1 : block_threads / threads);
  stage.bind(row, thread_y);
  bind_blocks(s, stage, tiles, true);
  // It mostly waits for gathers, so more blocks are worth a tight fit. Longer rules would spill.
  const auto has_columns = [](const auto& output) { return output.shape.size() > 1; };
  const auto& outputs = y.node().outputs;
  if (block_threads == 128 && threads <= kWarp && width.value_or(0) <= int64_t{threads} * lanes &&
      std::count_if(outputs.begin(), outputs.end(), has_columns) <= 2)
    stage.launch_bounds(width ? 7 : 6);
  spread(stage, stage.axis(1));
  for (const Tensor& part : update.inlined) s[part].compute_inline();
  // A row that is too long for registers is gathered again by each stage that needs it.
  for (const Tensor& shared : is_short ? update.shared : std::vector<Tensor>())
    spread(s[shared].compute_at(row).store_in(Memory::registers), s[shared].axis(1));
  for (const Tensor& reduction : update.reductions)
    spread(s[reduction].compute_at(row), s[reduction].reduce_axis());
  for (const Tensor& value : update.broadcasts) s[value].compute_at(row).broadcast();
}

void map_atomic_adds(Schedule& s, const Tensor& y, int lanes) {
  constexpr int64_t kMostPrivateBytes = 32 * 1024;
  Stage stage = s[y];
  if (stage.loops().size() > 1)
    lanes = lanes_dividing(known_value(stage.extent(stage.loops().back())), lanes);
  const bool may_reorder = y.type().bits() >= 32 && !stage.loops().empty();
  const bool is_small =
      known_value(element_count(y.shape())).value_or(INT32_MAX) * y.type().bytes() <=
      kMostPrivateBytes;
  if (may_reorder && s.knob("combine_in_warps", {0, 1}) != 0) stage.combine_in_warps();
  if (!may_reorder || !is_small || s.knob("privatize", {1, 0}) == 0) {
    map_flat(s, y, lanes, {});
    return;
  }
  const auto [rest, vector] = stage.split(stage.fuse_all(), lanes);
  const auto [steps, thread] = stage.split(rest, 512);
  const auto [tiles, step] = stage.split(steps, 4);
  stage.unroll(step).bind(thread, thread_x).vectorize(vector).privatize().grid_stride(tiles, 512);
}

}  // namespace heddle::schedules
