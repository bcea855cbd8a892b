// From a root stage to kernels that can be printed.
#pragma once

#include "dsl/lower/kernel.h"

namespace heddle::lower {

std::vector<Kernel> lower_to_kernels(Variant& variant, const Variant::Step& step, int arch);

/// The steps that a kernel's history may hold, in order.
std::vector<std::string> lowering_steps();

}  // namespace heddle::lower
