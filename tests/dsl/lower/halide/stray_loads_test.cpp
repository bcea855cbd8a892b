// Halide lifts a load out of the loops that it does not depend on, and past the branches in them.
#include "tests/support/fenced.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

Fenced empty_rows() {
  return Fenced(Array(f32, {2, 0}));
}

Tensor minus_first(const Tensor& x) {
  return compute("shifted", x.shape(), [&](Expr i, Expr j) { return x(i, j) - x(0, 0); });
}

HEDDLE_TEST_ON_EACH_TARGET(StrayLoad);

TEST_P(StrayLoad, NoneComesFromAReductionWithoutTerms) {
  const Tensor x = placeholder("x", {2, Size("n")}, f32);
  const Tensor y = reduce("y", minus_first(x), 1, Reducer::sum());
  Schedule s(y);
  s[y].bind(s[y].axis(0), block_x);
  const Module module = built(s, {x, y});
  EXPECT_THAT(module.run({empty_rows().view()})[0].values(), ElementsAre(0, 0));
  EXPECT_THAT(module.run({Array::of(f32, {2, 2}, {1, 4, 2, 9})})[0].values(), ElementsAre(3, 9));
}

TEST_P(StrayLoad, NoneComesFromAnEmptyLoop) {
  const Tensor x = placeholder("x", {2, Size("n")}, f32), y = minus_first(x);
  Schedule s(y);
  s[y].bind(s[y].axis(0), block_x);
  const Module module = built(s, {x, y});
  EXPECT_EQ(module.run({empty_rows().view()})[0].shape(), Sizes({2, 0}));
  EXPECT_THAT(module.run({Array::of(f32, {2, 2}, {1, 4, 2, 9})})[0].values(),
              ElementsAre(0, 3, 1, 8));
}

TEST_P(StrayLoad, NoneComesFromAnEmptyStageInsideAnother) {
  const Tensor x = placeholder("x", {2, Size("n")}, f32), shifted = minus_first(x);
  const Tensor y = pad(shifted, {1, 1}, PadMode::constant);
  Schedule s(y);
  const Loop tiles = s[y].split(s[y].axis(1), 4).outer;
  s[y].bind(s[y].axis(0), block_x);
  s[shifted].compute_at(tiles);
  EXPECT_THAT(built(s, {x, y}).run({empty_rows().view()})[0].values(), ElementsAre(0, 0, 0, 0));
}

TEST_P(StrayLoad, NoneComesFromASkippedStage) {
  const Tensor x = placeholder("x", {4, 3}, f32), scale = placeholder("scale", {3}, f32);
  const Tensor scaled =
      compute("scaled", {4, 3}, [&](Expr i, Expr j) { return x(i, j) * scale(j); });
  const Tensor y = pad(scaled, {1, 1}, PadMode::constant);
  Schedule s(y);
  const Loop row = s[y].axis(0), column = s[y].axis(1);
  s[y].reorder({column, row}).bind(column, block_x);
  s[scaled].compute_at(row);
  const Array ones = tabulate(f32, {4, 3}, [](const Sizes&) { return 1; });
  const Array want = tabulate(f32, {4, 5}, [](const Sizes& i) { return i[1] % 4; });
  EXPECT_TRUE(
      same_bits(built(s, {x, scale, y}).run({ones, Array::of(f32, {3}, {1, 2, 3})})[0], want));
}

TEST_P(StrayLoad, ASkippedStageReportsNoFault) {
  const Tensor x = placeholder("x", {4, 3}, f32), index = placeholder("index", {3}, i32);
  const Tensor picked = index_select(x, 1, index), y = pad(picked, {1, 1}, PadMode::constant);
  Schedule s(y);
  const Loop row = s[y].axis(0), column = s[y].axis(1);
  s[y].reorder({column, row}).bind(column, block_x);
  s[picked].compute_at(row);
  const Array among_bad_ones = Array::of(i32, {5}, {9, 2, 1, 0, 9}).view({3}, {1}, 1);
  EXPECT_THAT(built(s, {x, index, y}).run({Array(f32, {4, 3}), among_bad_ones})[0].values(),
              Each(0));
}

}  // namespace
}  // namespace heddle::test
