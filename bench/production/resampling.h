// The gradients of bilinear resampling, on [batch, channel, row, column], without align_corners.
#pragma once

#include <heddle/heddle.h>

namespace heddle::production {

/// For a scale of 2. Each pixel gathers the 4 by 4 gradients that it had a share in.
inline Tensor upsample_backward(const Tensor& grad) {
  const Tensor edged = pad(grad, {1, 1, 1, 1}, PadMode::replicate);
  const auto share = [](Expr k) { return select(k == 0 || k == 3, 0.25F, 0.75F); };
  const auto term = [&](Expr b, Expr c, Expr i, Expr j, Expr p, Expr q) {
    return edged(b, c, 2 * i + p, 2 * j + q) * (share(p) * share(q));
  };
  const Shape shape{grad.size(0), grad.size(1), grad.size(2) / 2, grad.size(3) / 2};
  return reduce(shape, {4, 4}, Reducer::sum(), term).to(grad.type());
}

/// For an image of the gradient's size and layout, with zeros outside. `grid` holds each sample's x
/// and y, from -1 to 1, and the sample's gradient is added to the four pixels around that point.
inline Tensor grid_sample_backward(const Tensor& grad, const Tensor& grid) {
  const Expr height = grad.size(2), width = grad.size(3);
  const auto entry = [&](Expr b, Expr i, Expr j, Expr corner, Expr c) {
    const Expr x = ((grid(b, i, j, 0) + 1) * width - 1) / 2;
    const Expr y = ((grid(b, i, j, 1) + 1) * height - 1) / 2;
    const Expr column = cast(i32, floor(x)) + corner % 2, row = cast(i32, floor(y)) + corner / 2;
    const Expr is_inside = column >= 0 && column < width && row >= 0 && row < height;
    const Expr weight = (1 - abs(x - column)) * (1 - abs(y - row));
    return Placed{is_inside, {b, c, row, column}, grad(b, c, i, j) * weight};
  };
  const Tensor zeros = Tensor::full(grad.shape(), 0, grad.type(), grad.layout());
  return accumulate(zeros, {{grad.size(0), height, width, 4, grad.size(1)}, entry});
}

}  // namespace heddle::production
