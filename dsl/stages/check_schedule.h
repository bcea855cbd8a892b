#pragma once

#include "dsl/stages/stage_graph.h"

namespace heddle::stages {

/// Refuses the illegal schedules that show before lowering.
void check_schedule(const StageGraph& graph);

}  // namespace heddle::stages
