// The points at which an expression is evaluated, and tensors that are defined over them.
#pragma once

#include <heddle/reduce.h>

#include "dsl/ops/gradients/expressions/guard.h"

namespace heddle::autodiff {

struct Axis {
  Halide::Var var;
  Expr extent;
};
using Domain = std::vector<Axis>;

/// With new variables.
Domain domain_of(const Shape& shape);
Domain domain_of(const std::vector<Halide::Var>& axes, const Shape& shape);
/// `domain`, with its first axes in the order of `layout`.
Domain in_memory_order(Domain domain, const Layout& layout);
Domain joined(Domain first, const Domain& second);
Shape extents_of(const Domain& domain);
Index coordinates_of(const Domain& domain);
/// The position of the axis that `e` is, or -1.
int axis_of(const Expr& e, const Domain& domain);
bool moves_with(const Expr& e, const Axis& axis);
bool moves_with(const Expr& e, const Domain& domain);
/// Expressions of the domain's axes, at one of its points.
Values at_point(const Values& values, const Domain& domain, const Index& point);

/// The same without promises of bounds, which only hide what a coordinate is.
Expr without_promises(const Expr& e);
/// A derived expression reads only where the forward pass does, which was checked there. The proof
/// could not be repeated in other coordinates, so this promises it.
Expr with_reads_promised(const Expr& e, const Domain& domain);

Tensor map_over(const std::string& name, const Domain& domain, const Expr& element,
                const Layout& layout = {}, const std::vector<Requirement>& requirements = {});
Tensor sum_over(const std::string& name, const Domain& kept, const Domain& summed, const Expr& term,
                const Layout& layout = {});
/// Several of those in one pass.
std::vector<Tensor> sums_over(const std::string& name, const Domain& kept, const Domain& summed,
                              const Values& terms);
/// A sum of each of so many terms.
TupleReducer adding(size_t count, Type type);

/// Whether it is integer arithmetic on coordinates, Sizes and Scalars, with nothing from the data.
bool is_index_arithmetic(const Expr& e);
/// Such an expression, worked out in `type` throughout.
Expr retyped(const Expr& e, Type type);
/// Whether it has a product that looks meant to wrap around, as in a hash.
bool may_wrap(const Expr& root, const Domain& domain);
/// Its value, if it simplifies to a constant.
std::optional<int64_t> constant_in(const Expr& e);
/// For an inequality of such expressions, an i64 that is negative just where it is false.
Expr excess_of(const Expr& condition);
/// The value that a condition has at every point, if that can be shown.
std::optional<bool> decided(const Expr& condition, const Domain& domain);
/// With a condition for each part of an &&, and without those that always hold. Empty if one never
/// does.
std::optional<Guard> tidied(const Guard& guard, const Domain& domain);

}  // namespace heddle::autodiff
