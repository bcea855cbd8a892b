#pragma once

#include "dsl/stages/stage_graph.h"

namespace heddle::stages {

/// Adds one reduction that does the work of all these, which then only copy its results.
Tensor merge_reductions(StageGraph& graph, const std::vector<Tensor>& reductions);

}  // namespace heddle::stages
