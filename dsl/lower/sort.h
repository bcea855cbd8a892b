// A sort node as launches: those of the prelude's radix sort, or one call on the CPU.
#pragma once

#include "dsl/lower/cpu/cpu.h"

namespace heddle::lower {

std::vector<Kernel> lower_sort(Variant& variant, const Stage& root);

/// The function, given to the JIT, that takes the input's and the output's address, the count, and
/// the lowest bit of the key.
constexpr const char* kSortOnCpu = "heddle_sort";
Stmt lower_sort_for_cpu(const Variant& variant, const Stage& root);

}  // namespace heddle::lower
