// The rules of single operations, against differences of the C library's functions.
#include <cmath>

#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using Real = long double;
using ::testing::ElementsAre;

class GradientsOfExpressions : public OnEachTarget {
 protected:
  using Function = std::function<Expr(const Expr&, const Expr&)>;

  // Row k of the result is function k of both rows k. Gives the slopes by both arguments.
  static Arrays slopes(const std::vector<Function>& functions, const Array& a, const Array& b) {
    const Tensor x = placeholder("x", shape_of(a.shape()), a.type());
    const Tensor z = placeholder("z", x.shape(), a.type());
    const Tensor y = compute("y", x.shape(), [&](const Expr& k, const Expr& i) {
      Expr chosen = cast(x.type(), 0);
      for (int row = 0; row < static_cast<int>(functions.size()); ++row)
        chosen = select(k == row, cast(x.type(), functions[row](x(k, i), z(k, i))), chosen);
      return chosen;
    });
    const std::vector<Tensor> g = gradients({y}, {Tensor::full(x.shape(), 1)}, {x, z});
    return built(default_schedule(g), {x, z, g[0], g[1]}).run({a, b});
  }

  struct Smooth {
    Function function;
    std::function<Real(Real, Real)> reference;
  };

  static void expect_slopes(Type type, const std::vector<Smooth>& all,
                            const std::vector<double>& at, double tolerance) {
    std::vector<Function> functions;
    for (const Smooth& each : all) functions.push_back(each.function);
    const Sizes shape{static_cast<int64_t>(all.size()), static_cast<int64_t>(at.size())};
    const Array a = tabulate(type, shape, [&](const Sizes& i) { return at[i[1]]; });
    const Array b = tabulate(type, shape, [&](const Sizes& i) { return 0.23 + 0.5 * i[1]; });
    const Arrays got = slopes(functions, a, b);
    for (const int side : {0, 1}) {
      const Array want = tabulate(f64, shape, [&](const Sizes& i) {
        const Real x = a.get(i[1]), z = b.get(i[1]), dx = side == 0 ? 1e-6L : 0, dz = 1e-6L - dx;
        const auto& f = all[i[0]].reference;
        return static_cast<double>((f(x + dx, z + dz) - f(x - dx, z - dz)) / 2e-6L);
      });
      EXPECT_TRUE(close_to(got[side], want, tolerance, 1e-10)) << type_name(type) << " " << side;
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, GradientsOfExpressions,
                         ::testing::Values(Target::Kind::cpu, Target::Kind::sim,
                                           Target::Kind::cuda),
                         target_label);

#define HEDDLE_PAIR(expression, reference)                                            \
  Smooth {                                                                            \
    [](const Expr& x, [[maybe_unused]] const Expr& z) -> Expr { return expression; }, \
        [](Real x, [[maybe_unused]] Real z) -> Real { return reference; }             \
  }
#define HEDDLE_AS_IN_C(name) HEDDLE_PAIR(name(x), std::name(x))

TEST_P(GradientsOfExpressions, OfEachMathFunction) {
  const std::vector<Smooth> all{HEDDLE_AS_IN_C(exp),
                                HEDDLE_AS_IN_C(exp2),
                                HEDDLE_AS_IN_C(expm1),
                                HEDDLE_AS_IN_C(log),
                                HEDDLE_AS_IN_C(log2),
                                HEDDLE_AS_IN_C(log1p),
                                HEDDLE_AS_IN_C(sqrt),
                                HEDDLE_AS_IN_C(sin),
                                HEDDLE_AS_IN_C(cos),
                                HEDDLE_AS_IN_C(tan),
                                HEDDLE_AS_IN_C(asin),
                                HEDDLE_AS_IN_C(acos),
                                HEDDLE_AS_IN_C(atan),
                                HEDDLE_AS_IN_C(sinh),
                                HEDDLE_AS_IN_C(cosh),
                                HEDDLE_AS_IN_C(tanh),
                                HEDDLE_AS_IN_C(asinh),
                                HEDDLE_AS_IN_C(atanh),
                                HEDDLE_AS_IN_C(erfc),
                                HEDDLE_AS_IN_C(floor),
                                HEDDLE_AS_IN_C(ceil),
                                HEDDLE_AS_IN_C(trunc),
                                HEDDLE_AS_IN_C(round),
                                HEDDLE_PAIR(acosh(x + 1), std::acosh(x + 1)),
                                HEDDLE_PAIR(heddle::erf(x), std::erf(x)),
                                HEDDLE_PAIR(Halide::erf(x), std::erf(x)),
                                HEDDLE_PAIR(approx_exp(x), std::exp(x)),
                                HEDDLE_PAIR(rsqrt(x), 1 / std::sqrt(x)),
                                HEDDLE_PAIR(Halide::fast_inverse(x), 1 / x),
                                HEDDLE_PAIR(gelu(x), x * std::erfc(-x / std::sqrt(2.0L)) / 2),
                                HEDDLE_PAIR(pow(x, z), std::pow(x, z)),
                                HEDDLE_PAIR(atan2(x, z), std::atan2(x, z)),
                                HEDDLE_PAIR(hypot(x, z), std::hypot(x, z)),
                                HEDDLE_PAIR(fmod(x * -9, z), std::fmod(x * -9, z)),
                                HEDDLE_PAIR(x * -9 % z, x * -9 - std::floor(x * -9 / z) * z),
                                HEDDLE_PAIR(copysign(x, z - 1), std::copysign(x, z - 1)),
                                HEDDLE_PAIR(fma(x, z, x) / (z + 1) - z / x, x - z / x + 0 * z),
                                HEDDLE_PAIR(lerp(x, z, x * z), x + (z - x) * x * z),
                                HEDDLE_PAIR(absd(x, z), std::abs(x - z)),
                                HEDDLE_PAIR(mux(cast(i32, z), {x, x * z, z}), z < 1 ? x : x * z),
                                HEDDLE_PAIR(rarely(z > 1, x * z, x), z > 1 ? x * z : x),
                                HEDDLE_PAIR(Halide::strict_float(x * z), x * z)};
  expect_slopes(f32, all, {0.1, 0.35, 0.6, 0.85}, 2e-5);
}

TEST_P(GradientsOfExpressions, OfSigmoidsHoldAtZeroAndInTheTails) {
  const std::vector<Smooth> all{HEDDLE_PAIR(sigmoid(x), 1 / (1 + std::exp(-x))),
                                HEDDLE_PAIR(silu(x), x / (1 + std::exp(-x))),
                                HEDDLE_PAIR(softplus(x), std::log1p(std::exp(x)))};
  const std::vector<double> at{-200, -90, -9, -0.5, 0, 2, 11, 200};
  expect_slopes(f32, all, at, 2e-5);
  expect_slopes(bf16, all, at, kOneRounding);
}

// The figures are those of PyTorch's formulas for maximum, minimum, abs, clamp and pow.
TEST_P(GradientsOfExpressions, AtKinksFollowPyTorch) {
  const std::vector<Function> functions{
      [](const Expr& x, const Expr& z) { return max(x, z); },
      [](const Expr& x, const Expr& z) { return min(x, z); },
      [](const Expr& x, const Expr&) { return abs(x); },
      [](const Expr& x, const Expr& z) { return clamp(x, z, z + 1); },
      [](const Expr& x, const Expr& z) { return min(max(x, z - 1), z); },
      [](const Expr& x, const Expr& z) { return pow(x * x, z + 1 - abs(x)); }};
  const Array a = tabulate(f32, {6, 3}, [](const Sizes& i) { return i[1] - 1; });
  const Arrays got = slopes(functions, a, Array(f32, {6, 3}));
  EXPECT_THAT(got[0].values(),
              ElementsAre(0, 0.5, 1, 1, 0.5, 0, -1, 0, 1, 0, 1, 1, 1, 1, 0, 0, 0, 0));
  EXPECT_THAT(got[1].values(),
              ElementsAre(1, 0.5, 0, 0, 0.5, 1, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0));
}

TEST_P(GradientsOfExpressions, OfWhatWasNotChosenAreZeroAcrossTensors) {
  const Tensor x = placeholder("x", {4, 2}, f32);
  const Tensor length = sqrt((x * x).sum(1));
  const Tensor y = where(length > 0, log(length), 0);
  const Tensor g = gradients({y}, {Tensor::full({4}, 50)}, {x})[0];
  const Array got = built({x, g}).run({Array::of(f32, {4, 2}, {0, 0, NAN, 1, 3, 4, 0, -2})})[0];
  EXPECT_TRUE(close_to(got, Array::of(f32, {4, 2}, {0, 0, 0, 0, 6, 8, 0, -25}), 1e-6, 0));
}

// In bf16, 256 + 1 is 256, so a sum that rounds at each step would stay there.
TEST_P(GradientsOfExpressions, AreSummedInFp32AndRoundedOnce) {
  const Tensor x = placeholder("x", {2}, bf16), index = placeholder("index", {20}, i32);
  const Tensor picked = index_select(x, 0, index);
  const std::vector<Tensor> outputs{x * 256,
                                    x + 1,
                                    picked,
                                    x.to(f8e5m2),
                                    x.to(f64).to(f8e4m3),
                                    round_stochastically(x.to(f32), 7)};
  std::vector<Tensor> ones;
  for (const Tensor& y : outputs) ones.push_back(Tensor::full(y.shape(), 1, y.type()));
  const Tensor g = gradients(outputs, ones, {x})[0];
  const Array picks = tabulate(i32, {20}, [](const Sizes& i) { return i[0] < 2 ? 0 : 1; });
  EXPECT_EQ(g.type(), bf16);
  EXPECT_THAT(built({x, index, g}).run({Array(bf16, {2}), picks})[0].values(),
              ElementsAre(262, 278));
}

}  // namespace
}  // namespace heddle::test
