#pragma once

#include <heddle/module.h>

#include "dsl/stages/stage_graph.h"

namespace heddle::tuner {

/// The text whose hash a record of version 1 has as its `schedule`.
std::string version_1_text(const std::vector<stages::Specialization>& graphs,
                           const std::vector<Argument>& arguments);

}  // namespace heddle::tuner
