#pragma once

#include "dsl/graph/node.h"

namespace heddle::graph {

/// A Func with the same values as an output of the node, for Halide's own use.
Halide::Func func_for(const Node& node, size_t output);

}  // namespace heddle::graph
