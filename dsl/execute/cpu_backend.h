#pragma once

#include "dsl/execute/backend.h"
#include "dsl/lower/cpu/cpu.h"

namespace heddle::execute {

/// `kernels` holds those of each variant, in the order of its launches.
std::unique_ptr<Backend> make_cpu_backend(std::vector<std::vector<lower::CpuKernel>> kernels);

}  // namespace heddle::execute
