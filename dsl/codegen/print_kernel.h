#pragma once

#include "dsl/lower/kernel.h"

namespace heddle::codegen {

/// The kernel as a CUDA C++ function called `symbol`, to follow the prelude in namespace heddle.
std::string print_kernel(const lower::Kernel& kernel, const std::string& symbol);

}  // namespace heddle::codegen
