#pragma once

#include "dsl/stages/stage_graph.h"
#include "schedules/default/mappings.h"

namespace heddle::schedules {

/// The outer axis of a map along which neighbouring vectors share the most loads and arithmetic, if
/// that is enough for a thread to take a strip of them.
std::optional<Strip> strip_with_most_reuse(const stages::StageGraph& graph,
                                           const stages::Stage& stage, int lanes);

/// Whether the two halves of its rows are whole vectors that read the same places, as in a
/// rotation.
bool do_halves_share_reads(const stages::StageGraph& graph, const stages::Stage& stage, int lanes);

}  // namespace heddle::schedules
