// The loops around a Work, and the tasks that threads take of them.
#pragma once

#include "dsl/lower/cpu/cpu.h"
#include "dsl/lower/cpu/work.h"

namespace heddle::lower {

/// About so many points make a task.
constexpr int kPointsPerTask = 1 << 16;

/// One kernel, and for a reduction that may be long a second one, which combines its parts. Their
/// parameters are still to be found.
std::vector<CpuKernel> in_tiles(const Work& work, Variant& variant, const std::string& name);

}  // namespace heddle::lower
