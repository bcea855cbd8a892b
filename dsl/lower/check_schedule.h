#pragma once

#include "dsl/lower/stage_graph.h"

namespace heddle::lower {

/// Refuses the illegal schedules that show before lowering.
void check_schedule(const StageGraph& graph);

}  // namespace heddle::lower
