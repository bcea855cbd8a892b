// Operators as a user would write them, with nothing but the public API.
#pragma once

#include <heddle/heddle.h>

namespace heddle::user {

struct RmsNorm {
  Tensor squares, y;
};

inline RmsNorm rms_norm(const Tensor& x, const Tensor& weight) {
  const Expr width = x.size(1);
  const auto wide = [&](const Expr& i, const Expr& j) { return Halide::cast(f32, x(i, j)); };
  const Tensor squares =
      reduce("squares", {x.size(0)}, {width}, Reducer::sum(),
             [&](const Expr& i, const Expr& k) { return wide(i, k) * wide(i, k); });
  const Tensor y = compute("y", x.shape(), [&](const Expr& i, const Expr& j) {
    const Expr scale = Halide::fast_inverse_sqrt(squares(i) / Halide::cast(f32, width) + 1e-6F);
    return Halide::cast(x.type(), wide(i, j) * scale * Halide::cast(f32, weight(j)));
  });
  return {squares, y};
}

struct Softmax {
  Tensor peak, total, y;
};

inline Softmax softmax(const Tensor& x) {
  const Tensor peak = reduce("peak", x, 1, Reducer::max());
  const Tensor power = compute("power", x.shape(), [&](const Expr& i, const Expr& j) {
    return approx_exp(Halide::cast(f32, x(i, j)) - Halide::cast(f32, peak(i)));
  });
  const Tensor total = reduce("total", power, 1, Reducer::sum());
  const Tensor y = compute("y", x.shape(), [&](const Expr& i, const Expr& j) {
    return Halide::cast(x.type(), power(i, j) * Halide::fast_inverse(total(i)));
  });
  return {peak, total, y};
}

inline Tensor zeros(const Shape& shape, Type type) {
  return compute("zeros", shape, [&](const Index&) { return constant(type, 0); });
}

/// Each edge brings the row of its tail, scaled, to its head. No message is stored.
inline Tensor message_passing(const Tensor& x, const Tensor& weight, const Tensor& tail,
                              const Tensor& head) {
  const Tensor sent = index_select(x, 0, tail);
  const auto message = [&](const Expr& edge, const Expr& j) {
    return Placed{Halide::cast(boolean, 1), {head(edge), j}, sent(edge, j) * weight(edge)};
  };
  return accumulate("received", zeros(x.shape(), x.type()), {sent.shape(), message});
}

/// Sums the experts' weighted outputs for each token. A row whose token is -1 was dropped.
inline Tensor moe_combine(const Tensor& source, const Tensor& weight, const Tensor& token,
                          const Expr& tokens) {
  const auto share = [&](const Expr& row, const Expr& j) {
    return Placed{token(row) != -1, {token(row), j}, source(row, j) * weight(row)};
  };
  return accumulate("combined", zeros({tokens, source.size(1)}, source.type()),
                    {source.shape(), share});
}

}  // namespace heddle::user
