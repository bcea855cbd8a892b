// Launches that are more than the loops of one stage: they join generated code with the prelude's,
// or with that of other stages.
#pragma once

#include "dsl/lower/kernel.h"

namespace heddle::lower {

/// The kernels of both ways to sort. Those of the way that a call does not take get no blocks.
std::vector<Kernel> lower_sort(Variant& variant, const Stage& sort, int arch);

bool reads_bin_sums(const Stage& stage);
/// For such a stage: the kernel that orders the entries, and the one that sums and stores them.
std::vector<Kernel> lower_bin_sums(Variant& variant, const Variant::Step& step, int arch);

/// Whether it is one of the two stages that `lower_scan` takes along.
bool waits_for_its_scan(const Variant& variant, const Stage& stage);
/// For a stage with `scan_in_one_pass`: one kernel if it can, else one for each stage.
std::vector<Kernel> lower_scan(Variant& variant, const Variant::Step& step, int arch);

/// Whether it has `runs_beside`, and this variant allows that.
bool runs_beside_another(const Variant& variant, const Stage& stage);
/// Gives the first of a step's kernels the blocks of the stages that run beside it.
void add_checks_beside(Variant& variant, const Variant::Step& step, std::vector<Kernel>& kernels);

}  // namespace heddle::lower
