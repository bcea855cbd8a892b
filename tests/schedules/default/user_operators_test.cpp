// Operators that are not in the library, each under the default schedule and under its author's.
#include "bench/user_operators.h"

#include <cmath>

#include "tests/support/pad_reference.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::HasSubstr;

HEDDLE_TEST_ON_EACH_TARGET(UserOperator);

void expect_one_kernel(const Module& module, const std::vector<Value>& inputs) {
  if (module.target().kind != Target::Kind::cpu)
    EXPECT_EQ(count_of(module.describe_call(inputs), "kernel "), 1) << module.loops();
}

double row_sum(const Array& x, int64_t row, const std::function<double(double)>& term) {
  double sum = 0;
  for (int64_t k = 0; k < x.shape()[1]; ++k) sum += term(x.get(row * x.shape()[1] + k));
  return sum;
}

void check_rms_norm(const Module& module, const Sizes& shape) {
  const Array x = random_values(bf16, shape);
  const Array weight = random_values(bf16, {shape[1]});
  double scale = 0;
  const Array want = tabulate(f64, shape, [&](const Sizes& i) {
    if (i[1] == 0)
      scale = 1 / std::sqrt(row_sum(x, i[0], [](double v) { return v * v; }) /
                                static_cast<double>(shape[1]) +
                            1e-6);
    return x.get(position_of(i, shape)) * scale * weight.get(i[1]);
  });
  EXPECT_TRUE(close_to(module.run({x, weight})[0], want, kOneRounding, 0));
  expect_one_kernel(module, {x, weight});
}

TEST_P(UserOperator, RmsNormByDefaultAndAWarpToARow) {
  const Tensor x = placeholder("x", {Size("n"), Size("d")}, bf16);
  const Tensor weight = placeholder("weight", {x.size(1)}, bf16);
  const auto [squares, y] = user::rms_norm(x, weight);
  Schedule s(y);
  const auto [block, row] = s[y].split(s[y].axis(0), 4);
  const auto [rest, vector] = s[y].split(s[y].axis(1), 8);
  s[y].bind(block, block_x)
      .bind(row, warp)
      .bind(s[y].split(rest, 32).inner, lane)
      .vectorize(vector);
  s[squares].compute_at(row).reduce_across(s[squares].reduce_axis(), lane, 32, 8);
  for (const Schedule& schedule : {default_schedule(y), s}) {
    const Module module = built(schedule, {x, weight, y});
    for (const Sizes& shape : {Sizes{6, 1280}, Sizes{5, 77}}) check_rms_norm(module, shape);
  }
}

TEST_P(UserOperator, RmsNormWithItsRowInTheRegistersOfABlock) {
  const Tensor x = placeholder("x", {Size("n"), 2048}, bf16);
  const Tensor weight = placeholder("weight", {2048}, bf16);
  const auto [squares, y] = user::rms_norm(x, weight);
  Schedule s(y);
  const Tensor held = s.cache_read(x, Memory::registers);
  const Loop row = s[y].axis(0);
  s[y].bind(row, block_x);
  for (const Tensor& tensor : {y, held}) {
    const auto [rest, vector] = s[tensor].split(s[tensor].axis(1), 8);
    const auto [round, thread] = s[tensor].split(rest, 64);
    s[tensor].unroll(round).bind(thread, thread_x).vectorize(vector);
  }
  s[held].compute_at(row);
  s[squares].compute_at(row).unroll(
      s[squares].reduce_across(s[squares].reduce_axis(), thread_x, 64, 8));
  const Module module = built(s, {x, weight, y});
  check_rms_norm(module, {3, 2048});
  if (runs_kernels()) EXPECT_THAT(first_variant(module), HasSubstr("Vec<bf16, 32> x_cache{};"));
}

TEST_P(UserOperator, SoftmaxByDefaultAndWithItsRowInSharedMemory) {
  for (const int width : {1000, 24, 70}) {
    const Tensor x = placeholder("x", {Size("n"), width}, bf16);
    const auto [peak, total, y] = user::softmax(x);
    Schedule s(y);
    const Tensor row = s.cache_read(x, Memory::shared);
    const Loop block = s[y].axis(0);
    s[y].bind(block, block_x).bind(s[y].split(s[y].axis(1), 96).inner, thread_x);
    s[row].compute_at(block).bind(s[row].split(s[row].axis(1), 96).inner, thread_x);
    for (const Tensor& each : {peak, total})
      s[each].compute_at(block).reduce_across(s[each].reduce_axis(), thread_x, 80, 2);

    const Array input = random_values(bf16, {5, width});
    input.set(3, -HUGE_VAL);
    input.set(width, 300);
    double sum = 0;
    const Array want = tabulate(f64, input.shape(), [&](const Sizes& i) {
      if (i[1] == 0) sum = row_sum(input, i[0], [](double v) { return std::exp(v); });
      return std::exp(input.get(position_of(i, input.shape()))) / sum;
    });
    for (const Schedule& schedule : {default_schedule(y), s}) {
      const Module module = built(schedule, {x, y});
      EXPECT_TRUE(close_to(module.run({input})[0], want, kOneRounding, 1e-37));
      expect_one_kernel(module, {input});
    }
  }
}

