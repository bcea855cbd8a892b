#pragma once

#include "dsl/lower/cpu/cpu.h"

namespace heddle::codegen {

/// Equal for two kernels only if their machine code can be, and then in every process. It does not
/// know all the statements of a hand-written pipeline.
std::string key_of(const lower::CpuKernel& kernel);

}  // namespace heddle::codegen
