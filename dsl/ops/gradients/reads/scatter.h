// A share whose coordinates cannot be inverted is sent to its elements, in an order that is fixed.
#pragma once

#include "dsl/ops/gradients/reads/share.h"

namespace heddle::autodiff {

/// `base` with the share added, in the type of `base`. If `base` is all zeros, and no two points
/// can name one element, the values are just stored.
Tensor scattered(const std::string& name, const Tensor& base, bool is_zero, const Share& share);

/// Whether the coordinates are ranks, or the order of a sort, so that no two are alike.
bool is_one_to_one(const Share& share, const Shape& target);

/// The same share with coordinates that are simpler: those that a map computes are written out,
/// and the order of a grouping is undone.
Share with_coordinates_resolved(const Share& share);

/// The sum for each element of the target, if the forward pass has grouped the same coordinates.
std::optional<Expr> summed_by_grouping(const std::string& name, const Share& share,
                                       const Domain& target, const std::vector<Tensor>& forward);

/// For each coordinate, the axis of the domain that runs along it as a row does in `accumulate`,
/// or -1.
std::vector<int> row_axes_of(const Index& index, const Domain& domain, const Shape& target,
                             const Expr& condition);

}  // namespace heddle::autodiff
