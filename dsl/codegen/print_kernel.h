#pragma once

#include "dsl/lower/kernel.h"

namespace heddle::codegen {

/// The kernel as a CUDA C++ function called `symbol`, to follow the prelude in namespace heddle.
/// `waits`: it may start while the kernel before it runs, and so must wait for that one itself.
std::string print_kernel(const lower::Kernel& kernel, const std::string& symbol, bool waits);

}  // namespace heddle::codegen
