// Heddle's passes on Halide's lowered statements. The table in passes.cpp gives their order, and
// what each needs and leaves.
#pragma once

#include "dsl/lower/kernel.h"

namespace heddle::lower {

/// Takes the kernel's body through all of them. With HEDDLE_VERIFY_IR set, checks it after each.
void run_passes(Kernel& k);
std::vector<std::string> pass_names();

/// Inlines the lets that the host can evaluate, so that later passes see them as such.
Stmt substitute_host_lets(const Stmt& s, const HostValues& host);

/// Starts every loop at 0, and gives thread, unrolled and vector loops a constant extent and every
/// allocation one size that holds for the whole launch.
Stmt normalize_loops(const Stmt& s, Kernel& k);

/// Sets the kernel's block shape and grid.
void measure_block(const Stmt& s, Kernel& k);
/// Over its elements. Such a kernel gets no block if there are none.
bool starts_with_a_serial_loop(const Kernel& k);

/// Asks L2 for what later iterations will load.
Stmt insert_prefetches(const Stmt& s, Kernel& k);

/// Leaves the program of one thread: bound loops become indices, allocations become shared or
/// register arrays, and barriers follow what threads compute for each other.
Stmt map_threads(const Stmt& s, Kernel& k);

/// Turns branches into masks, so that all threads reach each collective and loads can overlap.
Stmt mask_branches(const Stmt& s, Kernel& k);

/// Writes out the loops that are marked so.
Stmt unroll(const Stmt& s);

/// Keeps in each thread only its own part of a register array that a block computes together.
Stmt distribute_registers(const Stmt& s, Kernel& k);

/// Binds the thread and block axes to the two indices that the hardware gives.
Stmt define_indices(const Stmt& s, const Kernel& k);

/// Makes every let a statement with a name of its own, and gives one to each global load and
/// collective. Merges equal values, and drops unused ones.
Stmt unnest(const Stmt& s, Kernel& k);
/// The same for the arithmetic that the passes have added, and for what follows from a row's
/// results.
Stmt merge_values(const Stmt& s, Kernel& k);
Stmt without_unused_lets(const Stmt& s);

/// Drops the guards that the ranges of the indices make true, and the accesses whose guards they
/// make false.
Stmt settle_masks(const Stmt& s, Kernel& k);

/// Branches around the folds and strips of threads that will store nothing.
Stmt skip_idle(const Stmt& s, Kernel& k);

/// Takes the lanes of shifted, strided and permuted loads from aligned vectors, which they share.
Stmt merge_gathers(const Stmt& s, Kernel& k);

/// Replaces vectorized loops with vectors, dividing once for all lanes.
Stmt vectorize(const Stmt& s, Kernel& k);

/// Writes each fold as a loop, with its state in registers.
Stmt expand_folds(const Stmt& s, Kernel& k);

/// Combines atomic adds within warps, and sends them to a private copy, as the schedule asks.
Stmt schedule_atomics(const Stmt& s, Kernel& k);

/// Passes the stores of a compaction, or of unaligned rows, through shared memory, so that they
/// coalesce.
Stmt coalesce_stores(const Stmt& s, Kernel& k);

/// The same for loads at the ranks of a mask's lanes.
Stmt coalesce_gathers(const Stmt& s, Kernel& k);
/// Shared memory in which each warp can pack such vectors, at any alignment.
Expr room_to_pack(Kernel& k, Type vector);

/// Writes reductions over threads, scans and sorts as shuffles and shared memory, in a fixed order.
Stmt expand_collectives(const Stmt& s, Kernel& k);
/// Its part for one sort: adds the steps, and returns the sorted words.
Values expand_sort(const Call& call, Kernel& k, Steps& steps);

/// Gives a gather with a tail a second copy without masks.
Stmt skip_masks(const Stmt& s, Kernel& k);

/// Opens the sealed operations but those that may overflow, and rewrites Halide's barriers and
/// vector shuffles in the operations that the printer has.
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
Stmt expand_casts_for_cpu(const Stmt& s);

/// Divides by host values with a multiplication and a shift.
Stmt divide_fast(const Stmt& s, Kernel& k);

/// Keeps from ptxas the comparisons that it would get wrong.
Stmt hide_equalities(const Stmt& s, const Kernel& k);
/// Cuts the chains of integer arithmetic that NVRTC would take too long over.
Stmt hide_deep_values(const Stmt& s);
/// Issues loads from global memory before the work that waits for them.
Stmt hoist_loads(const Stmt& s, const Kernel& k);
/// Has ptxas keep that order in the rounds of folds, if the stage asks for many bytes in flight.
Stmt fence_loads(const Stmt& s, const Kernel& k);

/// Branches around the work on each vector of a reduced row that may be off.
Stmt skip_rounds(const Stmt& s, Kernel& k);

/// Gives each shared array its offset, and refuses more than the GPU has.
void lay_out_shared_memory(Kernel& k);

/// Lists the kernel's parameters: its buffers, and the values that the host works out for it.
Stmt extract_parameters(const Stmt& s, Kernel& k);

}  // namespace heddle::lower