TEST_P(UserOperator, ATransposeMayHaveVectorsOnOneSideOnly) {
  for (const auto& [rows, columns] : {std::pair{64, 33}, std::pair{33, 64}}) {
    const Tensor x = placeholder("x", {rows, columns}, bf16);
    const Array input = random_values(bf16, {rows, columns});
    const Array got = built({x, permute(x, {1, 0})}).run({input})[0];
    EXPECT_TRUE(
        same_bits(got, tabulate(bf16, {columns, rows}, [&, width = columns](const Sizes& i) {
                    return input.get(i[1] * width + i[0]);
                  })));
  }
}

TEST_P(UserOperator, ATransposeThroughSharedMemory) {
  const Tensor x = placeholder("x", {Size("b"), Size("n"), Size("m")}, bf16);
  const Tensor y = permute(x, {0, 2, 1});
  Schedule s(y);
  const Tensor tile = s.cache_read(x, Memory::shared);
  const Tiles tiles = s[y].tile(s[y].axis(1), s[y].axis(2), 32, 32);
  s[y].bind(s[y].axis(0), block_z)
      .bind(tiles.outer_rows, block_y)
      .bind(tiles.outer_columns, block_x);
  s[y].bind(s[y].split(tiles.rows, 8).inner, thread_y).bind(tiles.columns, thread_x);
  s[tile].compute_at(tiles.outer_columns).row_pitch(34);
  s[tile].bind(s[tile].split(s[tile].axis(1), 8).inner, thread_y).bind(s[tile].axis(2), thread_x);
  for (const Schedule& schedule : {default_schedule(y), s}) {
    const Module module = built(schedule, {x, y});
    if (runs_kernels()) EXPECT_THAT(module.loops(), HasSubstr("in shared memory"));
    for (const Sizes& shape : {Sizes{2, 72, 136}, Sizes{3, 65, 7}}) {
      const Array input = random_bits(bf16, shape);
      const Sizes& strides = input.strides();
      EXPECT_TRUE(same_bits(
          module.run({input})[0],
          input.view({shape[0], shape[2], shape[1]}, {strides[0], strides[2], strides[1]})));
    }
  }
}

TEST_P(UserOperator, ADepthwiseConvolutionOnAPadThatIsNeverStored) {
  const Tensor x = placeholder("x", {Size("c"), Size("h"), Size("w")}, bf16);
  const Tensor taps = placeholder("taps", {x.size(0), 3, 3}, bf16);
  const Tensor padded = pad(x, {1, 1, 1, 1}, PadMode::replicate);
  const Tensor sum = reduce(
      "sum", x.shape(), {3, 3}, Reducer::sum(), [&](Expr c, Expr i, Expr j, Expr di, Expr dj) {
        return Halide::cast(f32, padded(c, i + di, j + dj)) * Halide::cast(f32, taps(c, di, dj));
      });
  const Tensor y = cast(bf16, sum);
  Schedule s(y);
  const Tiles tiles = s[y].tile(s[y].axis(1), s[y].axis(2), 8, 32);
  const auto [column, vector] = s[y].split(tiles.columns, 4);
  s[y].bind(s[y].axis(0), block_z)
      .bind(tiles.outer_rows, block_y)
      .bind(tiles.outer_columns, block_x);
  s[y].bind(tiles.rows, thread_y).bind(column, thread_x).vectorize(vector);
  s[sum].compute_at(column).reorder({s[sum].reduce_axis(0), s[sum].reduce_axis(1), s[sum].axis(2)});
  s[sum].unroll(s[sum].reduce_axis(0)).unroll(s[sum].reduce_axis(1)).vectorize(s[sum].axis(2));
  const auto [rest, across] =
      s[padded].split(s[padded].fuse({s[padded].axis(1), s[padded].axis(2)}), 8);
  s[padded]
      .compute_at(tiles.outer_columns)
      .bind(s[padded].split(rest, 8).inner, thread_y)
      .bind(across, thread_x);

  for (const Schedule& schedule : {default_schedule(y), s}) {
    const Module module = built(schedule, {x, taps, y});
    expect_one_kernel(module, {Array(x.type(), {2, 11, 40}), Array(taps.type(), {2, 3, 3})});
    for (const Sizes& shape : {Sizes{2, 11, 40}, Sizes{3, 1, 37}}) {
      const Array input = random_values(bf16, shape);
      const Array weights = random_values(bf16, {shape[0], 3, 3});
      const Array frame = reference_pad(input, {1, 1, 1, 1}, PadMode::replicate);
      const Array want = tabulate(f64, shape, [&](const Sizes& i) {
        double total = 0;
        for (int k = 0; k < 9; ++k)
          total += frame.get(position_of({i[0], i[1] + k / 3, i[2] + k % 3}, frame.shape())) *
                   weights.get(9 * i[0] + k);
        return total;
      });
      EXPECT_TRUE(close_to(module.run({input, weights})[0], want, kOneRounding, 1e-5));
      if (runs_kernels()) EXPECT_EQ(module.workspace_bytes({input, weights}), 0);
    }
  }
}

