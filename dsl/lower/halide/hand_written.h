// Pipelines that are written and scheduled in Halide.
#pragma once

#include "dsl/lower/kernel.h"

namespace heddle::lower {

/// A copy of a hand-written pipeline, as Halide is to lower it.
Halide::Func prepared_copy(const Halide::Func& pipeline, bool for_cpu);
/// The kernels of a hand-written pipeline. Its host code becomes guards and workspace.
std::vector<Kernel> lower_hand_written(Variant& variant, const Stage& root);
/// The same pipeline as one statement for the CPU.
Stmt lower_hand_written_for_cpu(Variant& variant, const Stage& root, const Halide::Target& target);
/// Replaces the host loops with which Halide sizes shared memory by a bound.
Stmt bound_shared_sizes(const Stmt& s, const HostValues& host);
/// Puts warp barriers between the stages of a gpu_lanes loop that use shared memory.
Stmt sync_lanes(const Stmt& kernel);

/// Turns Halide's atomic updates into Heddle's atomic adds, and refuses those that do not add.
Stmt convert_halide_atomics(const Stmt& s, const std::string& pipeline);

}  // namespace heddle::lower
