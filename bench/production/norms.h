// Normalizations and their gradients. Each works in fp32 and rounds once, at the end.
#pragma once

#include <heddle/heddle.h>

namespace heddle::production {

inline Tensor rms_norm(const Tensor& x, const Tensor& w) {
  const Tensor v = x.to(f32);
  return (v * rsqrt((v * v).mean(1, /*keepdim=*/true) + 1e-6) * w).to(x.type());
}

/// The normalized sum, and the sum itself, which is the next layer's residual.
inline std::vector<Tensor> add_rms_norm(const Tensor& x, const Tensor& residual, const Tensor& w) {
  const Tensor h = x + residual;
  return {rms_norm(h, w), h};
}

/// The gradients of x and w. `rstd` is the f32 factor that the forward pass gave each row.
inline std::vector<Tensor> rms_norm_backward(const Tensor& dy, const Tensor& x, const Tensor& w,
                                             const Tensor& rstd) {
  const Tensor unit = x * rstd.unsqueeze(1), scaled = dy.to(f32) * w;
  const Tensor dx = (scaled - unit * (scaled * unit).mean(1, /*keepdim=*/true)) * rstd.unsqueeze(1);
  return {dx.to(x.type()), (dy * unit).sum(0).to(w.type())};
}

/// The result, and each row's mean and reciprocal standard deviation for the backward pass.
inline std::vector<Tensor> layer_norm_training(const Tensor& x, const Tensor& w, const Tensor& b) {
  const Tensor mean = x.to(f32).mean(1), centred = x - mean.unsqueeze(1);
  const Tensor rstd = rsqrt((centred * centred).mean(1) + 1e-5);
  return {(centred * rstd.unsqueeze(1) * w + b).to(x.type()), mean, rstd};
}

inline Tensor layer_norm(const Tensor& x, const Tensor& w, const Tensor& b) {
  return layer_norm_training(x, w, b)[0];
}

/// The gradients of x, w and b, from the statistics that the forward pass saved.
inline std::vector<Tensor> layer_norm_backward(const Tensor& dy, const Tensor& x, const Tensor& w,
                                               const Tensor& mean, const Tensor& rstd) {
  const Tensor unit = (x - mean.unsqueeze(1)) * rstd.unsqueeze(1), scaled = dy.to(f32) * w;
  const Tensor rest = scaled - scaled.mean(1, /*keepdim=*/true);
  const Tensor dx = (rest - unit * (scaled * unit).mean(1, /*keepdim=*/true)) * rstd.unsqueeze(1);
  return {dx.to(x.type()), (dy * unit).sum(0).to(w.type()), dy.sum(0)};
}

/// Scales each head of [token, head, feature] to length 1.
inline Tensor l2_normalize(const Tensor& x) {
  const Tensor v = x.to(f32);
  return (v * rsqrt((v * v).sum(-1, /*keepdim=*/true) + 1e-12)).to(x.type());
}

/// The f32 mean and mean square of each channel of [batch, channel, row, column].
inline std::vector<Tensor> channel_moments(const Tensor& x) {
  const Tensor v = x.to(f32);
  return {v.mean({0, 2, 3}), (v * v).mean({0, 2, 3})};
}

/// What precedes a convolution in a diffusion model. The result keeps the layout of `x`.
inline Tensor group_norm_silu_pad(const Tensor& x, const Tensor& w, const Tensor& bias,
                                  int groups) {
  const auto moments =
      reduce({x.reshape({x.size(0), groups, -1})}, 2, TupleReducer::mean_and_variance());
  const auto element = [&](Expr b, Expr c, Expr i, Expr j) {
    const Expr g = c / (x.size(1) / groups);
    const Expr unit = (x(b, c, i, j) - moments[0](b, g)) * rsqrt(moments[1](b, g) + 1e-5);
    return silu(unit * w(c) + bias(c));
  };
  const Tensor y = compute(x.shape(), element, x.layout()).to(x.type());
  return pad(y, {1, 1, 1, 1}, PadMode::replicate);
}

/// The gradient of a bias.
inline Tensor column_sum(const Tensor& x) {
  return x.sum(0);
}

}  // namespace heddle::production
