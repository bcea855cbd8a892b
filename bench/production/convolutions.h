// Convolutions with one filter for each channel. Their results keep the layout of the input.
#pragma once

#include <heddle/heddle.h>

namespace heddle::production {

/// As in Mamba, on [batch, channel, time]: each step sees only itself and the steps before it.
inline Tensor causal_conv1d(const Tensor& x, const Tensor& w, const Tensor& bias) {
  const Tensor past = pad(x, {w.size(1) - 1, 0}).to(f32);
  const auto term = [&](Expr b, Expr c, Expr t, Expr k) { return past(b, c, t + k) * w(c, k); };
  const Tensor sum = reduce(x.shape(), {w.size(1)}, Reducer::sum(), term, x.layout());
  return silu(sum + bias.unsqueeze(1)).to(x.type());
}

/// With filters of 3 by 3, and zeros around the image.
inline Tensor depthwise_conv2d(const Tensor& x, const Tensor& w) {
  const Tensor edged = pad(x, {1, 1, 1, 1}).to(f32);
  const auto term = [&](Expr b, Expr c, Expr i, Expr j, Expr p, Expr q) {
    return edged(b, c, i + p, j + q) * w(c, p, q);
  };
  return reduce(x.shape(), {3, 3}, Reducer::sum(), term, x.layout()).to(x.type());
}

/// The greatest of each 3 by 3 pixels, at every second row and column.
inline Tensor max_pool2d(const Tensor& x) {
  const Tensor edged = pad(x, {1, 1, 1, 1}, PadMode::replicate);
  const auto term = [&](Expr b, Expr c, Expr i, Expr j, Expr p, Expr q) {
    return edged(b, c, 2 * i + p, 2 * j + q);
  };
  const Shape shape{x.size(0), x.size(1), x.size(2) / 2, x.size(3) / 2};
  return reduce(shape, {3, 3}, Reducer::max(), term, x.layout());
}

/// The mean of the 3 by 3 pixels around each one, with the edge repeated.
inline Tensor box_blur(const Tensor& x) {
  const Tensor edged = pad(x, {1, 1, 1, 1}, PadMode::replicate);
  const auto term = [&](Expr b, Expr c, Expr i, Expr j, Expr p, Expr q) {
    return edged(b, c, i + p, j + q);
  };
  return (reduce(x.shape(), {3, 3}, Reducer::sum(), term, x.layout()) * (1.0 / 9)).to(x.type());
}

/// Prepares an image for a convolution that wants its channels last.
inline Tensor nhwc_pad(const Tensor& x) {
  return permute(pad(x, {1, 1, 1, 1}), {0, 2, 3, 1});
}

}  // namespace heddle::production
