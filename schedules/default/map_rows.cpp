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

// Decides how the threads of a size class share a row. Each question to `sizes` may split the
// class, so their order is part of the schedule.
class Spreader {
 public:
  Spreader(Schedule& s, const Rows& rows, bool stores_rows, SizeClass& sizes)
      : s_(s), rows_(rows), stores_rows_(stores_rows), sizes_(sizes) {}

  Spread spread(const Expr& row_count, int block_threads) {
    choose_lanes();
    choose_alignment();
    const int rounds = wanted_rounds(row_count);
    const int64_t lanes = spread_.lanes;
    // Only whole vectors take room, but there must be a round or a thread for each other element.
    if (spread_.has_edges) {
      const int width = spread_.lanes;
      longest_ = ir::folded(Halide::max(longest_ - (width - 1), 2 * width * width));
    }
    if (const auto bound = bound_within_a_block()) {
      hold(spread_, ceil_div(*bound, lanes), rounds, kMostThreads, stores_rows_ ? 4 : 2);
    } else if (sizes_.has_clusters()) {
      spread_over_a_cluster(block_threads);
    } else if (const auto length = known_value(longest_);
               length && *length <= 2 * kVectorsInABlock * lanes) {
      hold(spread_, ceil_div(*length, lanes), rounds, kMostThreadsWithoutClusters);
    } else {
      spread_.threads = length ? kMostThreadsWithoutClusters : block_threads;
    }
    return spread_;
  }

 private:
  void choose_lanes() {
    spread_.lanes = std::max(rows_.lanes * s_.knob("vector_bytes", {16, 8, 4}) / 16, 1);
    for (const Expr& length : rows_.lengths) {
      longest_ = rows_.lengths.size() == 1 ? length : ir::folded(Halide::max(longest_, length));
      // Narrower vectors that are aligned beat wide ones that are not, down to a point.
      const int lanes = lanes_dividing(known_value(length), spread_.lanes);
      if (lanes * 2 >= rows_.lanes) spread_.lanes = lanes;
    }
  }

  void choose_alignment() {
    if (spread_.lanes == 1) return;
    Expr is_aligned = ir::const_true();
    for (const Expr& length : rows_.lengths)
      is_aligned = ir::both(is_aligned, length % spread_.lanes == 0);
    // Where memory is the limit, aligned rows lose nothing to the code for edges, and share it.
    shares_edges_ = rows_.may_align && stores_rows_ && !rows_.reads_small_rows &&
                    !sizes_.is_settled(is_aligned);
    const Expr is_short =
        longest_ > 0 && longest_ <= 2 * kVectorsInTheShortestClass * spread_.lanes;
    // Otherwise, rows that no class takes are more often aligned than not.
    is_odd_ = shares_edges_
                  ? !sizes_.when(is_aligned && is_short)
                  : (rows_.asks_alignment || known_value(longest_)) && sizes_.when(!is_aligned);
    spread_.has_edges = is_odd_ && rows_.may_align;
    spread_.is_interleaved = is_odd_ && !rows_.may_align;
  }

  // Fewer rounds end a small call sooner. More spread the cost of combining over more elements.
  int wanted_rounds(const Expr& row_count) {
    const bool is_known = known_value(longest_) && !is_odd_;
    const bool takes_most =
        !stores_rows_ || (rows_.is_heavy && is_known && sizes_.when(row_count > kFewRows));
    const bool takes_few =
        rows_.streams.size() > 1 && (stores_rows_ || rows_.values_in_state < kWideState);
    if (takes_most && !takes_few) return s_.knob("vectors", {8, 1, 2, 4});
    if (takes_few || is_known) return s_.knob("vectors", {2, 1, 4, 8});
    return s_.knob("vectors", {4, 1, 2, 8});
  }

  std::optional<int64_t> bound_on_length(int64_t shortest, int64_t most) {
    return rows_.are_very_long ? std::nullopt : sizes_.bound_on(longest_, shortest, most);
  }

  std::optional<int64_t> bound_within_a_block() {
    const int64_t lanes = spread_.lanes;
    const int64_t least = kVectorsInTheShortestClass * lanes * (is_odd_ ? 4 : 1);
    // Only short rows are left without the code for edges.
    if (shares_edges_ && !is_odd_) return bound_on_length(least, least).value_or(2 * least);
    return bound_on_length(least, kVectorsInABlock * lanes);
  }

  void spread_over_a_cluster(int64_t block_threads) {
    const int64_t lanes = spread_.lanes;
    const auto most = bound_on_length(2 * kVectorsInABlock * lanes, kMostRowVectors * lanes);
    const int64_t vectors = most ? ceil_div(*most, lanes) : kMostRowVectors;
    // A thread's time goes to meeting the others, so it takes more. It takes twice that if it then
    // has one other block to meet, or none, or if it meets them with a state of several values.
    int rounds = rows_.streams.size() > 1 ? kRounds : kMostRounds;
    const bool meets_slowly = rows_.values_in_state > 2 && rows_.reductions.empty();
    if (meets_slowly || vectors <= 4 * block_threads * rounds) rounds *= 2;
    if (!stores_rows_ || vectors > int64_t{kMostThreads} * rounds) {
      const int blocks = ir::next_power_of_two(ceil_div(vectors, block_threads * rounds));
      spread_.blocks = std::min(blocks, kMostClusterBlocks);
    }
    spread_.threads = kMostThreads;
    if (most) hold(spread_, vectors, rounds, kMostThreads);
  }

  Schedule& s_;
  const Rows& rows_;
  bool stores_rows_;
  SizeClass& sizes_;
  Spread spread_;
  Expr longest_ = ir::wide(0);
  bool shares_edges_ = false, is_odd_ = false;
};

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
  const Spread spread =
      Spreader(s, rows, y.rank() > rows.row_axes, sizes).spread(count, block_threads);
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
