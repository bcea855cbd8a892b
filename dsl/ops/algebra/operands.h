// How the operands of an elementwise operator agree on a type and a shape, by PyTorch's rules.
#pragma once

#include "dsl/ops/algebra/elements.h"

namespace heddle::algebra {

using Operands = std::vector<Tensor::Operand>;
using Elements = std::vector<Element>;

/// The type in which functions of `type` are computed, and the one to which they are rounded.
Type wide_float(Type type);
Type as_float(Type type);

/// Of the operands at one place.
Elements elements_of(const Operands& operands, const Values& values);

/// A tensor of `element` of the operands' values, which are broadcast against each other.
Tensor broadcast_map(const char* name, const Operands& operands,
                     const std::function<Expr(const Values&)>& element);

/// Of a tensor that is broadcast to the rank of `index`.
Expr element_at(const Tensor& x, const Index& index);

}  // namespace heddle::algebra
