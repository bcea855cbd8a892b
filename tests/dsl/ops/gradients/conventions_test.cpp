// Gradients where a function has no derivative. Each figure is what PyTorch 2.13's autograd gives
// for the sum of the same function, unless a comment says otherwise.
#include <cmath>

#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using Tensors = std::vector<Tensor>;
using Numbers = std::vector<std::vector<double>>;
constexpr double kNan = NAN, kInf = INFINITY;

::testing::AssertionResult has_slopes(const std::function<Tensor(const Tensors&)>& function,
                                      const Numbers& at, const Numbers& want) {
  Tensors inputs;
  std::vector<Value> values;
  for (const std::vector<double>& each : at) {
    const auto count = static_cast<int>(each.size());
    inputs.push_back(placeholder({count}, f32));
    values.emplace_back(Array::of(f32, {count}, each));
  }
  const Tensor y = function(inputs);
  const Tensors slopes = gradients({y}, {Tensor::full(y.shape(), 1)}, inputs);
  std::vector<Argument> arguments(inputs.begin(), inputs.end());
  arguments.insert(arguments.end(), slopes.begin(), slopes.end());
  const Arrays got = build(default_schedule(slopes), arguments, Target::cpu()).run(values);
  for (size_t i = 0; i < want.size(); ++i) {
    const auto matches = ::testing::Pointwise(::testing::NanSensitiveDoubleNear(1e-6), want[i]);
    if (!::testing::Value(got[i].values(), matches)) {
      return ::testing::AssertionFailure()
             << "input " << i << " has " << ::testing::PrintToString(got[i].values());
    }
  }
  return ::testing::AssertionSuccess();
}

#define HEDDLE_OF(expression) [](const Tensors& v) -> Tensor { return expression; }

TEST(GradientConventions, OfMaximumMinimumAndAbs) {
  const Numbers at{{-1, 0, 1, kNan, 0, kNan, kInf}, {0, 0, 0, 0, kNan, kNan, kInf}};
  const std::vector<double> greater{0, 0.5, 1, 1, 1, 1, 0.5}, less{1, 0.5, 0, 1, 1, 1, 0.5};
  EXPECT_TRUE(has_slopes(HEDDLE_OF(v[0].maximum(v[1])), at, {greater, less}));
  EXPECT_TRUE(has_slopes(HEDDLE_OF(v[0].minimum(v[1])), at, {less, greater}));
  EXPECT_TRUE(has_slopes(HEDDLE_OF(abs(v[0])), {{-1, -0.0, 0, 1, kNan}}, {{-1, 0, 0, 1, 0}}));
}

TEST(GradientConventions, OfClamp) {
  EXPECT_TRUE(
      has_slopes(HEDDLE_OF(v[0].clamp(0, 1)), {{-1, 0, 0.5, 1, 2, kNan}}, {{0, 1, 1, 1, 0, 0}}));
  const auto clamped = HEDDLE_OF(v[0].clamp(v[1], v[2]));
  EXPECT_TRUE(has_slopes(clamped, {{-1, 0, 1, 2, kNan}, {0, 0, 0, 0, 0}, {1, 1, 1, 1, 1}},
                         {{0, 1, 1, 0, 0}, {1, 0, 0, 0, 0}, {0, 0, 0, 1, 0}}));
  // Bounds that are equal, and then bounds that cross. Below equal bounds PyTorch gives the
  // gradient to neither, which is wrong for clamp(x, z, z).
  EXPECT_TRUE(has_slopes(clamped, {{-1, 0, 1, -1, 0.5, 2}, {0, 0, 0, 1, 1, 1}, {0, 0, 0, 0, 0, 0}},
                         {{0, 1, 0, 0, 0, 0}, {1, 0, 0, 0, 0, 0}, {0, 0, 1, 1, 1, 1}}));
}

TEST(GradientConventions, OfPowersAtZero) {
  EXPECT_TRUE(has_slopes(
      HEDDLE_OF(pow(v[0], v[1])), {{0, 0, 0, 0, 0, -2, -2, 2}, {0, 1, 2, 0.5, -1, 2, 0, 0}},
      {{0, 1, 0, kInf, -kInf, -4, 0, 0}, {0, 0, 0, 0, -kInf, kNan, kNan, M_LN2}}));
  EXPECT_TRUE(
      has_slopes(HEDDLE_OF(pow(v[0], 0) + pow(v[1], 1) + pow(v[2], 2) + pow(v[3], 0.5) +
                           pow(v[4], -1) + pow(0, v[5]) + sqrt(v[6]) + rsqrt(v[7]) + log(v[8])),
                 Numbers(9, {0}), {{0}, {1}, {0}, {kInf}, {-kInf}, {0}, {kInf}, {-kInf}, {kInf}}));
}

