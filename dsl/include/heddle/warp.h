// Warp collectives, as tensors. Each works along one axis of `x` with a constant size of at most
// 32, and takes every element type. Its meaning holds under any schedule. Where the root stage that
// it is inlined in has that axis bound, whole, to `lane` or `thread_x`, it becomes a shuffle or a
// vote; elsewhere each element reads what it needs.
#pragma once

#include <heddle/tensor.h>

namespace heddle {

/// Each lane takes the value of lane `source(index)`, modulo the size of the axis.
Tensor shuffle(const Tensor& x, int axis, const IndexFunction<Expr>& source);
Tensor broadcast(const Tensor& x, int axis, const Expr& source);
/// A lane whose source is outside the axis keeps its own value, as in CUDA.
Tensor shuffle_up(const Tensor& x, int axis, const Expr& distance);
Tensor shuffle_down(const Tensor& x, int axis, const Expr& distance);
Tensor shuffle_xor(const Tensor& x, int axis, const Expr& mask);

/// In every lane, a u32 whose bit i says whether lane i is not zero.
Tensor ballot(const Tensor& x, int axis);
/// In every lane, whether any lane, or all, are not zero.
Tensor any(const Tensor& x, int axis);
Tensor all(const Tensor& x, int axis);

}  // namespace heddle
