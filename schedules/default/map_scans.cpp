#include <algorithm>

#include "dsl/graph/node.h"
#include "schedules/default/mappings.h"

namespace heddle::schedules {
namespace {

// Orders the nest as the other axes and then the scanned ones, and fuses each group.
std::pair<std::optional<Loop>, Loop> rows_and_terms(Stage& stage, const std::vector<int>& scanned) {
  std::vector<Loop> terms;
  for (const int axis : scanned) terms.push_back(stage.axis(axis));
  std::vector<Loop> rows;
  for (const Loop& loop : stage.loops()) {
    if (std::none_of(terms.begin(), terms.end(),
                     [&](const Loop& term) { return term.id == loop.id; }))
      rows.push_back(loop);
  }
  std::vector<Loop> order = rows;
  order.insert(order.end(), terms.begin(), terms.end());
  stage.reorder(order);
  return {rows.empty() ? std::nullopt : std::optional(stage.fuse(rows)), stage.fuse(terms)};
}

}  // namespace

void map_scan_rows(Schedule& s, const Tensor& y, const ScanShape& scan) {
  Stage stage = s[y];
  const auto [rows, terms] = rows_and_terms(stage, scan.axes);
  const std::optional<int64_t> length = known_value(stage.extent(terms));
  // A smaller block spends fewer instructions on the scan, which is what bounds a compaction or an
  // unaligned row, and idles fewer threads on a row that turns out short.
  const bool is_unaligned = rows && lanes_dividing(length, scan.lanes) < scan.lanes / 2;
  const bool gathers_once = scan.gathers && scan.is_small;
  const bool has_small_blocks =
      (scan.compacts || scan.across_blocks || is_unaligned || !length) && !gathers_once;
  // An unaligned row pays as much for the idle part of its last round, so short rounds are better.
  const bool has_short_rounds = is_unaligned && scan.are_many && length > 128 * scan.lanes &&
                                !scan.across_blocks && !scan.gathers && !scan.compacts;
  std::vector choices = has_small_blocks ? std::vector{256, 128, 512} : std::vector{512, 128, 256};
  if (has_short_rounds) choices = {128, 256, 512};
  const int block_threads = scan.longest ? 128 : s.knob("threads", choices);
  const bool has_few_tiles =
      scan.is_small || known_value(element_count(y.node().domain)).value_or(INT64_MAX) < 1 << 22;
  // Along a row, a second vector's gather would have to wait for the first one's store. Across
  // blocks, more terms to a thread spread the cost of its waits.
  std::vector vector_choices{2, 1, 4};
  if (has_short_rounds || gathers_once || (scan.gathers && !scan.across_blocks))
    vector_choices = {1, 2, 4};
  if (scan.across_blocks && !scan.gathers && !scan.compacts && !has_few_tiles)
    vector_choices = {4, 1, 2};
  const int vectors = s.knob("vectors", vector_choices);
  // So does a longer vector, where no store needs the threads' vectors to lie side by side.
  const int lanes =
      scan.lanes *
      ((scan.compacts || scan.gathers) && scan.across_blocks && !has_few_tiles ? 2 : 1);
  const int threads =
      threads_for(scan.longest ? *scan.longest / vectors : length, lanes, block_threads);
  const auto [rest, vector] = stage.split(terms, lanes);
  const auto [steps, thread] = stage.split(rest, threads);
  const auto [rounds, step] =
      stage.split(steps, known_value(stage.extent(steps)) == 1 ? 1 : vectors);
  stage.unroll(step).bind(thread, thread_x).vectorize(vector);
  if (rows) {
    const auto [block, row] = stage.split(*rows, scan.across_blocks ? 1 : block_threads / threads);
    stage.reorder({block, rounds, row}).bind(block, block_y).bind(row, thread_y);
  }
  if (scan.across_blocks) {
    stage.bind(rounds, block_x);
    prefetch_streams(s, rounds, scan.streams, int64_t{vectors} * threads * lanes);
  } else if (s.knob("prefetch_rounds", {1, 0}) > 0) {
    for (const Tensor& stream : scan.streams) stage.prefetch(stream, rounds, 1);
  }
}

void map_scan_walks(Schedule& s, const Tensor& y, const ScanShape& scan) {
  Stage stage = s[y];
  const auto [columns, terms] = rows_and_terms(stage, scan.axes);
  const auto [rest, vector] = stage.split(*columns, scan.lanes);
  const auto [block, column] = stage.split(rest, 128);
  const auto steps =
      static_cast<int>(std::clamp<int64_t>(known_value(stage.extent(terms)).value_or(8), 1, 8));
  const auto [rounds, step] = stage.split(terms, steps);
  stage.reorder({rounds, step, vector});
  stage.bind(block, block_x).bind(column, thread_x).unroll(step).vectorize(vector);
}

namespace {

// A thread's vector runs down one column, where a step costs no shuffle. A warp takes neighbouring
// columns, and the warps of a block hand on their totals.
void map_scan_down_columns(Schedule& s, const Tensor& y, const ScanShape& scan) {
  constexpr int kColumns = 64, kSteps = 32;
  Stage stage = s[y];
  const auto [columns, terms] = rows_and_terms(stage, scan.axes);
  const int width = threads_for(known_value(stage.extent(*columns)), 1, kColumns);
  const auto [block, column] = stage.split(*columns, width);
  const auto [rest, vector] = stage.split(terms, kSteps);
  const auto [rounds, row] =
      stage.split(rest, std::max(s.knob("threads", {256, 128, 512}) / width, 1));
  stage.reorder({rounds, row, column, vector});
  stage.bind(block, block_x).bind(row, thread_y).bind(column, thread_x).vectorize(vector);
}

}  // namespace

void map_scan_columns(Schedule& s, const Tensor& y, const ScanShape& scan) {
  if (!scan.across_blocks) {
    map_scan_down_columns(s, y, scan);
    return;
  }
  constexpr int kBlockThreads = 256;
  constexpr int kRoundsPerTile = 16;
  Stage stage = s[y];
  const auto [columns, terms] = rows_and_terms(stage, scan.axes);
  const int width = threads_for(known_value(stage.extent(*columns)), scan.lanes, 32);
  const auto [rest, vector] = stage.split(*columns, scan.lanes);
  const auto [block, column] = stage.split(rest, width);
  const auto [rounds, row] = stage.split(terms, kBlockThreads / width);
  stage.reorder({rounds, row, column, vector});
  stage.bind(block, block_x).bind(row, thread_y).bind(column, thread_x).vectorize(vector);
  stage.bind(stage.split(rounds, kRoundsPerTile).outer, block_y);
}

void map_tile_rows(Schedule& s, const Tensor& totals, int lanes) {
  constexpr int kWarps = 4;
  constexpr int64_t kEnoughTiles = 1024;
  Stage stage = s[totals];
  // With so few, a kernel takes as long as one tile, so a whole block loads each.
  const bool is_few =
      known_value(element_count(totals.shape())).value_or(kEnoughTiles) < kEnoughTiles;
  const int threads =
      is_few ? threads_for(known_value(stage.extent(stage.reduce_axis())), lanes, 256) : 32;
  const auto [block, row] = stage.split(stage.fuse_all(), is_few ? 1 : kWarps);
  const Loop rounds =
      stage.reduce_across(stage.reduce_axis(), is_few ? thread_x : lane, threads, lanes);
  const int64_t unrolled = std::min<int64_t>(known_value(stage.extent(rounds)).value_or(8), 8);
  stage.bind(block, block_x)
      .bind(row, is_few ? thread_y : warp)
      .unroll(stage.split(rounds, static_cast<int>(unrolled)).inner);
}

std::pair<int, int> map_one_pass(Schedule& s, const Tensor& totals, const Tensor& prefix, int lanes,
                                 int threads) {
  constexpr int kVectorsAtOnce = 8;
  // In terms. A round of the prefix must end sooner than memory can bring the next. The lead must
  // cover that and the totals' own time, and still fit L2.
  constexpr int64_t kRound = 2048 << 10, kLead = 6144 << 10;
  Stage sums = s[totals];
  const int64_t tile = known_value(sums.extent(sums.reduce_axis())).value();
  const int of_a_tile = std::max(threads_for(tile, lanes * kVectorsAtOnce, threads), 32);
  const int tiles = threads / of_a_tile;
  const auto [block, row] = sums.split(sums.axis(0), tiles);
  const Loop rounds = sums.reduce_across(sums.reduce_axis(), thread_x, of_a_tile, lanes);
  const int64_t unrolled =
      std::min<int64_t>(known_value(sums.extent(rounds)).value(), kVectorsAtOnce);
  sums.bind(block, block_x)
      .bind(row, thread_y)
      .unroll(sums.split(rounds, static_cast<int>(unrolled)).inner);

  const int round = std::max(threads_for(kRound / tile, 1, std::min(4 * threads, 512)), 32);
  Stage scan = s[prefix];
  const auto [rest, vector] = scan.split(scan.axis(0), std::max(round / threads, 1));
  scan.bind(scan.split(rest, std::min(round, threads)).inner, thread_x).vectorize(vector);
  // A tile waits for its whole round, and the last block of totals may have only one.
  const int64_t least = (round + tiles - 1) / tiles + 2;
  return {tiles,
          static_cast<int>(std::max(std::min<int64_t>(kLead / tile, 8 * round) / tiles, least))};
}

void map_scan_of_tiles(Schedule& s, const Tensor& prefix) {
  constexpr int kLanes = 16;
  Stage stage = s[prefix];
  const auto [rows, tiles] = rows_and_terms(stage, {prefix.rank() - 1});
  const int threads = threads_for(known_value(stage.extent(tiles)), kLanes, 512);
  const auto [rest, vector] = stage.split(tiles, kLanes);
  const auto [rounds, thread] = stage.split(rest, threads);
  if (rows) stage.bind(*rows, block_x);
  // One block does all this while the GPU waits, so its loads should not wait for each other.
  stage.unroll(stage.split(rounds, known_value(stage.extent(rounds)) == 1 ? 1 : 2).inner);
  stage.bind(thread, thread_x).vectorize(vector);
}

}  // namespace heddle::schedules
