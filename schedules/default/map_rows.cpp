// A row is spread over so many threads that each holds a few vectors of it. Their loads are then
// all in flight at once, and every later pass over the row finds it in registers.
#include <algorithm>

#include "dsl/ir/host_values.h"
#include "dsl/ir/intrinsics.h"
#include "runtime/text.h"
#include "schedules/default/mappings.h"

namespace heddle::schedules {
namespace {

// In vectors that a thread holds.
constexpr int kRounds = 4, kMostRounds = 8;
constexpr int kMostThreads = 512, kMostThreadsWithoutClusters = 1024, kMostClusterBlocks = 8;
constexpr int kVectorsInABlock = kMostThreads * kRounds;
constexpr int kVectorsInTheShortestClass = 4;
constexpr int kFewRows = 512, kWideState = 4;
static_assert(kMostRowVectors == kMostClusterBlocks * kMostThreads * kMostRounds);

struct Spread {
  int lanes = 1, threads = 1, blocks = 1;
  int rounds = kRounds;
  bool is_held = false;  // else a loop takes that many rounds at a time
  /// Rows start unaligned. The elements around their aligned vectors are then taken one by one, or
  /// else each load takes one element from every thread's vector.
  bool has_edges = false, is_interleaved = false;

  int64_t elements() const { return int64_t{lanes} * threads * blocks * rounds; }
};

int64_t ceil_div(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

// Whole warps, or a power of two of lanes.
int threads_for_all(int64_t count) {
  if (count <= ir::kWarpSize) return ir::next_power_of_two(count);
  return static_cast<int>(ceil_div(count, ir::kWarpSize)) * ir::kWarpSize;
}

void hold(Spread& spread, int64_t vectors, int rounds, int most_threads, int fewest = 4) {
  const int64_t in_block = ceil_div(std::max<int64_t>(vectors, 1), spread.blocks);
  // A warp needs no barrier, which is worth more rounds. A thread's vectors are in lines of their
  // own.
  if (in_block <= ir::kWarpSize * kRounds && in_block > ir::kWarpSize * rounds) rounds = kRounds;
  // Each load should take whole sectors, and each store two.
  const int64_t least = std::min<int64_t>(in_block, in_block > 8 ? 4 : fewest);
  spread.threads =
      std::min(threads_for_all(std::max(ceil_div(in_block, rounds), least)), most_threads);
  spread.rounds = static_cast<int>(ceil_div(in_block, spread.threads));
  spread.is_held = true;
}

Spread spread_for(Schedule& s, const Rows& rows, const Expr& count, int block_threads,
                  bool stores_rows, SizeClass& sizes) {
  Spread spread{std::max(rows.lanes * s.knob("vector_bytes", {16, 8, 4}) / 16, 1)};
  Expr longest = ir::wide(0), is_aligned = ir::const_true();
  for (const Expr& length : rows.lengths) {
    longest = rows.lengths.size() == 1 ? length : ir::folded(Halide::max(longest, length));
    // Narrower vectors that are aligned beat wide ones that are not, down to a point.
    if (const int lanes = lanes_dividing(known_value(length), spread.lanes);
        lanes * 2 >= rows.lanes)
      spread.lanes = lanes;
  }
  for (const Expr& length : rows.lengths)
    is_aligned = ir::both(is_aligned, length % spread.lanes == 0);
  // Where memory is the limit, aligned rows lose nothing to the code for edges, and share it.
  const bool shares_edges = rows.may_align && stores_rows && !rows.reads_small_rows &&
                            spread.lanes > 1 && !sizes.is_settled(is_aligned);
  const Expr is_short = longest > 0 && longest <= 2 * kVectorsInTheShortestClass * spread.lanes;
  // Otherwise, rows that no class takes are more often aligned than not.
  const bool is_odd = shares_edges
                          ? !sizes.when(is_aligned && is_short)
                          : spread.lanes > 1 && (rows.asks_alignment || known_value(longest)) &&
                                sizes.when(!is_aligned);
  const int64_t lanes = spread.lanes;
  // Fewer rounds end a small call sooner. More spread the cost of combining over more elements.
  const bool is_known = known_value(longest) && !is_odd;
  const bool takes_most =
      !stores_rows || (rows.is_heavy && is_known && sizes.when(count > kFewRows));
  const bool takes_few =
      rows.streams.size() > 1 && (stores_rows || rows.values_in_state < kWideState);
  int rounds = s.knob("vectors", takes_few    ? std::vector{2, 1, 4, 8}
                                 : takes_most ? std::vector{8, 1, 2, 4}
                                 : is_known   ? std::vector{2, 1, 4, 8}
                                              : std::vector{4, 1, 2, 8});
  spread.has_edges = is_odd && rows.may_align;
  spread.is_interleaved = is_odd && !rows.may_align;
  // Only whole vectors take room, but there must be a round or a thread for each other element.
  if (spread.has_edges)
    longest =
        ir::folded(Halide::max(longest - (spread.lanes - 1), 2 * spread.lanes * spread.lanes));
  const int64_t least = kVectorsInTheShortestClass * lanes * (is_odd ? 4 : 1);
  const auto bound_from = [&](int64_t shortest, int64_t most) {
    return rows.are_very_long ? std::nullopt : sizes.bound_on(longest, shortest, most);
  };
  if (const auto bound = shares_edges && !is_odd ? bound_from(least, least).value_or(2 * least)
                                                 : bound_from(least, kVectorsInABlock * lanes)) {
    hold(spread, ceil_div(*bound, lanes), rounds, kMostThreads, stores_rows ? 4 : 2);
  } else if (sizes.has_clusters()) {
    const auto most = bound_from(2 * kVectorsInABlock * lanes, kMostRowVectors * lanes);
    const int64_t vectors = most ? ceil_div(*most, lanes) : kMostRowVectors;
    // A thread's time goes to meeting the others, so it takes more. It takes twice that if it then
    // has one other block to meet, or none, or if it meets them with a state of several values.
    rounds = rows.streams.size() > 1 ? kRounds : kMostRounds;
    const bool meets_slowly = rows.values_in_state > 2 && rows.reductions.empty();
    if (meets_slowly || vectors <= int64_t{4} * block_threads * rounds) rounds *= 2;
    const bool takes_a_block = stores_rows && vectors <= int64_t{kMostThreads} * rounds;
    spread.blocks =
        takes_a_block
            ? 1
            : std::min(ir::next_power_of_two(ceil_div(vectors, int64_t{block_threads} * rounds)),
                       kMostClusterBlocks);
    spread.threads = kMostThreads;
    if (most) hold(spread, vectors, rounds, kMostThreads);
  } else if (const auto length = known_value(longest);
             length && *length <= 2 * kVectorsInABlock * lanes) {
    hold(spread, ceil_div(*length, lanes), rounds, kMostThreadsWithoutClusters);
  } else {
    spread.threads = length ? kMostThreadsWithoutClusters : block_threads;
  }
  return spread;
}

std::vector<Loop> loops_from(const Stage& stage, int first) {
  const std::vector<Loop> all = stage.loops();
  return {all.begin() + first, all.end()};
}

void spread_row(Stage stage, const Loop& row, const Spread& spread) {
  const Split first = stage.split(row, spread.is_interleaved ? spread.threads : spread.lanes,
                                  spread.has_edges ? Tail::align : Tail::guard);
  const Split second =
      stage.split(first.outer, spread.is_interleaved ? spread.lanes : spread.threads);
  const Loop& thread = spread.is_interleaved ? first.inner : second.inner;
  const Loop& vector = spread.is_interleaved ? second.inner : first.inner;
  stage.reorder({thread, vector}).bind(thread, thread_x);
  if (spread.lanes > 1) stage.vectorize(vector);
  Loop rounds = second.outer;
  if (spread.blocks > 1) {
    const Split third = stage.split(rounds, spread.blocks);
    stage.bind(third.inner, cluster_block);
    rounds = third.outer;
  }
  const std::optional<int64_t> count = known_value(stage.extent(rounds));
  if (!count || *count > spread.rounds)
    rounds =
        stage.split(rounds, spread.rounds, spread.is_held ? Tail::one_tile : Tail::guard).inner;
  stage.unroll(rounds);
}

std::string text_of(const Spread& spread) {
  const std::string threads = cat(spread.threads, spread.threads == 1 ? " thread" : " threads");
  return cat(
      spread.blocks > 1 ? cat("a cluster of ", spread.blocks, " blocks of ", threads) : threads,
      " to a row, ",
      spread.is_held ? "which is read once and stays in registers"
                     : "which is read again by each pass, as it may not fit in registers",
      spread.is_interleaved ? "; rows start unaligned, so elements are loaded one by one"
      : spread.has_edges
          ? "; rows start unaligned, so the elements around their aligned vectors go one by one"
          : "");
}

}  // namespace

std::string map_rows(Schedule& s, const Tensor& y, const Rows& rows, SizeClass& sizes) {
  const int block_threads = s.knob("threads", {256, 32, 64, 128, 512, 1024});
  const Expr count = ir::product({y.shape().begin(), y.shape().begin() + rows.row_axes});
  const Spread spread = spread_for(s, rows, count, block_threads, y.rank() > rows.row_axes, sizes);
  Stage stage = s[y];
  const std::vector<Loop> all = stage.loops();
  // A block that only loads holds its place until its last warp has all its rows.
  const bool is_halved = y.rank() == rows.row_axes && spread.threads <= ir::kWarpSize;
  const int rows_per_block =
      spread.blocks > 1 ? 1 : std::max(block_threads / (is_halved ? 2 : 1) / spread.threads, 1);
  const auto [block, row] =
      stage.split(stage.fuse({all.begin(), all.begin() + rows.row_axes}), rows_per_block);
  stage.bind(block, block_x).bind(row, thread_y);
  const bool prefetches = spread.is_held && rows.stores_as_much;
  prefetch_streams(s, block, prefetches ? rows.streams : Streams(),
                   spread.elements() * rows_per_block);
  for (const Tensor& reduction : rows.reductions) {
    Stage inside = s[reduction].compute_at(row);
    spread_row(inside, inside.fuse(loops_from(inside, reduction.rank())), spread);
  }
  if (static_cast<int>(all.size()) > rows.row_axes)
    spread_row(stage, stage.fuse(loops_from(stage, 2)), spread);
  return text_of(spread);
}

std::optional<int64_t> longest_with_column_sums(const Expr& length, SizeClass& widths) {
  constexpr int kShortest = 256, kShortestClass = 1024, kLongest = 16'384;
  if (const auto known = known_value(length))
    return *known >= kShortest && *known <= kLongest ? known : std::nullopt;
  for (int bound = kShortestClass; bound <= kLongest; bound *= 2) {
    if (widths.when(length >= kShortest && length <= bound && length % 8 == 0)) return bound;
  }
  return std::nullopt;
}

void map_rows_with_column_sums(Schedule& s, const Tensor& y, const Rows& rows, SizeClass& widths) {
  // Each multiprocessor has blocks for so many columns. More would only add partial sums.
  constexpr int kMultiprocessors = 132, kColumns = 8192;
  const int64_t length = longest_with_column_sums(y.size(0), widths).value();
  Spread spread{lanes_dividing(length, rows.lanes)};
  const int64_t vectors = length / spread.lanes;
  const auto rounds = vectors > ir::kWarpSize ? std::vector{2, 1, 4, 8} : std::vector{1, 2, 4, 8};
  hold(spread, vectors, s.knob("vectors", rounds), kMostThreads);
  spread.is_held = !known_value(y.size(0));
  const Loop terms = s[y].reduce_axis();
  const auto blocks = static_cast<int>(kMultiprocessors * std::max<int64_t>(kColumns / length, 2));
  const Expr strips = ir::folded(Halide::clamp(s[y].extent(terms), 1, blocks));
  const Tensor partial = s.rfactor(s[y].split(terms, strips).inner);
  Stage stage = s[partial];
  const Loop row = stage.reduce_axis();
  stage.reorder({row, stage.axis(0)}).bind(stage.axis(1), block_x);
  spread_row(stage, stage.axis(0), spread);
  if (s.knob("prefetch_kb", {4096, 0, 1024, 2048, 8192}) > 0) {
    for (const Tensor& stream : rows.streams) stage.prefetch(stream, row, 1);
  }
  for (const Tensor& reduction : rows.reductions) {
    Stage inside = s[reduction].compute_at(row);
    spread_row(inside, inside.fuse(loops_from(inside, reduction.rank())), spread);
  }
}

}  // namespace heddle::schedules
