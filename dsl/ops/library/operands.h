// Checks that several operators make of their tensors. `name` is the operator's.
#pragma once

#include <heddle/segments.h>

#include "dsl/support/refuse.h"

namespace heddle::ops {

/// The axis that `dim` names, where rank 0 counts as one element.
int checked_dim(const std::string& name, int dim, const Tensor& x);
void check_index_type(const std::string& name, const Tensor& index);
void check_same_type(const std::string& name, const Tensor& x, const Tensor& other);

/// The first elements of `x` along each axis, for calls that meet the requirements.
Tensor requiring(const Tensor& x, const Shape& shape, const std::vector<Requirement>& requirements);
/// `x`, which must have this shape.
Tensor with_shape(const std::string& name, const Tensor& x, const Shape& shape);

/// `given`, which must be a grouping of this many entries by this many keys.
std::optional<Grouping> checked_grouping(const std::string& name,
                                         const std::optional<Grouping>& given, const Expr& entries,
                                         const Expr& key_count);

}  // namespace heddle::ops
