// The library's operators. Each is written in the public DSL; docs/operators.md defines them.
#pragma once

#include <heddle/accumulate.h>

namespace heddle {

enum class PadMode { constant, replicate, reflect, circular };

/// `pads` holds before,after pairs from the last axis back. Each is an integer or an int32 Scalar,
/// and a negative one crops. The result keeps the layout of `x`.
Tensor pad(const Tensor& x, const std::vector<Expr>& pads, PadMode mode = PadMode::constant,
           double value = 0);
/// A constant pad with a value of the type of `x` that may be known only at run time.
Tensor pad(const Tensor& x, const std::vector<Expr>& pads, const Expr& value);

/// For each element of the unpadded tensor, the fp32 sum of the gradients that read it.
Tensor pad_backward(const Tensor& grad, const std::vector<Expr>& pads,
                    PadMode mode = PadMode::constant);

/// The running sum. Floats are summed in fp32 or wider and keep their type; integers give i64.
Tensor cumsum(const Tensor& x, int dim);

// A mask is bool or u8, and any byte but 0 is true. It and `x` broadcast against each other along
// the axes whose size is the constant 1.

Tensor masked_fill(const Tensor& x, const Tensor& mask, double value);
Tensor masked_fill(const Tensor& x, const Tensor& mask, const Expr& value);
inline Tensor masked_fill(const Tensor& x, const Tensor& mask, int value) {
  return masked_fill(x, mask, static_cast<double>(value));
}

/// The k-th true place takes the k-th element of `source`.
Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source);

struct Selection {
  Tensor values;  // the first `count` are the true places
  Tensor count;   // i64, of rank 0
};
/// Without a `capacity`, there is room for every element.
Selection masked_select(const Tensor& x, const Tensor& mask, const Expr& capacity = {});

struct MaskedScatterGradients {
  Tensor grad_x, grad_source;
};
MaskedScatterGradients masked_scatter_backward(const Tensor& grad, const Tensor& mask,
                                               const Expr& source_size);

// Indices are i32 or i64. One that is out of range is a fault in the data. A `grouping` that an
// earlier call made of `index` spares the sort, and the elements of `index` are then not read.

Tensor index_select(const Tensor& x, int dim, const Tensor& index);
Tensor gather(const Tensor& x, int dim, const Tensor& index);

/// `alpha` multiplies in fp32 or wider, and may be a Scalar. The grouping is from group_by.
Tensor index_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source,
                 const Expr& alpha = 1, Sum sum = Sum::deterministic,
                 const std::optional<Grouping>& grouping = {});
/// The same with no index.
Tensor index_add(const Tensor& x, int dim, const Grouping& grouping, const Tensor& source,
                 const Expr& alpha = 1);

/// The grouping for the three operators below. Of `x`, only the shape matters.
Grouping group_scatter(const std::string& name, const Tensor& x, int dim, const Tensor& index);

/// The last duplicate wins.
Tensor scatter(const Tensor& x, int dim, const Tensor& index, const Tensor& source,
               const std::optional<Grouping>& grouping = {});
Tensor scatter_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source,
                   Sum sum = Sum::deterministic, const std::optional<Grouping>& grouping = {});

enum class Reduce { sum, prod, mean, amax, amin };
Tensor scatter_reduce(const Tensor& x, int dim, const Tensor& index, const Tensor& source,
                      Reduce reduce, bool include_self = true,
                      const std::optional<Grouping>& grouping = {});

/// `function` of each element.
Tensor map(const std::string& name, const Tensor& x,
           const std::function<Expr(const Expr&)>& function);
// These choose among the overloads of a function such as `gelu`, or a program's own of that name.
inline Tensor map(const std::string& name, const Tensor& x, Expr (&function)(Expr)) {
  return map(name, x, std::function<Expr(const Expr&)>(function));
}
template <typename = void>
Tensor map(const std::string& name, const Tensor& x, Expr (&function)(const Expr&)) {
  return map(name, x, std::function<Expr(const Expr&)>(function));
}
Tensor cast(Type type, const Tensor& x);
Tensor silu(const Tensor& x);

/// Axis i of the result is axis order[i] of `x`. The result is row-major.
Tensor permute(const Tensor& x, const std::vector<int>& order);
Tensor concat(const std::vector<Tensor>& parts, int axis);

}  // namespace heddle
