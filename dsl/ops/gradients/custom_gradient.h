// What a tensor with a gradient rule of its own records.
#pragma once

#include "dsl/graph/operator.h"

namespace heddle::ops {

/// With no inputs, it stops the gradient.
struct CustomGradient : graph::Operator {
  std::string text() const override { return inputs.empty() ? "stop_gradient" : "custom_gradient"; }

  std::optional<Tensor> given;    // a placeholder for the gradient of the output
  std::vector<Tensor> gradients;  // of the inputs, from that
};

}  // namespace heddle::ops