TEST(GradientConventions, OfAnglesSignsAndRemainders) {
  EXPECT_TRUE(
      has_slopes(HEDDLE_OF(atan2(v[0], v[1])), {{0, 0, 1}, {0, 1, 0}}, {{0, 1, 0}, {0, 0, -1}}));
  EXPECT_TRUE(has_slopes(HEDDLE_OF(copysign(v[0], v[1])), {{0, -2, 2}, {1, 1, -1}},
                         {{0, -1, -1}, {0, 0, 0}}));
  const Numbers at{{6, -7}, {3, 2}};
  EXPECT_TRUE(has_slopes(HEDDLE_OF(fmod(v[0], v[1])), at, {{1, 1}, {-2, 3}}));
  EXPECT_TRUE(has_slopes(HEDDLE_OF(v[0] % v[1]), at, {{1, 1}, {-2, 4}}));
  EXPECT_TRUE(has_slopes(HEDDLE_OF(v[0].floor_divide(v[1])), at, {{0, 0}, {0, 0}}));
}

// NaNs share a gradient as for PyTorch's max of a whole tensor. Its amax gives NaN to every term.
TEST(GradientConventions, OfExtremesThatAreNotFinite) {
  const auto first = HEDDLE_OF(reduce({v[0]}, 0, TupleReducer::max_and_position())[0]);
  const auto running = HEDDLE_OF(scan(v[0], 0, Reducer::max()));
  const Numbers nans{{3, kNan, 3, kNan}}, lowest{{-kInf, -kInf}};
  EXPECT_TRUE(has_slopes(HEDDLE_OF(v[0].max()), nans, {{0, 0.5, 0, 0.5}}));
  EXPECT_TRUE(has_slopes(HEDDLE_OF(v[0].max()), lowest, {{0.5, 0.5}}));
  EXPECT_TRUE(has_slopes(first, nans, {{0, 1, 0, 0}}));
  EXPECT_TRUE(has_slopes(first, lowest, {{1, 0}}));
  EXPECT_TRUE(has_slopes(running, nans, {{1, 2, 0, 1}}));
  EXPECT_TRUE(has_slopes(running, lowest, {{1, 1}}));
}

TEST(GradientConventions, OfTiesInMinimaAndStableSorts) {
  const Numbers at{{3, 1, 3, 3, 2, 3}};
  EXPECT_TRUE(has_slopes(HEDDLE_OF((-v[0]).min()), at, {{-0.25, 0, -0.25, -0.25, 0, -0.25}}));
  EXPECT_TRUE(has_slopes(HEDDLE_OF(scan(-v[0], 0, Reducer::min())), at, {{-2, 0, -1, -2, 0, -1}}));
  const auto ranked = [](const auto& sorted) {
    const auto& [values, places] = sorted;
    return values * (Tensor::arange(values.size(0)) + 1);
  };
  EXPECT_TRUE(
      has_slopes([&](const Tensors& v) { return ranked(v[0].sort()); }, at, {{3, 1, 4, 5, 2, 6}}));
  EXPECT_TRUE(has_slopes([&](const Tensors& v) { return ranked(v[0].sort(0, true)); }, at,
                         {{1, 6, 2, 3, 5, 4}}));
  // PyTorch's topk breaks ties in no fixed way, so this is the start of its stable sort.
  EXPECT_TRUE(
      has_slopes([&](const Tensors& v) { return ranked(v[0].topk(3)); }, at, {{1, 0, 2, 3, 0, 0}}));
}

TEST(GradientConventions, OfProductsWithZeros) {
  const auto both = HEDDLE_OF(reduce(v[0], 0, Reducer::prod()) + reduce(v[1], 0, Reducer::prod()));
  const auto running = HEDDLE_OF(scan(v[0], 0, Reducer::prod()) + scan(v[1], 0, Reducer::prod()));
  EXPECT_TRUE(has_slopes(both, {{2, 0, 3}, {0, 0, 3}}, {{0, 6, 0}, {0, 0, 0}}));
  EXPECT_TRUE(has_slopes(running, {{2, 0, 3}, {0, 0, 3}}, {{1, 8, 0}, {1, 0, 0}}));
}

TEST(GradientConventions, OfScatterReduce) {
  const auto has = [](Reduce reduce, bool includes_self, const Numbers& want) {
    const Tensor index = compute({5}, [](const Expr& i) { return cast(i32, i == 2 || i == 4); });
    return has_slopes(
        [&](const Tensors& v) {
          return scatter_reduce(v[0], 0, index, v[1], reduce, includes_self);
        },
        {{5, 0, 7}, {5, 5, 2, 5, 0}}, want);
  };
  constexpr double kThird = 1.0 / 3;
  EXPECT_TRUE(has(Reduce::amin, true, {{0.25, 0.5, 1}, {0.25, 0.25, 0, 0.25, 0.5}}));
  EXPECT_TRUE(has(Reduce::prod, true, {{125, 0, 1}, {125, 125, 0, 125, 0}}));
  EXPECT_TRUE(has(Reduce::prod, false, {{0, 0, 1}, {25, 25, 0, 25, 2}}));
  // PyTorch gives 0.25 here: it counts the old 5 among the ties, though that takes no part.
  EXPECT_TRUE(has(Reduce::amax, false, {{0, 0, 1}, {kThird, kThird, 1, kThird, 0}}));
}

}  // namespace
}  // namespace heddle::test
