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

TEST_P(InPlace, AGuardedReadOfItsOwnRowIsNoRace) {
  const Tensor x = placeholder("x", {2, 3}, f32);
  const Tensor y =
      compute("y", x.shape(), [&](Expr i, Expr j) { return x.read_or({i, j ^ 1}, 7); });
  EXPECT_THAT(built({in_place(x, y)}).run({Array::of(f32, {2, 3}, {1, 2, 3, 4, 5, 6})})[0].values(),
              ElementsAre(2, 1, 7, 5, 4, 7));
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

// Pairs of elements `distance` apart trade places, and one changes its sign.
Tensor rotated(const Tensor& x, int distance) {
  const Tensor pairs = x.reshape({x.size(0), x.size(1), -1, 2, distance});
  return (pairs.flip(3) * (Tensor::arange(2).unsqueeze(1) * 2 - 1)).reshape(x.shape());
}

Array rotated(const Array& x, int distance) {
  return tabulate(x.type(), x.shape(), [&](Sizes i) {
    const int sign = i[2] / distance % 2 == 0 ? -1 : 1;
    i[2] -= int64_t{sign} * distance;
    return sign * x.get(position_of(i, x.shape()));
  });
}

TEST_P(InPlace, SlicesOfOneBufferArePermutedWithinRowsInOnePass) {
  const Size n("n");
  const Tensor q = placeholder("q", {n, 3, 128}, bf16), k = placeholder("k", {n, 1, 128}, bf16);
  const Tensor new_q = rotated(q, 64), new_k = rotated(k, 1);
  const Module module =
      built(default_schedule({new_q, new_k}), {in_place(q, new_q), in_place(k, new_k)});
  const Array packed = random_values(bf16, {7, 5, 128}), before = packed.copy();
  const auto heads = [](const Array& all, int first, int count) {
    return all.view({7, count, 128}, all.strides(), int64_t{first} * 128);
  };
  module.run({heads(packed, 0, 3), heads(packed, 3, 1)});
  EXPECT_TRUE(same_bits(heads(packed, 0, 3), rotated(heads(before, 0, 3), 64)));
  EXPECT_TRUE(same_bits(heads(packed, 3, 1), rotated(heads(before, 3, 1), 1)));
  EXPECT_TRUE(same_bits(heads(packed, 4, 1), heads(before, 4, 1)));
  EXPECT_THAT([&] { module.run({heads(packed, 0, 3), heads(packed, 2, 1)}); },
              refuses("(q) is written, but overlaps argument 1 (k)"));
  if (runs_kernels())
    EXPECT_EQ(module.workspace_bytes({heads(packed, 0, 3), heads(packed, 3, 1)}), 0);
}

TEST_P(InPlace, RowsOfAnyLengthAreFlippedAndOnlyLongOnesCopied) {
  const Tensor x = placeholder("x", {5, Size("d")}, f32);
  const Module module = built({in_place(x, x.flip(1))});
  for (const int64_t length : {0, 1, 333, 9000}) {
    const Array values = random_values(f32, {5, length});
    const Array want = tabulate(f32, {5, length}, [&](const Sizes& i) {
      return values.get(i[0] * length + length - 1 - i[1]);
    });
    if (runs_kernels()) EXPECT_EQ(module.workspace_bytes({values}) > 0, length == 9000);
    EXPECT_TRUE(same_bits(module.run({values})[0], want)) << length;
  }
}

TEST_P(InPlace, ARowIsReducedAndPermutedInOneKernel) {
  const Tensor x = placeholder("x", {3, 1000}, f32);
  const Module module = built({in_place(x, x.roll(1, 1) - x.max(1, true))});
  const Array values = tabulate(f32, {3, 1000}, [](const Sizes& i) { return i[0] * i[1]; });
  const Array want =
      tabulate(f32, {3, 1000}, [](const Sizes& i) { return i[0] * ((i[1] + 999) % 1000 - 999); });
  if (runs_kernels()) EXPECT_EQ(count_of(module.loops(), "kernel "), 1);
  EXPECT_TRUE(same_bits(module.run({values})[0], want));
}

TEST_P(InPlace, ASortMayReadAView) {
  const Tensor x = placeholder("x", {3}, f32);
  const Module module = built({in_place(x, x.flip(0).sort(0, true).values)});
  EXPECT_THAT(module.run({counting()})[0].values(), ElementsAre(3, 2, 1));
}

TEST_P(InPlace, APlacementMayReportAnEntryOutOfRange) {
  const Tensor cache = placeholder("cache", {3}, f32), slot = placeholder("slot", {2}, i64);
  const auto entry = [&](const Expr& t, const Expr& copy) {
    return Placed{slot(t) != -1 && copy == 4, {slot(t)}, cast(f32, t + 7)};
  };
  const Module module = built(
      {slot, in_place(cache, place_into("next", cache, {2, 5}, entry, OutOfRange::reported))});
  EXPECT_THAT(module.run({Array::of(i64, {2}, {-1, 2}), counting()})[0].values(),
              ElementsAre(1, 2, 8));
  const Array kept = counting();
  EXPECT_THAT([&] { module.run({Array::of(i64, {2}, {0, 0x1p32}), kept}); },
              refuses("next: slot holds 4294967296 at position 1, outside [0, 3)"));
  EXPECT_THAT(kept.values(), ElementsAre(1, 2, 3));
}

}  // namespace
}  // namespace heddle::test
