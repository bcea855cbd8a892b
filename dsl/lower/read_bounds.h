#pragma once

#include "dsl/tensor_node.h"

namespace heddle::lower {

/// What the sizes must satisfy for every read in the node's body to lie inside its tensor.
/// Refuses a read that nothing bounds.
std::vector<Requirement> read_requirements(const TensorNode& node);

}  // namespace heddle::lower
