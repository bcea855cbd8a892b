// How the operands of an elementwise operator agree on a type and a shape, by PyTorch's rules.
#pragma once

#include <heddle/tensor.h>

namespace heddle::algebra {

using Operands = std::vector<Tensor::Operand>;

/// Tensors of rank 0 count for less than the others, and numbers for less still: either decides the
/// type only if it is of a higher kind, such as a float beside integers.
Type common_type(const char* name, const Operands& operands);

/// The type in which functions of `type` are computed, and the one to which they are rounded.
Type wide_float(Type type);
Type as_float(Type type);

/// A tensor of `element` of the operands' values, which are broadcast against each other.
Tensor broadcast_map(const char* name, const Operands& operands,
                     const std::function<Expr(const Values&)>& element);

/// Of a tensor that is broadcast to the rank of `index`.
Expr element_at(const Tensor& x, const Index& index);

}  // namespace heddle::algebra
