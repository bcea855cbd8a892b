// An in-place stage that moves elements within rows, as a rotary embedding does, still takes one
// pass if each row is worked out in shared memory before any of it is stored.
#pragma once

#include <heddle/argument.h>

#include "dsl/stages/stage_graph.h"

namespace heddle::stages {

/// One loop of vectors, for a stage that is added or set free after scheduling.
void map_flat(Stage& stage);

/// The outermost axes in memory along which the Map that overwrites `argument` reads it only at its
/// own coordinates. The other axes make a row.
std::vector<int> axes_outside_rows(const StageGraph& graph, const Argument& argument);

/// Whether `reader` lies in shared memory, at a loop of `writer` that takes whole rows, and its
/// read at `index` stays in the row that is stored next.
bool is_staged_row(const StageGraph& graph, const Stage& writer, const Stage& reader,
                   const Index& index);

/// The graph with such rows staged. If that takes a condition on sizes, the given graph follows.
std::vector<Specialization> with_rows_staged(const Specialization& given,
                                             const std::vector<Argument>& arguments);

}  // namespace heddle::stages
