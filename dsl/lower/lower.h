// From the root stages of a variant to kernels that can be printed.
#pragma once

#include "dsl/lower/kernel.h"

namespace heddle::lower {

/// In the order of their launches.
std::vector<Kernel> lower_to_kernels(Variant& variant, int arch);

}  // namespace heddle::lower
