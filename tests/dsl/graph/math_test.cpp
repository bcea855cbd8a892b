// Heddle's own math functions against long double, within the bounds that docs/dsl.md gives.
#include <cmath>

#include "tests/support/elementwise.h"

namespace heddle::test {
namespace {

using Real = long double;

struct Function {
  const char* name;
  Expr (*defined)(const Expr&);
  Real (*exact)(Real);
  double steps;  // in f32 and in f64
};

#define HEDDLE_AS_IN_C(name, steps)                                 \
  Function {                                                        \
    #name, heddle::name, [](Real x) { return std::name(x); }, steps \
  }
constexpr std::array kFunctions{
    Function{"rsqrt", heddle::rsqrt, [](Real x) { return 1 / std::sqrt(x); }, 2},
    HEDDLE_AS_IN_C(log1p, 2),
    HEDDLE_AS_IN_C(expm1, 2),
    HEDDLE_AS_IN_C(exp2, 2),
    HEDDLE_AS_IN_C(log2, 2),
    HEDDLE_AS_IN_C(erf, 2),
    HEDDLE_AS_IN_C(erfc, 5),
    Function{"softplus", heddle::softplus,
             [](Real x) { return x > 1000 ? x : std::log1p(std::exp(x)); }, 5},
    Function{"gelu", heddle::gelu, [](Real x) { return x * std::erfc(-x / std::sqrt(2.0L)) / 2; },
             8}};

// The distance from the correctly rounded result, in steps of `type` there.
double steps_off(Type type, double got, Real exact) {
  const double want = Array::of(type, {}, {static_cast<double>(exact)}).get(0);
  if (!std::isfinite(want) || !std::isfinite(got))
    return got == want || (std::isnan(got) && std::isnan(want)) ? 0 : HUGE_VAL;
  const int digits = type == f64 ? 52 : type == f32 ? 23 : type == f16 ? 10 : 7;
  const int least = type == f64 ? -1022 : type == f16 ? -14 : -126;
  return std::abs(got - want) /
         std::ldexp(1, std::max(want == 0 ? least : std::ilogb(want), least) - digits);
}

// Any bits at all, and as many values of the sizes at which the functions bend.
Array samples_of(Type type) {
  if (type.bits() == 16) return every_pattern(type);
  Array all = random_bits(type, {1 << 16});
  const Array usual = random_values(type, {1 << 15});
  for (int64_t i = 0; i < usual.count(); ++i) all.set(i, usual.get(i) * (i % 2 == 0 ? 1 : 12));
  int64_t at = 0;
  for (const double edge : {0.0, -0.0, -1.0, 1.0, HUGE_VAL, -HUGE_VAL}) all.set(at++, edge);
  return all;
}

HEDDLE_TEST_ELEMENTWISE(Math);

TEST_P(Math, EachFunctionIsWithinItsBoundInEveryFloatType) {
  for (const Type type : std::vector<Type>{bf16, f16, f32, f64}) {
    const Array x = samples_of(type);
    const Arrays got = applied({x}, [](const Values& v) {
      Values all;
      for (const Function& function : kFunctions) all.push_back(function.defined(v[0]));
      return all;
    });
    for (size_t k = 0; k < kFunctions.size(); ++k) {
      const Function& function = kFunctions[k];
      const std::vector<double> results = got[k].values();
      ASSERT_EQ(got[k].type(), type);
      for (int64_t i = 0; i < x.count(); ++i) {
        const double v = x.get(i);
        // The tail of a gelu magnifies the rounding of its argument.
        const double tail = k + 1 == kFunctions.size() && v < 0 ? 2 * v * v : 0;
        ASSERT_LE(steps_off(type, results[i], function.exact(v)),
                  type.bits() == 16 ? 1 : function.steps + std::min(tail, 4000.0))
            << function.name << " of the " << type_name(type) << " " << v << " is " << results[i];
      }
    }
  }
}

TEST_P(Math, SigmoidAndSiluOfAnF32AreWithinTheirBound) {
  const Array x = samples_of(f32);
  const Arrays got =
      applied({x}, [](const Values& v) { return Values{sigmoid(v[0]), silu(v[0])}; });
  for (int64_t i = 0; i < x.count(); ++i) {
    const Real v = x.get(i), exact = 1 / (1 + std::exp(-v));
    // Below that, the sigmoid is no normal number.
    if (!std::isfinite(v) || v < -87) continue;
    ASSERT_LE(steps_off(f32, got[0].get(i), exact), 8) << x.get(i);
    ASSERT_LE(steps_off(f32, got[1].get(i), v * exact), 8) << x.get(i);
  }
}

TEST_P(Math, FmodAndCopysignAreExact) {
  std::vector<Array> inputs;
  for (const Type type : std::vector<Type>{bf16, f16, f32, f64})
    inputs.insert(inputs.end(), {random_bits(type, {4096}), random_bits(type, {4096})});
  const Arrays got = applied(inputs, [](const Values& v) {
    Values all;
    for (size_t k = 0; k < v.size(); k += 2)
      all.insert(all.end(),
                 {fmod(v[k], v[k + 1]), copysign(v[k], select(v[k + 1] < 0, -0.0, 1.0))});
    return all;
  });
  for (size_t k = 0; k < inputs.size(); k += 2) {
    const Array &a = inputs[k], &b = inputs[k + 1];
    EXPECT_TRUE(same_values(got[k], tabulate(a.type(), {4096}, [&](const Sizes& i) {
                              return std::fmod(a.get(i[0]), b.get(i[0]));
                            })));
    EXPECT_TRUE(same_values(got[k + 1], tabulate(got[k + 1].type(), {4096}, [&](const Sizes& i) {
                              return std::copysign(a.get(i[0]), b.get(i[0]) < 0 ? -1 : 1);
                            })));
  }
}

TEST_P(Math, AShiftToTheLeftWrapsAroundBeforeItIsCompared) {
  const Tensor x = placeholder("x", {1}, i32);
  const Tensor y = compute("y", {1}, [&](Expr j) {
    return select((x(j) << Expr(1)) > Expr(1), constant(i32, -2), j) / Expr(129);
  });
  EXPECT_EQ(built({x, y}).run({Array::of(i32, {1}, {2147483646})})[0].get(0), 0);
}

TEST_P(Math, IntegersGiveFloatsButForFmod) {
  const Arrays got = applied({Array::of(i32, {2}, {-7, 16})}, [](const Values& v) {
    return Values{fmod(v[0], 3), log2(abs(v[0] + 48))};
  });
  EXPECT_TRUE(same_bits(got[0], Array::of(i32, {2}, {-1, 1})));
  EXPECT_TRUE(close_to(got[1], Array::of(f32, {2}, {std::log2(41), 6}), 1e-6, 0));
}

HEDDLE_TEST_ON_EACH_TARGET(RandomNumbers);

// As Steele, Lea and Flood define it.
uint64_t split_mix(uint64_t& state) {
  uint64_t z = state += 0x9E3779B97F4A7C15;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
  z = (z ^ z >> 27) * 0x94D049BB133111EB;
  return z ^ z >> 31;
}

TEST_P(RandomNumbers, AreTheStreamOfTheSeedWhateverTheShape) {
  const Scalar seed("seed", i64);
  const Tensor y = Tensor::uniform({5, 37}, seed);
  const Module module = built({seed, y});
  for (const int64_t given : {int64_t{0}, int64_t{-3}, int64_t{1} << 40}) {
    auto state = static_cast<uint64_t>(given);
    state = split_mix(state);
    const Array want = tabulate(f32, {5, 37}, [&](const Sizes&) {
      return std::ldexp(static_cast<uint32_t>(split_mix(state)) >> 8, -24);
    });
    EXPECT_TRUE(same_bits(module.run({given})[0], want));
  }
}

TEST_P(RandomNumbers, DropoutAndStochasticRoundingHaveNoBias) {
  constexpr int kCount = 1 << 16;
  const Scalar seed("seed", i32);
  const Tensor x = Tensor::full({kCount}, 1 + 0x1p-7 * 0.3);
  const Tensor kept = where(Tensor::uniform(x.shape(), seed) >= 0.25, x / 0.75, 0).mean();
  const Tensor rounded = round_stochastically(x, seed).to(f32).mean();
  const Arrays got = built(default_schedule({kept, rounded}), {seed, kept, rounded}).run({7});
  // Five standard deviations.
  EXPECT_NEAR(got[0].get(0), 1 + 0x1p-7 * 0.3, 5 * 0.58 / 256);
  EXPECT_NEAR(got[1].get(0), 1 + 0x1p-7 * 0.3, 5 * 0x1p-7 * 0.46 / 256);
  EXPECT_THAT([] { Tensor::uniform({1}, 0.5F); }, refuses("seed", "are integers"));
}

}  // namespace
}  // namespace heddle::test
