#pragma once

#include "dsl/stages/stage_graph.h"
#include "schedules/default/mappings.h"

namespace heddle::schedules {

/// If `stage` places rows, and what it stores depends on values that each row has one of: the
/// stages that belong in its kernel, because nothing else reads them and each row reads its own.
std::optional<RowUpdate> find_row_update(const stages::StageGraph& graph,
                                         const stages::Stage& stage);

}  // namespace heddle::schedules
