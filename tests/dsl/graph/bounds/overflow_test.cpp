#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using Numbers = std::vector<double>;

Array positions(int count) {
  return tabulate(i32, {count}, [](const Sizes& i) { return i[0]; });
}

HEDDLE_TEST_ON_EACH_TARGET(Overflow);

TEST_P(Overflow, AShareOfASizeIsExactThoughItsProductIsNot) {
  const Size n("n");
  const Tensor x = placeholder("x", {n}, i32);
  const Expr share = n * 900'000'000 / 1'000'000'000;
  const auto of_ten = [&](const Tensor& y) {
    return built({x, y}).run({positions(10)})[0].values();
  };
  const Tensor head = x.slice(0, 0, share);
  EXPECT_EQ(of_ten(head.sum()), Numbers{36});
  EXPECT_EQ(of_ten(head.flip({0})), (Numbers{8, 7, 6, 5, 4, 3, 2, 1, 0}));
  EXPECT_EQ(of_ten(x.slice(0, share)), Numbers{9});
  EXPECT_EQ(of_ten(Tensor::arange(share, n + 1)), (Numbers{9, 10}));
  EXPECT_EQ(of_ten(x.reshape({share - 7, 5}).sum({1})), (Numbers{10, 35}));
  EXPECT_EQ(of_ten(compute("y", {share}, [&](const Expr& i) { return x(share - i); })),
            (Numbers{9, 8, 7, 6, 5, 4, 3, 2, 1}));
}

TEST_P(Overflow, AScalarMayStandForNoLimitInASize) {
  const Tensor x = placeholder("x", {Size("n")}, i32);
  const Scalar k("k", i32);
  const auto of_four = [&](const Tensor& y) {
    return built({x, k, y}).run({positions(4), INT32_MAX})[0].values();
  };
  EXPECT_EQ(of_four(x.slice(0, 1, 1 + k)), (Numbers{1, 2, 3}));
  EXPECT_EQ(of_four(x.slice(0, 0, k + 1).roll(1, 0)), (Numbers{3, 0, 1, 2}));
  EXPECT_EQ(of_four(x.slice(0, 0, 2 * k).to(f32).mean()), Numbers{1.5});
  EXPECT_EQ(of_four(x.slice(0, -k - 5).argmax()), Numbers{3});
  EXPECT_EQ(of_four(x.slice(0, k * 4 % 5)), Numbers{3});
  EXPECT_EQ(of_four(x.slice(0, (k / (1 << 30) + 4'000) / 2'000)), (Numbers{2, 3}));
  EXPECT_EQ(of_four(Tensor::arange((x.size(0) + k - 1) / k) + 77), Numbers{77});
}

TEST_P(Overflow, ASizeThatWrapsOnlyForTheLongestAxesRefusesThose) {
  const Tensor x = placeholder("x", {Size("n"), 0}, i32);
  const Module module = built({x, Tensor::arange((x.size(0) + 9) / (1 << 30))});
  EXPECT_EQ(module.run({Array(i32, {INT32_MAX - 9, 0})})[0].values(), Numbers{0});
  EXPECT_THAT([&] { module.run({Array(i32, {INT32_MAX - 8, 0})}); },
              refuses("a size of arange overflows int32 on the way, at 2147483648", "i64"));
}

TEST_P(Overflow, ACallIsRefusedIfAPositionWouldWrapOutOfItsTensor) {
  const Size n("n");
  const Tensor x = placeholder("x", {n}, i32);
  const Scalar k("k", i32);
  const Tensor y = compute("y", {n}, [&](const Expr& i) { return x(min(i + k, n - 1)); });
  const Module module = built({x, k, y});
  EXPECT_EQ(module.run({positions(3), INT32_MAX - 2})[0].values(), (Numbers{2, 2, 2}));
  EXPECT_THAT([&] { module.run({positions(3), INT32_MAX - 1}); },
              refuses("at which y reads axis 0 of x overflows int32 on the way, at 2147483648"));

  const Tensor resized = compute("resized", {4}, [&](const Expr& i) {
    return x(cast(i32, cast(i64, i) * n * 500'000'000 / 2'000'000'000));
  });
  EXPECT_EQ(built({x, resized}).run({positions(8)})[0].values(), (Numbers{0, 2, 4, 6}));
}

TEST_P(Overflow, DataThatWrapsAPositionReadsInsideTheTensor) {
  const Tensor table = placeholder("table", {13}, i32), v = placeholder("v", {4}, i32);
  const auto read_at = [&](const std::function<Expr(const Expr&)>& place) {
    const Tensor y = compute("y", {4}, [&](const Expr& i) { return table(place(v(i))); });
    const Array data = Array::of(i32, {4}, {3, 99, INT32_MIN, INT32_MAX});
    return built({table, v, y}).run({positions(13), data})[0].values();
  };
  EXPECT_EQ(read_at([](const Expr& e) { return min(cast(i32, Halide::abs(e)), 12); }),
            (Numbers{3, 12, 0, 12}));
  EXPECT_EQ(read_at([](const Expr& e) { return min(max(e, 0) + 1, 12); }), (Numbers{4, 12, 1, 0}));
}

}  // namespace
}  // namespace heddle::test
