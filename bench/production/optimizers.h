// Steps of dense optimizers, on flat tensors. They are meant to run in place.
#pragma once

#include <heddle/heddle.h>

namespace heddle::production {

/// The f32 weights and both moments after one step, and the weights in the gradient's type.
inline std::vector<Tensor> adamw(const Tensor& w, const Tensor& m, const Tensor& v,
                                 const Tensor& grad) {
  const Tensor g = grad.to(f32), first = m * 0.9 + g * 0.1, second = v * 0.99 + g * g * 0.01;
  const Tensor next = w * 0.999 - first / (sqrt(second) + 1e-8) * 0.01;
  return {next, first, second, next.to(grad.type())};
}

}  // namespace heddle::production
