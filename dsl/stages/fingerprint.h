#pragma once

#include <heddle/argument.h>

#include "dsl/stages/stage_graph.h"

namespace heddle::stages {

/// A text that holds the definitions, their schedule and the signature, and is the same in every
/// process. Of a hand-written pipeline it holds the definitions and loops, but not every directive.
std::string fingerprint(const std::vector<Specialization>& graphs,
                        const std::vector<Argument>& arguments);

}  // namespace heddle::stages
