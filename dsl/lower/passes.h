// Heddle's passes on Halide's lowered statements, a file each. kernel.cpp runs them in this order.
#pragma once

#include "dsl/lower/kernel.h"

namespace heddle::lower {

/// Puts back the loads that Halide lifted past a branch, or out of a loop that may be empty. An
/// empty loop of the grid launches nothing.
Stmt sink_loads(const Stmt& s, const Signature& signature,
                const std::function<bool(const For*)>& is_in_grid);

/// Turns load and store markers into loads and stores, and drops Halide's own output buffer.
Stmt resolve_markers(const Stmt& s, const std::string& output);

/// The kernels of a hand-written pipeline. Its host code becomes guards and workspace.
std::vector<Kernel> lower_hand_written(Variant& variant, const Stage& root);
/// The same pipeline as one statement for the CPU.
Stmt lower_hand_written_for_cpu(Variant& variant, const Stage& root, const Halide::Target& target);
LoopTag tag_of_halide_loop(const For* loop);
/// Replaces the host loops with which Halide sizes shared memory by a bound.
Stmt bound_shared_sizes(const Stmt& s, const HostValues& host);
/// Puts warp barriers between the stages of a gpu_lanes loop that use shared memory.
Stmt sync_lanes(const Stmt& kernel);

/// Turns Halide's atomic updates into Heddle's atomic adds, and refuses those that do not add.
Stmt convert_halide_atomics(const Stmt& s, const std::string& pipeline);

/// Inlines the lets that the host can evaluate, so that later passes see them as such.
Stmt substitute_host_lets(const Stmt& s, const HostValues& host);

/// Starts every loop at 0, and gives thread, unrolled and vector loops a constant extent and every
/// allocation one size that holds for the whole launch.
Stmt normalize_loops(const Stmt& s, Kernel& k, const std::function<LoopTag(const For*)>& tag_of);

/// Sets the kernel's block shape and grid.
void measure_block(const Stmt& s, Kernel& k);

/// Asks L2 for what later iterations will load.
Stmt insert_prefetches(const Stmt& s, Kernel& k);

/// Leaves the program of one thread: bound loops become indices, allocations become shared or
/// register arrays, and barriers follow what threads compute for each other.
Stmt map_threads(const Stmt& s, Kernel& k);

/// Turns branches into masks, so that all threads reach each collective and loads can overlap.
Stmt mask_branches(const Stmt& s, Kernel& k);

Stmt unroll(const Stmt& s);

/// Keeps in each thread only its own part of a register array that a block computes together.
Stmt distribute_registers(const Stmt& s, Kernel& k);

/// Binds the thread and block axes to the two indices that the hardware gives.
Stmt define_indices(const Stmt& s, const Kernel& k);

/// Makes every let a statement with a name of its own, and gives one to each global load and
/// collective. Merges equal values, and drops unused ones.
Stmt unnest(const Stmt& s, Kernel& k);

/// Branches around the folds of threads that will store nothing.
Stmt skip_idle(const Stmt& s, Kernel& k);

/// Replaces vectorized loops with vectors, dividing once for all lanes.
Stmt vectorize(const Stmt& s, Kernel& k);

/// Combines atomic adds within warps, and sends them to a private copy, as the schedule asks.
Stmt schedule_atomics(const Stmt& s, Kernel& k);

/// Passes the stores of a compaction, or of unaligned rows, through shared memory, so that they
/// coalesce.
Stmt coalesce_stores(const Stmt& s, Kernel& k);

/// Writes reductions over threads, and scans, as shuffles and shared memory, in a fixed order.
Stmt expand_collectives(const Stmt& s, Kernel& k);

/// Gives a gather with a tail a second copy without masks.
Stmt skip_masks(const Stmt& s);

/// Rewrites Halide's intrinsics and vector shuffles in the operations that the printer has.
Stmt expand_intrinsics(const Stmt& s);

/// The length of the aligned runs of threads that are sure to agree on `e`, or 0 if all do.
/// `of_lets` gives it for the variables that are not the same for all.
int64_t grain_of(const Expr& e, const Kernel& k, const std::map<std::string, int64_t>& of_lets);
/// Refuses a collective that not all of its threads reach.
void check_convergence(const Stmt& s, const Kernel& k);

/// Marks each dense vector access with the alignment that it has, or that a guard can give it.
Stmt align_accesses(const Stmt& s, Kernel& k);

/// Leaves 16-bit floats only their casts to and from f32, and their packed operations; makes casts
/// from floats to integers saturate. The CPU target runs this too, so all targets round alike.
Stmt expand_casts(const Stmt& s);

/// Divides by host values with a multiplication and a shift.
Stmt divide_fast(const Stmt& s, Kernel& k);

/// Keeps from ptxas the comparisons that it would get wrong.
Stmt hide_equalities(const Stmt& s, const Kernel& k);
/// Issues loads from global memory before the work that waits for them.
Stmt hoist_loads(const Stmt& s, const Kernel& k);

void lay_out_shared_memory(Kernel& k, int arch);

/// Lists the kernel's parameters: its buffers, and the values that the host works out for it.
Stmt extract_parameters(const Stmt& s, Kernel& k);

}  // namespace heddle::lower
