#pragma once

#include "dsl/stages/stage_graph.h"

namespace heddle::stages {

/// The most that one kernel may inline, in operations for one element.
struct InliningLimits {
  int repeated = 0;  // those that it spends on a stage again, at other coordinates
  int total = 0;
  // The stages that may each compute one chain of maps. In a row of normalizations, every reduction
  // would otherwise repeat all the steps before it.
  size_t readers = 0;
};

/// Past these, a kernel waits for its arithmetic and not for memory, so one more pass costs little.
constexpr InliningLimits kInliningThatPays{256, 1024, 8};
/// Past these, a kernel takes minutes to build.
constexpr InliningLimits kInliningThatBuilds{3200, 8192, 32};

/// Gives compute_root to the inlined maps that would take a kernel past the limits.
void limit_inlining(StageGraph& graph, const InliningLimits& limits);

/// The distinct operations in an expression.
int operations_in(const Expr& e);

}  // namespace heddle::stages
