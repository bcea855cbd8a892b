// Which results a gradient can reach, for a framework that records that on each tensor.
#pragma once

#include <heddle/gradients.h>

namespace heddle::ops {

/// Whether `output` depends on one of `inputs` through floats alone, with no `stop_gradient` on
/// the way. Its gradient may still be 0 everywhere.
bool passes_gradient(const Tensor& output, const std::vector<Tensor>& inputs);

}  // namespace heddle::ops
