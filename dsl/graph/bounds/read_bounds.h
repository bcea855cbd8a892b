#pragma once

#include "dsl/graph/node.h"

namespace heddle::graph {

/// What the sizes must satisfy for every read in the node's body to lie inside its tensor.
/// Refuses a read that nothing bounds.
std::vector<Requirement> read_requirements(const Node& node);

}  // namespace heddle::graph
