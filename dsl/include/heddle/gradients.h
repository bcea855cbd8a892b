// Gradients of any operator, in reverse mode. docs/gradients.md gives the rules.
#pragma once

#include <heddle/tensor.h>

namespace heddle {

namespace detail {
std::vector<Tensor> derived(const std::vector<Tensor>& outputs,
                            const std::vector<Tensor>& output_gradients,
                            const std::vector<Tensor>& inputs);
Tensor without_gradient(const Tensor& x);
}  // namespace detail

// These two are templates only so that a program's own function of that name wins.

/// The gradient of each input, in its shape, type and layout, given one for each output. An input
/// may be any float tensor. The results are ordinary tensors, and can be differentiated again.
template <typename = void>
std::vector<Tensor> gradients(const std::vector<Tensor>& outputs,
                              const std::vector<Tensor>& output_gradients,
                              const std::vector<Tensor>& inputs) {
  return detail::derived(outputs, output_gradients, inputs);
}

/// The values of `x`, through which no gradient passes.
template <typename = void>
Tensor stop_gradient(const Tensor& x) {
  return detail::without_gradient(x);
}

/// From the gradient of a tensor, which is f32 or for an f64 is f64, to those of its inputs.
using GradientRule = std::function<std::vector<Tensor>(const Tensor& gradient)>;
/// The values of `y`, whose gradient goes to `inputs` by `rule`, and nowhere else. The rule is
/// called once, here.
Tensor custom_gradient(const Tensor& y, const std::vector<Tensor>& inputs,
                       const GradientRule& rule);

/// Tensors of the forward pass that Heddle is not to decide on.
struct Saving {
  std::vector<Tensor> saved = {};  // if the gradients need them
  std::vector<Tensor> recomputed = {};
  bool is_complete = false;  // nothing is saved but `saved`
};

/// The tensors of a forward module and of a backward one.
struct SplitGradients {
  std::vector<Tensor> forward;    // the outputs, and then the saved tensors that are not among them
  std::vector<Tensor> saved;      // what passes between the two
  std::vector<Tensor> restored;   // a placeholder for each of those
  std::vector<Tensor> gradients;  // from these, the forward pass's inputs and the output gradients
};

/// Like `gradients`, but what is dear to compute, such as row statistics and groupings, is saved.
SplitGradients split_gradients(const std::vector<Tensor>& outputs,
                               const std::vector<Tensor>& output_gradients,
                               const std::vector<Tensor>& inputs, const Saving& saving = {});

}  // namespace heddle
