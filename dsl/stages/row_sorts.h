// The ways in which a RowSort runs: a block sorts each row, or other stages stand in for it.
#pragma once

#include "dsl/stages/stage_graph.h"

namespace heddle::stages {

/// The loops that hold one whole row: a power of two of threads, each with as many lanes.
struct SortLoops {
  std::optional<int> threads, vector;
  int64_t capacity = 1;
};
/// Refuses a nest of any other form.
SortLoops sort_loops(const StageGraph& graph, const Stage& stage);

/// The longest row that one block sorts.
int longest_row_in_a_block(const Node& sort);

/// Adds a stage that keeps the first few of each `tile` elements, and sorts only those.
void sort_tiles_first(StageGraph& graph, const Tensor& sorted, int tile);

/// Has radix sorts put all rows in order at once. The stage then only reads their result.
void sort_by_radix(StageGraph& graph, const Tensor& sorted);

/// Adds a stage that stores the words with each row in one piece, and one that does nothing but
/// sort them. The stage then only reads its result.
void sort_stored_rows(StageGraph& graph, const Tensor& sorted);

}  // namespace heddle::stages
