// How a scan lies in the loops of the stage that computes it.
#pragma once

#include "dsl/graph/definitions.h"
#include "dsl/stages/stage_graph.h"

namespace heddle::stages {

/// A scan that a root stage computes: the stage itself, or one inlined in it.
struct ScanUse {
  const Stage* scan = nullptr;
  Index index;  // at which the stage reads it
};
std::vector<ScanUse> scans_in(const StageGraph& graph, const Stage& stage);

/// The axes of `stage` that are the scanned axes at `index`, if the stage can compute the scan as
/// it goes: it must read each element at its own coordinates along them.
std::optional<std::vector<int>> scanned_axes_in(const Stage& stage, const Node& scan,
                                                const Index& index);

/// Inlines each scan that has one reader, which can compute it and computes no other.
void inline_fusible_scans(StageGraph& graph);

/// The loops that run along a scan, from the most significant to the least.
struct ScanLoops {
  std::optional<int> block;
  Expr tile;  // the terms of one block
  std::vector<int> serial, threads;
  std::optional<int> vector;
};
/// Refuses a nest that does not visit the terms in order.
ScanLoops scan_loops(const StageGraph& graph, const Stage& stage, const Node& scan,
                     const Index& index);

/// Whether a root stage places its elements side by side, in order: at the exclusive sum of their
/// conditions.
bool is_compaction(const StageGraph& graph, const Stage& stage);

}  // namespace heddle::stages
