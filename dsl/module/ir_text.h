// What Module::ir shows.
#pragma once

#include "dsl/lower/kernel.h"

namespace heddle {

/// The definitions, and each kernel after each pass; or only what follows the pass `after`.
std::string ir_text(const stages::StageGraph& graph, const std::vector<lower::Kernel>& kernels,
                    const std::string& after);

}  // namespace heddle
