#include "schedules/default/mappings.h"

namespace heddle::schedules {

void map_columns(Schedule& s, const Tensor& y, const Columns& shape) {
  const auto [lanes, has_short_run, are_few, is_batch_invariant] = shape;
  constexpr int kThreads = 256, kEnoughBlocks = 128;
  Stage stage = s[y];
  const std::vector<Loop> all = stage.loops();
  const Loop terms = stage.fuse({all.begin() + y.rank(), all.end() - (has_short_run ? 1 : 0)});
  // With few columns, a block takes one line of each row and more rows at once.
  int width = 32;
  Loop columns = stage.fuse_all();
  if (!has_short_run && !is_batch_invariant &&
      known_value(stage.extent(columns)).value_or(INT64_MAX) / lanes / width < kEnoughBlocks)
    width = 8;
  if (are_few) width = 4;
  Loop vector = all.back();
  if (!has_short_run) {
    const Split parts = stage.split(columns, lanes);
    columns = parts.outer;
    vector = parts.inner;
  }
  const int rows = kThreads / width;
  const auto [block, column] = stage.split(columns, width);
  const auto [rounds, step] = stage.split(terms, (has_short_run ? 8 : 4) * rows);
  const auto [unrolled, row] = stage.split(step, rows);
  stage.reorder({block, column, row, rounds, unrolled, vector});
  stage.bind(block, block_x)
      .bind(column, thread_x)
      .bind(row, thread_y)
      .unroll(unrolled)
      .vectorize(vector);
}

}  // namespace heddle::schedules