TEST_P(UserOperator, AMatrixProductByDefaultAndInTiles) {
  const Tensor a = placeholder("a", {Size("n"), Size("k")}, bf16);
  const Tensor b = placeholder("b", {a.size(1), Size("m")}, bf16);
  const Tensor c =
      reduce("c", {a.size(0), b.size(1)}, {a.size(1)}, Reducer::sum(), [&](Expr i, Expr j, Expr k) {
        return Halide::cast(f32, a(i, k)) * Halide::cast(f32, b(k, j));
      });
  Schedule s(c);
  const Tiles tiles = s[c].tile(s[c].axis(0), s[c].axis(1), 32, 32);
  const Tiles mine = s[c].tile(tiles.rows, tiles.columns, 4, 4);
  const auto [step, k] = s[c].split(s[c].reduce_axis(), 8);
  s[c].reorder({step, mine.outer_rows, mine.outer_columns, k, mine.rows, mine.columns});
  s[c].bind(tiles.outer_rows, block_y).bind(tiles.outer_columns, block_x);
  s[c].bind(mine.outer_rows, thread_y)
      .bind(mine.outer_columns, thread_x)
      .unroll(mine.rows)
      .vectorize(mine.columns);
  for (const Tensor& operand : {a, b}) {
    Stage tile = s[s.cache_read(operand, Memory::shared)];
    tile.compute_at(step)
        .bind(tile.split(tile.axis(0), 8).inner, thread_y)
        .bind(tile.split(tile.axis(1), 8).inner, thread_x);
  }
  for (const Schedule& schedule : {default_schedule(c), s}) {
    const Module module = built(schedule, {a, b, c});
    for (const Sizes& size : {Sizes{37, 21, 45}, Sizes{32, 16, 64}}) {
      const Array left = random_values(bf16, {size[0], size[1]});
      const Array right = random_values(bf16, {size[1], size[2]});
      const Array want = tabulate(f64, {size[0], size[2]}, [&](const Sizes& i) {
        double total = 0;
        for (int64_t t = 0; t < size[1]; ++t)
          total += left.get(i[0] * size[1] + t) * right.get(t * size[2] + i[1]);
        return total;
      });
      EXPECT_TRUE(close_to(module.run({left, right})[0], want, 1e-6, 1e-5));
    }
  }
}

TEST_P(UserOperator, ConcatAndElementwiseNeighboursFuseIntoOneKernel) {
  const Tensor a = placeholder("a", {Size("n"), Size("wa")}, bf16);
  const Tensor b = placeholder("b", {Size("nb"), Size("wb")}, bf16);
  const Tensor y = cast(f32, concat({silu(a), b, a}, -1));
  const Module module = built({a, b, y});
  expect_one_kernel(module, {Array(bf16, {2, 16}), Array(bf16, {2, 8})});
  for (const auto& [wa, wb] : {std::pair<int64_t, int64_t>{16, 8}, {5, 11}, {0, 9}}) {
    const Array left = random_values(bf16, {3, wa});
    const Array middle = random_values(bf16, {3, wb});
    std::vector<double> want;
    for (int64_t row = 0; row < 3; ++row) {
      for (int64_t j = 0; j < wa; ++j)
        want.push_back(left.get(row * wa + j) / (1 + std::exp(-left.get(row * wa + j))));
      for (int64_t j = 0; j < wb; ++j) want.push_back(middle.get(row * wb + j));
      for (int64_t j = 0; j < wa; ++j) want.push_back(left.get(row * wa + j));
    }
    EXPECT_TRUE(close_to(module.run({left, middle})[0], Array::of(f64, {3, 2 * wa + wb}, want),
                         kOneRounding, 0));
  }
  EXPECT_THAT([&] { module.run({Array(bf16, {2, 1}), Array(bf16, {3, 1})}); },
              refuses("b has size 3 on axis 0, but silu has 2"));
}

}  // namespace
}  // namespace heddle::test
