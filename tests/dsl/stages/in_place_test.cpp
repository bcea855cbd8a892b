// What an in-place call reads is the old values, whatever the order of its outputs and its target.
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;

HEDDLE_TEST_ON_EACH_TARGET(InPlace);

Array counting() {
  return Array::of(f32, {3}, {1, 2, 3});
}

TEST_P(InPlace, AnotherOutputReadsTheOldValuesWithoutACopy) {
  const Tensor x = placeholder("x", {3}, f32);
  const Tensor y = map("y", x, [](const Expr& v) { return v * 2; });
  const Tensor total = reduce("total", x, 0, Reducer::sum());
  const Module module = built(default_schedule({y, total}), {in_place(x, y), total});
  const Arrays got = module.run({counting()});
  EXPECT_THAT(got[0].values(), ElementsAre(2, 4, 6));
  EXPECT_THAT(got[1].values(), ElementsAre(6));
  EXPECT_EQ(module.workspace_bytes({counting()}), 0);
}

TEST_P(InPlace, TwoArgumentsMayReadEachOther) {
  const Tensor a = placeholder("a", {3}, f32), b = placeholder("b", {3}, f32);
  const Tensor sum = compute("sum", {3}, [&](Expr i) { return a(i) + b(2 - i); });
  const Tensor product = compute("product", {3}, [&](Expr i) { return a(i) * b(i) * sum(0); });
  const Arrays got =
      built(default_schedule({sum, product}), {in_place(a, sum), in_place(b, product)})
          .run({counting(), counting()});
  EXPECT_THAT(got[0].values(), ElementsAre(4, 4, 4));
  EXPECT_THAT(got[1].values(), ElementsAre(4, 16, 36));
}

TEST_P(InPlace, AnEarlierKernelEndsARace) {
  const Tensor x = placeholder("x", {3}, f32);
  const Tensor flipped = compute("flipped", {3}, [&](Expr i) { return x(2 - i); });
  const Tensor y = map("y", flipped, [](const Expr& v) { return v + 1; });
  Schedule s(y);
  EXPECT_THAT([&] { built(s, {in_place(x, y)}); }, refuses("races with y", "compute_root"));
  s[flipped].compute_root();
  EXPECT_THAT(built(s, {in_place(x, y)}).run({counting()})[0].values(), ElementsAre(4, 3, 2));
}

TEST_P(InPlace, AnAxisOfOneElementIsNoRace) {
  const Tensor x = placeholder("x", {1, 3}, f32), mask = placeholder("mask", {1, 3}, boolean);
  const Module module = built({mask, in_place(x, masked_fill(x, mask, 7))});
  EXPECT_THAT(
      module.run({Array::of(boolean, {1, 3}, {0, 1, 0}), Array::of(f32, {1, 3}, {1, 2, 3})})[0]
          .values(),
      ElementsAre(1, 7, 3));
}

TEST_P(InPlace, AMeanOfIntegersCountsTheOldValue) {
  const Tensor x = placeholder("x", {3}, i32), index = placeholder("index", {3}, i32),
               source = placeholder("source", {3}, i32);
  const Module module =
      built({index, source, in_place(x, scatter_reduce(x, 0, index, source, Reduce::mean))});
  EXPECT_THAT(module
                  .run({Array::of(i32, {3}, {2, 0, 2}), Array::of(i32, {3}, {10, 20, 50}),
                        Array::of(i32, {3}, {2, 5, 30})})[0]
                  .values(),
              ElementsAre(11, 5, 30));
}

TEST_P(InPlace, AFusedSumOfOtherElementsIsNoRace) {
  const Tensor x = placeholder("x", {3}, f32);
  const Tensor total = reduce("total", x, 0, Reducer::sum());
  const Tensor y = compute("y", {3}, [&](Expr i) { return x(i) - total(); });
  EXPECT_THAT(built({in_place(x, y)}).run({counting()})[0].values(), ElementsAre(-5, -4, -3));
}

}  // namespace
}  // namespace heddle::test
