// The library's operators. Each is written in the public DSL; docs/operators.md defines them.
#pragma once

#include <heddle/tensor.h>

namespace heddle {

enum class PadMode { constant, replicate, reflect, circular };

/// `pads` holds before,after pairs from the last axis back. Each is an integer or an int32 Scalar,
/// and a negative one crops. The result keeps the layout of `x`.
Tensor pad(const Tensor& x, const std::vector<Expr>& pads, PadMode mode = PadMode::constant,
           double value = 0);
/// A constant pad with a value of the type of `x` that may be known only at run time.
Tensor pad(const Tensor& x, const std::vector<Expr>& pads, const Expr& value);

/// `function` of each element.
Tensor map(const std::string& name, const Tensor& x,
           const std::function<Expr(const Expr&)>& function);
Tensor cast(Type type, const Tensor& x);
Tensor silu(const Tensor& x);

/// Axis i of the result is axis order[i] of `x`. The result is row-major.
Tensor permute(const Tensor& x, const std::vector<int>& order);
Tensor concat(const std::vector<Tensor>& parts, int axis);

}  // namespace heddle
