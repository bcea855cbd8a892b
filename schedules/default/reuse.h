#pragma once

#include "dsl/stages/stage_graph.h"

namespace heddle::schedules {

/// The outer axis of a map along which neighbouring vectors share the most loads and arithmetic, if
/// that is enough for a thread to take a strip of them.
std::optional<int> axis_of_most_reuse(const stages::StageGraph& graph, const stages::Stage& stage,
                                      int lanes);

}  // namespace heddle::schedules
