#pragma once

#include <heddle/argument.h>

#include "dsl/stages/stage_graph.h"

namespace heddle::stages {

/// Whether the output of this in-place argument, one of `outputs`, can be stored straight into its
/// input when nothing is fused.
bool can_overwrite(const Argument& argument, const std::vector<Tensor>& outputs);

/// Sees to it that no in-place argument is read after it is overwritten, by the order of the
/// kernels or else by a copy, whose stages it returns unscheduled. `given` is the user's own
/// schedule. Refuses an output that races with itself, both there and with nothing fused.
std::vector<Tensor> protect_old_values(StageGraph& graph, const StageGraph& given,
                                       const std::vector<Argument>& arguments);

}  // namespace heddle::stages
