// Users' own reducers, whose values depend on each other.
#include <cmath>

#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using State = Reducer::State;
using ::testing::Each;
using ::testing::ElementsAre;

Reducer argmin() {
  return {[](const Expr& term, const Expr& position) { return State{term, position}; },
          [](const std::vector<Type>&) { return State{3e38F, -1}; },
          [](const State& a, const State& b) {
            return State{Halide::min(a[0], b[0]), Halide::select(b[0] < a[0], b[1], a[1])};
          },
          [](const State& state) { return state[1]; }};
}

Reducer variance() {
  return {[](const Expr& term, const Expr&) { return State{1.0F, term, 0.0F}; },
          [](const std::vector<Type>&) { return State{0.0F, 0.0F, 0.0F}; },
          [](const State& a, const State& b) {
            const Expr n = a[0] + b[0], step = b[1] - a[1];
            const Expr share = if_then_else(n == 0, 0.0F, b[0] / n);
            return State{n, a[1] + step * share, a[2] + b[2] + step * step * a[0] * share};
          },
          [](const State& state) { return state[2] / state[0]; }};
}

HEDDLE_TEST_ON_EACH_TARGET(Reducers);

TEST_P(Reducers, TakeEachNewValueFromTheOldState) {
  const Tensor x = placeholder("x", {2, 4096}, f32);
  const Tensor least = reduce("least", x, 1, argmin());
  const Tensor running = scan("running", x, 1, argmin());
  const Tensor spread = reduce("spread", x, 1, variance());
  const Array falling = tabulate(f32, {2, 4096}, [](const Sizes& i) { return 4096 - i[1]; });
  const Arrays got =
      built(default_schedule({least, running, spread}), {x, least, running, spread}).run({falling});
  EXPECT_THAT(got[0].values(), Each(4095));
  EXPECT_TRUE(same_bits(got[1], tabulate(i32, {2, 4096}, [](const Sizes& i) { return i[1]; })));
  EXPECT_THAT(got[2].values(), Each(::testing::DoubleNear((4096.0 * 4096 - 1) / 12, 10)));
}

TEST_P(Reducers, ThatDoNotCommuteHaveATotal) {
  // The digits of a number: its value, and the power of ten that it takes up.
  const Reducer digits{
      [](const Expr& term, const Expr&) { return State{term, 10}; },
      [](const std::vector<Type>&) { return State{0, 1}; },
      [](const State& a, const State& b) { return State{a[0] * b[1] + b[0], a[1] * b[1]}; },
      [](const State& state) { return state[0]; }, false};
  const Tensor x = placeholder("x", {Size("n")}, i32);
  const Module module =
      built({x, scan_total("number", scan("running", x, 0, digits, ScanKind::exclusive))});
  EXPECT_THAT(module.run({Array::of(i32, {4}, {1, 9, 8, 4})})[0].values(), ElementsAre(1984));
  EXPECT_THAT(module.run({Array(i32, {0})})[0].values(), ElementsAre(0));
}

TEST_P(Reducers, TheTotalsOfASplitScanMayBeStreamed) {
  const Tensor x = placeholder("x", {100, Size("n")}, f32),
               running = scan("running", x, 1, Reducer::sum());
  const Tensor y = map("y", scan_total("total", running), [](const Expr& v) { return v + 1; });
  const Array ones = Array::of(f32, {100, 3}, std::vector<double>(300, 1));
  EXPECT_THAT(built(default_schedule({running, y}), {x, running, y}).run({ones})[1].values(),
              Each(4));
}

TEST_P(Reducers, MayUseAScalar) {
  const Scalar cap("cap", i32);
  Reducer capped = Reducer::sum();
  capped.combine = [=](const State& a, const State& b) {
    return State{Halide::min(a[0] + b[0], cap)};
  };
  const Tensor x = placeholder("x", {500}, i32), y = reduce("y", x, 0, capped);
  const Module module = built({x, cap, y});
  const Array ones = Array::of(i32, {500}, std::vector<double>(500, 1));
  EXPECT_THAT(module.run({ones, 77})[0].values(), ElementsAre(77));
  EXPECT_THAT(module.run({ones, INT32_MAX})[0].values(), ElementsAre(500));
}

TEST_P(Reducers, RefuseMoreTermsThanAPositionCounts) {
  const Tensor x = placeholder("x", {Size("n"), Size("d")}, f32);
  const Tensor y =
      reduce("y", {}, x.shape(), Reducer::argmax(), [&](const Index& i) { return x(i); });
  const Array repeated = Array(f32, {1}).view({32'769, 65'536}, {0, 0});
  EXPECT_THAT([&] { built({x, y}).run({repeated}); },
              refuses("y has 2147549184 terms", "positions, which are int32"));
}

}  // namespace
}  // namespace heddle::test
