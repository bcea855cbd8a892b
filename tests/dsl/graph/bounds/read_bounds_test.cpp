#include <numeric>

#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using Halide::select;
using Numbers = std::vector<double>;

Module on_sim(const Tensor& y, const std::vector<Argument>& arguments) {
  return build(default_schedule(y), arguments, Target::sim());
}

// Each element holds its own position.
Array positions(int count) {
  Numbers all(count);
  std::iota(all.begin(), all.end(), 0);
  return Array::of(i32, {count}, all);
}

Numbers tabulated(int count, const std::function<int(int)>& value) {
  Numbers all(count);
  for (int i = 0; i < count; ++i) all[i] = value(i);
  return all;
}

TEST(ReadBounds, RefuseReadsOutsideATensor) {
  const Tensor x = placeholder("x", {4}, f32);
  const Tensor where = placeholder("where", {4}, i32);
  const Tensor past = compute("past", {4}, [&](Expr i) { return x(i + 1); });
  EXPECT_THAT([&] { on_sim(past, {x, past}); },
              refuses("past reads positions 1 to 4 on axis 0 of x, whose size is 4"));
  const Tensor wild = compute("wild", {4}, [&](Expr i) { return x(where(i)); });
  EXPECT_THAT([&] { on_sim(wild, {x, where, wild}); }, refuses("nothing bounds", "read_or"));

  const Tensor a = placeholder("a", {Size("n")}, f32);
  const Tensor b = placeholder("b", {Size("m")}, f32);
  const Tensor sum = compute("sum", a.shape(), [&](Expr i) { return a(i) + b(i); });
  const Module module = on_sim(sum, {a, b, sum});
  EXPECT_THAT([&] { module.run({Array(f32, {5}), Array(f32, {3})}); },
              refuses("positions 0 to 4", "of b, whose size is 3"));
}

TEST(ReadBounds, RefuseABitOrAChoiceThatLeavesTheTensor) {
  const Tensor x = placeholder("x", {5}, f32);
  const auto reading = [&](const std::function<Expr(Expr)>& place) {
    return [=] {
      const Tensor y = compute("y", {5}, [&](const Expr& i) { return x(place(i)); });
      on_sim(y, {x, y});
    };
  };
  EXPECT_THAT(reading([](const Expr& i) { return i ^ 1; }), refuses("y reads positions 0 to 5"));
  EXPECT_THAT(reading([](const Expr& i) { return i | 2; }), refuses("y reads positions 0 to 7"));
  EXPECT_THAT(reading([](const Expr& i) { return select(i < 3, i + 3, i - 3); }),
              refuses("y reads positions 3 to 5"));
  EXPECT_THAT(reading([](const Expr& i) { return select(i < 2, i + 3, i - 3); }),
              refuses("y reads positions -1 to 1"));
}

HEDDLE_TEST_ON_EACH_TARGET(Reads);

TEST_P(Reads, MayChangeTheBitsOfACoordinate) {
  const Tensor x = placeholder("x", {64}, i32);
  const auto check = [&](auto place) {
    const Tensor y = compute("y", {64}, [&](const Expr& i) { return x(place(i)); });
    EXPECT_EQ(built({x, y}).run({positions(64)})[0].values(), tabulated(64, place));
  };
  check([](auto i) { return i ^ 1; });
  check([](auto i) { return i | 5; });
  check([](auto i) { return (i >> 1) | ((i & 1) << 5); });
}

TEST_P(Reads, MayChooseASideOfTheAxis) {
  const Tensor x = placeholder("x", {Size("n")}, i32);
  const Expr half = x.size(0) / 2;
  const Tensor y = compute("y", x.shape(),
                           [&](const Expr& i) { return x(select(i < half, i + half, i - half)); });
  EXPECT_EQ(built({x, y}).run({positions(6)})[0].values(), (Numbers{3, 4, 5, 0, 1, 2}));
}

TEST_P(Reads, MayWrapAtAPeriodThatStandsForNoLimit) {
  const Tensor x = placeholder("x", {3}, i32);
  const Scalar period("period", i32);
  const Tensor y = compute("y", {3}, [&](const Expr& i) { return x(i % period); });
  const Module module = built({x, period, y});
  EXPECT_EQ(module.run({positions(3), 2})[0].values(), (Numbers{0, 1, 0}));
  EXPECT_EQ(module.run({positions(3), INT32_MAX})[0].values(), (Numbers{0, 1, 2}));
}

// Written out as a tree, this coordinate would have 2^40 parts.
TEST_P(Reads, MayUseEachPartOfACoordinateTwice) {
  const Tensor x = placeholder("x", {4096}, i32);
  const auto place = [](auto i) {
    for (int step = 0; step < 40; ++step) i = (i / 2 + i * 3) % 4096;
    return i;
  };
  const Tensor y = compute("y", {50}, [&](const Expr& i) { return x(place(i)); });
  EXPECT_EQ(built({x, y}).run({positions(4096)})[0].values(), tabulated(50, place));
}

}  // namespace
}  // namespace heddle::test
