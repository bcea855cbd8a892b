// The steps that random pipelines are made of. Each adds operators, with their references.
#pragma once

#include "tests/properties/pipeline.h"

namespace heddle::test::pipelines {

/// Adds an input and a few steps to an empty pipeline. Throws Unsuitable if they do not fit.
void add_random_steps(Pipeline& pipeline, Recipe& recipe);

Type random_type(Dice& dice);
/// The bound for a new axis that takes the place of one of the axes of `x`.
int most_beside(const Tensor& x);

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

void add_reduction(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_norm(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_scan(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_cumsum(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_mask(Pipeline& p, Dice& dice, const Node& x, int axis);

void add_selection(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_indexed_sum(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_accumulation(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_scatter(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_combination(Pipeline& p, Dice& dice, const Node& x, int axis);

void add_segments(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_groups(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_grouped_sum(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_bags(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_bags_backward(Pipeline& p, Dice& dice, const Node& x, int axis);
void add_row_update(Pipeline& p, Dice& dice, const Node& x, int axis);

}  // namespace heddle::test::pipelines
