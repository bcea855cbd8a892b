// The steps that random pipelines are made of. Each adds operators, with their references.
#pragma once

#include "tests/properties/pipeline.h"

namespace heddle::test::pipelines {

/// Adds an input and a few steps to an empty pipeline. Throws Unsuitable if they do not fit.
void add_random_steps(Pipeline& pipeline, Recipe& recipe);

/// One of those that every step takes.
Type random_type(Dice& dice);
/// Now and then an fp8, a narrow integer or bool instead.
Type random_type_of_any_width(Dice& dice);
/// Some of the axes of `x`, with `axis` among them, in rising order.
std::vector<int> random_axes(Dice& dice, const Tensor& x, int axis);
/// As a user may give them: backwards, counted from the end, or for all axes none.
std::vector<int> as_given(Dice& dice, const Tensor& x, std::vector<int> axes);
/// The type of an operator of two tensors, as in PyTorch.
Type promoted(Type a, Type b);
/// Throws std::logic_error if it has another.
void expect_type(const Node& y, Type type);
/// `x.to(type)`, or `x` if that is its type.
Node as_type(Pipeline& p, const Node& x, Type type);
/// The bound for a new axis that takes the place of one of the axes of `x`.
int most_beside(const Tensor& x);
/// Any operator of these two, which broadcast against each other.
void add_operator_of(Pipeline& p, Dice& dice, const Node& x, const Node& y);

// Each works on `x`, and along `axis` if it needs one.

void add_arithmetic(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_residual(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_cast(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_stored_copy(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_difference(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_coordinate_bits(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_pad(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_pad_backward(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_permutation(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_concat(Pipeline& p, Dice& dice, const Node& x, int axis);

void add_operator(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_choice(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_function(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_statistic(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_sort(Pipeline& p, Dice& dice, const Node& x, int axis);

void add_reshape(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_slice(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_rotation(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_new_axis(Pipeline& p, Dice& dice, const Node& x, int axis);

void add_reduction(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_tuple_reduction(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_norm(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_scan(Pipeline& p, Dice& dice, const Node& x, int axis);
/// One that restarts at `firsts`, which marks places on `axis`.
void add_restarting_scan(Pipeline& p, Dice& dice, const Node& x, int axis, const Node& firsts);
void add_cumsum(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_mask(Pipeline& p, Dice& dice, const Node& x, int axis);

void add_selection(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_indexed_sum(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_accumulation(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_scatter(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_combination(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_combination_of_many(Pipeline& p, Dice& dice);
void add_tuple_combination(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_placement(Pipeline& p, Dice& dice, const Node& x, int axis);

void add_segments(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_segment_scan(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_groups(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_grouped_sum(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_bags(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_bags_backward(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_row_update(Pipeline& p, Dice& dice, const Node& x, int axis);

}  // namespace heddle::test::pipelines
