// Recurrences, as scans.
#pragma once

#include <heddle/heddle.h>

namespace heddle::production {

/// h[t] = a[t] * h[t - 1] + b[t] on [batch, time, channel], from h = 0. Each step is an affine map,
/// and two of them in turn make another, so the steps may be combined in any grouping.
inline Tensor linear_recurrence(const Tensor& a, const Tensor& b) {
  TupleReducer affine;
  affine.identity = [](const std::vector<Type>&) { return Values{1.0F, 0.0F}; };
  affine.combine = [](const Values& p, const Values& q) {
    return Values{p[0] * q[0], fma(p[1], q[0], q[1])};
  };
  affine.result = [&](const Values& state) { return Values{cast(b.type(), state[1])}; };
  affine.is_commutative = false;
  return scan({a.to(f32), b.to(f32)}, 1, affine)[0];
}

/// What is still to come along axis 1, such as the returns of rewards.
inline Tensor sum_to_go(const Tensor& x) {
  return scan("to_go", x, 1, Reducer::sum(), ScanOptions().reversed()).to(x.type());
}

}  // namespace heddle::production
