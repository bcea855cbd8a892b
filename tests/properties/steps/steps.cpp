#include "tests/properties/steps/steps.h"

namespace heddle::test::pipelines {
namespace {

enum class Takes {
  anything,
  numbers,       // floats, i32 and i64
  int_literals,  // those but fp8, beside which Halide cannot put an int
  floats,
  float_matrices,
};

struct Step {
  void (*add)(Pipeline&, Dice&, const Node&, int);
  int frequency;
  int cost;  // how much it slows a build, alone or by inlining its operand many times
  Takes takes = Takes::numbers;
};

constexpr int kMostSteps = 4, kMostCost = 6;

// The simplest come first.
std::vector<Step> steps_by_frequency() {
  const std::vector<Step> steps{{add_cast, 3, 0, Takes::anything},
                                {add_stored_copy, 1, 0, Takes::anything},
                                {add_arithmetic, 4, 1, Takes::int_literals},
                                {add_residual, 2, 1, Takes::int_literals},
                                {add_operator, 8, 1, Takes::anything},
                                {add_function, 2, 0, Takes::anything},
                                {add_choice, 2, 1, Takes::anything},
                                {add_permutation, 4, 0, Takes::anything},
                                {add_reshape, 3, 1, Takes::anything},
                                {add_slice, 3, 1, Takes::anything},
                                {add_rotation, 4, 1, Takes::anything},
                                {add_new_axis, 2, 1, Takes::anything},
                                {add_concat, 1, 1, Takes::anything},
                                {add_difference, 3, 1},
                                {add_coordinate_bits, 3, 1, Takes::int_literals},
                                {add_selection, 2, 1, Takes::anything},
                                {add_pad, 3, 2},
                                {add_reduction, 6, 1},
                                {add_tuple_reduction, 5, 2},
                                {add_statistic, 7, 2, Takes::anything},
                                {add_norm, 6, 2},
                                {add_cumsum, 1, 2},
                                {add_scan, 8, 2},
                                {add_mask, 3, 2},
                                {add_placement, 3, 2},
                                {add_sort, 6, 3, Takes::anything},
                                {add_accumulation, 8, 3},
                                {add_indexed_sum, 2, 3},
                                {add_scatter, 3, 4},
                                {add_combination, 2, 4},
                                {add_tuple_combination, 2, 4},
                                {add_segments, 4, 3},
                                {add_segment_scan, 2, 3},
                                {add_groups, 2, 4},
                                {add_grouped_sum, 1, 4},
                                {add_pad_backward, 2, 5, Takes::floats},
                                {add_bags, 2, 3, Takes::float_matrices},
                                {add_bags_backward, 1, 5, Takes::float_matrices},
                                {add_row_update, 3, 4, Takes::float_matrices}};
  std::vector<Step> repeated;
  for (const Step& step : steps) repeated.insert(repeated.end(), step.frequency, step);
  return repeated;
}

bool needs_cast(Takes takes, Type type) {
  if (takes == Takes::anything) return false;
  return type.is_float() ? type.bits() == 8 && takes == Takes::int_literals : type.bits() < 32;
}

bool suits(Takes takes, const Tensor& x) {
  if (takes < Takes::floats) return true;
  return x.type().is_float() &&
         (takes == Takes::floats || (x.rank() == 2 && x.type() != f64 && x.type().bits() > 8));
}

// As in a model: a symbolic batch, a few heads, and a constant width.
Extents batch_of_heads(Pipeline& p, Dice& dice) {
  Extents shape{p.symbolic_extent(9)};
  for (int left = dice.pick<int>({0, 1, 1, 1, 2}); left > 0; --left)
    shape.push_back(fixed_extent(dice.pick<int>({2, 3, 4, 8})));
  shape.push_back(fixed_extent(dice.pick<int>({2, 8, 16, 32, 64, 128, 128})));
  return shape;
}

Extents random_shape(Pipeline& p, Dice& dice, int rank) {
  const int longest = dice.between(0, rank - 1);
  const std::vector<int> most_of_longest{20'000, 4100, 257, 65, 33}, most{0, 65, 16, 8, 4};
  Extents shape;
  for (int axis = 0; axis < rank; ++axis)
    shape.push_back(p.random_extent(dice, (axis == longest ? most_of_longest : most)[rank - 1]));
  return shape;
}

// Mostly the latest result. An earlier one starts a branch, which ends in another output.
Node random_operand(const Pipeline& p, Dice& dice) {
  std::vector<Node> open{p.inputs[0]};
  for (const Operation& operation : p.operations) {
    if (operation.result.rank() > 0 && operation.kind != Kind::update)
      open.push_back(operation.result);
  }
  const bool branches = dice.one_in(4);
  const Node earlier = dice.pick(open);
  return branches ? earlier : open.back();
}

}  // namespace

Type random_type(Dice& dice) {
  return dice.pick<Type>({f32, f32, f32, f32, bf16, bf16, bf16, f16, f64, i32, i32, i64});
}

Type random_type_of_any_width(Dice& dice) {
  if (!dice.one_in(4)) return random_type(dice);
  return dice.pick<Type>({f8e4m3, f8e4m3, f8e4m3, f8e5m2, f8e5m2, f8e5m2, i8, i16, u8, boolean});
}

std::vector<int> random_axes(Dice& dice, const Tensor& x, int axis) {
  std::vector<int> axes;
  for (int other = 0; other < x.rank(); ++other) {
    if (dice.one_in(4) || other == axis) axes.push_back(other);
  }
  return axes;
}

std::vector<int> as_given(Dice& dice, const Tensor& x, std::vector<int> axes) {
  if (dice.one_in(2) && axes.size() == x.shape().size()) return {};
  if (dice.one_in(3)) std::reverse(axes.begin(), axes.end());
  for (int& axis : axes) axis -= dice.one_in(2) ? x.rank() : 0;
  return axes;
}

int most_beside(const Tensor& x) {
  return x.rank() == 1 ? 4100 : x.rank() == 2 ? 257 : 16;
}

void add_random_steps(Pipeline& pipeline, Recipe& recipe) {
  Dice first = recipe.dice("input");
  pipeline.start_part("input");
  const Type type = random_type_of_any_width(first);
  pipeline.has_symbolic_sizes = first.one_in(2);
  const bool has_heads = first.one_in(6);
  const int rank = first.pick<int>({1, 1, 2, 2, 2, 2, 3, 3, 4, 5});
  const Node input = pipeline.data_input(
      first, has_heads ? batch_of_heads(pipeline, first) : random_shape(pipeline, first, rank),
      type);

  const std::vector<Step> steps = steps_by_frequency();
  int cost = 0;
  if (Dice dice = recipe.dice("norm");
      dice.one_in(2) && has_heads && !needs_cast(Takes::numbers, type)) {
    pipeline.start_part("norm");
    add_norm(pipeline, dice, input, input.rank() - 1);
    cost = kMostCost / 2;
  }
  for (int number = 0; number < kMostSteps; ++number) {
    const std::string part = cat("step ", number);
    Dice dice = recipe.dice(part);
    if (!dice.all_but_one_in(3)) continue;
    const Step step = dice.pick(steps);
    Node x = random_operand(pipeline, dice);
    if (cost + step.cost > kMostCost) continue;
    cost += step.cost;
    pipeline.start_part(part);
    if (needs_cast(step.takes, x.type())) x = as_type(pipeline, x, random_type(dice));
    if (!suits(step.takes, x)) {
      const Type suitable = dice.pick<Type>({f32, bf16, f16});
      x = pipeline.data_input(dice, random_shape(pipeline, dice, 2), suitable);
    }
    const int from_last = dice.between(0, x.rank() - 1);
    step.add(pipeline, dice, x, x.rank() - 1 - (dice.all_but_one_in(3) ? from_last : 0));
  }
  // It comes last, since other steps would be slow on tensors so long.
  if (Dice dice = recipe.dice("many"); dice.one_in(30)) {
    pipeline.start_part("many");
    add_combination_of_many(pipeline, dice);
  }
  if (pipeline.operations.empty()) throw Unsuitable();
}

}  // namespace heddle::test::pipelines
