#pragma once

#include "dsl/lower/kernel.h"

namespace heddle::lower {

/// The kernel of a scheduled stage, through Halide and all the passes.
Kernel generate(Variant& variant, const Variant::Step& step, int arch, Fitting fitting = {});

/// The steps that a kernel's history may hold, in order.
std::vector<std::string> lowering_steps();

}  // namespace heddle::lower
