#pragma once

#include <heddle/argument.h>

#include "dsl/stages/stage_graph.h"

namespace heddle::stages {

/// Sees to it that no in-place argument is read after it is overwritten, by the order of the
/// kernels or else by a copy, whose stages it returns unscheduled. `given` is the user's own
/// schedule. Refuses an output that races with itself, both there and with nothing fused.
std::vector<Tensor> protect_old_values(StageGraph& graph, const StageGraph& given,
                                       const std::vector<Argument>& arguments);

}  // namespace heddle::stages
