#pragma once

#include <heddle/module.h>

#include "dsl/lower/stage_graph.h"

namespace heddle::lower {

/// Refuses a schedule under which an in-place argument could be read after it is overwritten.
void check_in_place(const StageGraph& graph, const Argument& argument);

}  // namespace heddle::lower
