// Activations and losses.
#pragma once

#include <heddle/heddle.h>

namespace heddle::production {

/// The first half of each row gates the second.
inline Tensor swiglu(const Tensor& x) {
  const Expr half = x.size(1) / 2;
  return (silu(x.slice(1, 0, half).to(f32)) * x.slice(1, half)).to(x.type());
}

inline Tensor softmax(const Tensor& x) {
  return x.softmax(1);
}

inline Tensor softmax_backward(const Tensor& dy, const Tensor& y) {
  const Tensor grad = dy.to(f32);
  return (y * (grad - (grad * y).sum(1, /*keepdim=*/true))).to(y.type());
}

constexpr int kIgnoredTarget = -100;

/// The f32 loss of each row of logits, and its gradient.
inline std::vector<Tensor> cross_entropy_gradient(const Tensor& x, const Tensor& target) {
  const Tensor log_total = x.to(f32).logsumexp(1), column = target.unsqueeze(1);
  const Tensor picked =
      compute(target.shape(), [&](Expr i) { return x.read_or({i, target(i)}, 0); });
  const Tensor dx = exp(x - log_total.unsqueeze(1)) - Tensor::arange(x.size(1)).eq(column).to(f32);
  return {where(target == kIgnoredTarget, 0, log_total - picked),
          where(column == kIgnoredTarget, 0, dx).to(x.type())};
}

/// A tensor that no output needs is not computed.
inline Tensor cross_entropy(const Tensor& x, const Tensor& target) {
  return cross_entropy_gradient(x, target)[0];
}

}  // namespace heddle::production
