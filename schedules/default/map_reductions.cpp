#include <algorithm>

#include "schedules/default/mappings.h"

namespace heddle::schedules {
namespace {

constexpr int kMostUnrolledRounds = 4;

std::vector<Loop> loops_from(const Stage& stage, int first) {
  const std::vector<Loop> all = stage.loops();
  return {all.begin() + first, all.end()};
}

// Unrolled, a row's loads are all in flight at once, and later stages reuse their registers. A long
// row takes at once the `narrowing` loads that stand for one whole vector.
void unroll_rounds(Stage& stage, const Loop& rounds, int narrowing) {
  if (known_value(stage.extent(rounds)).value_or(INT64_MAX) <= kMostUnrolledRounds * narrowing) {
    stage.unroll(rounds);
  } else if (narrowing > 1) {
    stage.unroll(stage.split(rounds, narrowing).inner);
  }
}

}  // namespace

void map_rows(Schedule& s, const Tensor& y, const Rows& rows) {
  const int vectors = s.knob("vectors", {2, 1, 4});
  const int block_threads = s.knob("threads", {256, 128, 512});
  const int threads =
      rows.length ? threads_for(rows.length, rows.lanes * vectors, 512) : block_threads;
  // Narrower vectors that are aligned beat wide ones that load lane by lane.
  const int lanes = lanes_dividing(rows.length, rows.lanes);
  const int narrowing = rows.lanes / lanes;
  const auto reduce_row = [&](const Tensor& reduction, int outer_loops) {
    Stage stage = s[reduction];
    const Loop terms = stage.fuse(loops_from(stage, outer_loops));
    unroll_rounds(stage, stage.reduce_across(terms, thread_x, threads, lanes), narrowing);
  };

  Stage stage = s[y];
  const std::vector<Loop> all = stage.loops();
  const int rows_per_block = std::max(block_threads / threads, 1);
  const auto [block, row] =
      stage.split(stage.fuse({all.begin(), all.begin() + rows.row_axes}), rows_per_block);
  stage.bind(block, block_x).bind(row, thread_y);
  if (rows.length) prefetch_streams(s, block, rows.streams, *rows.length * rows_per_block);
  for (const Tensor& reduction : rows.reductions) {
    s[reduction].compute_at(row);
    reduce_row(reduction, reduction.rank());
  }

  if (static_cast<int>(all.size()) > y.rank()) {
    reduce_row(y, 2);
  } else if (y.rank() > rows.row_axes) {
    const auto [rest, vector] = stage.split(stage.fuse(loops_from(stage, 2)), lanes);
    const auto [rounds, thread] = stage.split(rest, threads);
    stage.bind(thread, thread_x).vectorize(vector);
    unroll_rounds(stage, rounds, narrowing);
  }
}

void map_columns(Schedule& s, const Tensor& y, int lanes) {
  constexpr int kRows = 8;
  Stage stage = s[y];
  const Loop terms = stage.fuse(loops_from(stage, y.rank()));
  const auto [rest, vector] = stage.split(stage.fuse_all(), lanes);
  const auto [block, column] = stage.split(rest, 32);
  const auto [rounds, step] = stage.split(terms, kMostUnrolledRounds * kRows);
  const auto [unrolled, row] = stage.split(step, kRows);
  stage.reorder({block, column, row, rounds, unrolled, vector});
  stage.bind(block, block_x)
      .bind(column, thread_x)
      .bind(row, thread_y)
      .unroll(unrolled)
      .vectorize(vector);
}

}  // namespace heddle::schedules
