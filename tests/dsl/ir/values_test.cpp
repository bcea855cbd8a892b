// Values that a rewrite, a cast or a masked lane could change, each with its right answer.
#include <cmath>

#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using Halide::clamp;
using Halide::max;
using Halide::min;
using Halide::select;
using ::testing::Each;
using ::testing::ElementsAre;
using Numbers = std::vector<double>;
using Binary = std::function<Expr(const Expr&, const Expr&)>;

class Exactly : public OnEachTarget {
 protected:
  // The functions of a and b, in the whole vectors of a tensor and in its tail.
  static Numbers of(Type type, double a, double b, const std::vector<Binary>& functions) {
    constexpr int kLength = 17;
    const Tensor x = placeholder("x", {kLength}, type), z = placeholder("z", {kLength}, type);
    const Tensor y =
        compute("y", {static_cast<int>(functions.size()), kLength}, [&](Expr row, Expr i) {
          Expr value = cast(f64, x(i) + z(i));
          for (size_t at = 0; at < functions.size(); ++at)
            value =
                select(row == static_cast<int>(at), cast(f64, functions[at](x(i), z(i))), value);
          return value;
        });
    const auto all = [&](double value) {
      return Array::of(type, {kLength}, Numbers(kLength, value));
    };
    const Array got = built({x, z, y}).run({all(a), all(b)})[0];
    Numbers results;
    for (int64_t row = 0; row < got.shape()[0]; ++row) {
      results.push_back(got.get(row * kLength));
      EXPECT_EQ(got.get(row * kLength + kLength - 1), results.back()) << "function " << row;
    }
    return results;
  }
};
INSTANTIATE_TEST_SUITE_P(, Exactly,
                         ::testing::Values(Target::Kind::cpu, Target::Kind::sim,
                                           Target::Kind::cuda),
                         target_label);

#define HEDDLE_OF(value) \
  []([[maybe_unused]] const Expr& a, [[maybe_unused]] const Expr& b) { return Expr(value); }

TEST_P(Exactly, IntegersAtTheEndsOfTheirRange) {
  EXPECT_THAT(of(i32, 5, INT32_MAX,
                 {HEDDLE_OF(a - 1 < b), HEDDLE_OF(min(a - 3, b) + 3), HEDDLE_OF(b + 1 < b),
                  HEDDLE_OF(b * 2 / 2), HEDDLE_OF(clamp(-b - 1, 1, 100)),
                  HEDDLE_OF(clamp(-b, 1'000'000'000, 2'000'000'000)), HEDDLE_OF((-b - 1) % 3),
                  HEDDLE_OF((-b - 1) / -1), HEDDLE_OF(Halide::abs(-b - 1))}),
              ElementsAre(1, 5, 1, -1, 1, 1e9, 1, INT32_MIN, 0x1p31));
  EXPECT_THAT(of(i64, 5, -0x1p63,
                 {HEDDLE_OF(b < a + 1), HEDDLE_OF(max(a + 3, b) - 3), HEDDLE_OF(b / a % 2)}),
              ElementsAre(1, 5, 0));
}

TEST_P(Exactly, CoordinatesBesideAScalarThatMeansNoLimit) {
  const Size n("n");
  const Scalar limit("limit", i32), floor("floor", i32);
  const Tensor x = placeholder("x", {n}, i32);
  const Tensor y = compute("y", {min(n, limit)}, [&](Expr i) {
    const Expr inside = i - 1 < limit && i <= limit && i >= floor;
    return if_then_else(inside, x(min(i, limit)), -1) + min(i - 3, limit) + 3;
  });
  const Array tens = Array::of(i32, {20}, Numbers(20, 10));
  const Array got = built({x, limit, floor, y}).run({tens, INT32_MAX, INT32_MIN})[0];
  EXPECT_TRUE(same_bits(got, tabulate(i32, {20}, [](const Sizes& i) { return 10 + i[0]; })));
}

TEST_P(Exactly, AChoiceBetweenACoordinateAndAGreatConstant) {
  const Tensor x = placeholder("x", {37}, i32);
  const Array places = tabulate(i32, {37}, [](const Sizes& i) { return i[0]; });
  // Places 0 and 20 take the constant and the coordinate.
  const auto chosen = [&](const Binary& choose) {
    const Tensor y = compute("y", {37}, [&](Expr i) { return choose(x(i) > 9, i); });
    const Array got = built({x, y}).run({places})[0];
    return Numbers{got.get(0), got.get(20)};
  };
  EXPECT_THAT(chosen(HEDDLE_OF(select(a, b - 5, INT32_MAX))), ElementsAre(INT32_MAX, 15));
  EXPECT_THAT(chosen(HEDDLE_OF(select(a, b, INT32_MIN))), ElementsAre(INT32_MIN, 20));
  EXPECT_THAT(chosen(HEDDLE_OF(select(a, b * -1, INT32_MIN))), ElementsAre(INT32_MIN, -20));
  EXPECT_THAT(chosen(HEDDLE_OF(select(a, b - 2'000'000'000, 500'000'000))),
              ElementsAre(5e8, 20 - 2e9));
  EXPECT_THAT(chosen(HEDDLE_OF(select(a, b - 600'000'000, 600'000'000) * 3 / 7)),
              ElementsAre(257'142'857, -257'142'849));
  EXPECT_THAT(chosen(HEDDLE_OF(if_then_else(a, cast(i64, b) + 1, Expr(INT64_MIN)))),
              ElementsAre(-0x1p63, 21));
}

TEST_P(Exactly, TheExtremesOfCoordinatesBesideTheirIdentity) {
  const Tensor x = placeholder("x", {37}, i32);
  const Tensor after = compute("after", {37}, [](Expr i) { return i + 1; });
  const Tensor most = reduce("most", after, 0, Reducer::max());
  const Tensor least = reduce("least", {}, {37}, Reducer::min(), [](Expr i) { return i - 1; });
  const Tensor so_far = scan("so_far", after, 0, Reducer::max());
  const Tensor y = compute("y", {37}, [&](Expr i) { return x(i) + most() + least() + so_far(i); });
  EXPECT_TRUE(same_bits(built({x, y}).run({Array::of(i32, {37}, Numbers(37, 100))})[0],
                        tabulate(i32, {37}, [](const Sizes& i) { return 137 + i[0]; })));
}

TEST_P(Exactly, AHashOfACoordinateWrapsAround) {
  const Size n("n");
  const Tensor x = placeholder("x", {n}, i32);
  const Tensor y = compute("y", {n}, [&](Expr i) { return x(i * 1'000'000'007 % n); });
  const Array places = tabulate(i32, {37}, [](const Sizes& i) { return i[0]; });
  const Array want = tabulate(i32, {37}, [](const Sizes& i) {
    return (static_cast<int32_t>(i[0] * 1'000'000'007) % 37 + 37) % 37;
  });
  EXPECT_TRUE(same_bits(built({x, y}).run({places})[0], want));
}

TEST_P(Exactly, TheCoefficientsOfACoordinateWrapAround) {
  for (const auto& [n, length] : {std::pair<Expr, int>{Size("n"), 37}, {37, 37}, {0, 0}}) {
    for (const int divisor : {1, 8}) {
      const Tensor x = placeholder("x", {n}, i32);
      const Tensor y =
          compute("y", {n}, [&](Expr i) { return i / divisor * INT32_MAX + i / divisor; });
      const Array want = tabulate(
          i32, {length}, [&](const Sizes& i) { return i[0] / divisor % 2 == 0 ? 0 : INT32_MIN; });
      EXPECT_TRUE(same_bits(built({x, y}).run({Array(i32, {length})})[0], want));
    }
  }
}

TEST_P(Exactly, AQuotientRunsAgainstItsOwnCoordinate) {
  const auto forms = [](const auto& i) {
    return std::vector{i * -31 + i / 1'000'003,      i / 1'000'003 * 3 - i * 6,
                       i / 10'000'019 - i / 3,       (i + 5) / 1'000'003 - i,
                       i * -31 + i / INT32_MAX,      i - (i / 2665 + i * 602'248),
                       i - (i / 1'000'003 + i * 31), (i / 1'000'003 + i * 31) * -1};
  };
  const Tensor x = placeholder("x", {Size("n")}, i32);
  for (size_t form = 0; form < forms(0).size(); ++form) {
    const Tensor y = compute("y", x.shape(), [&](const Expr& i) { return forms(i)[form]; });
    Schedule schedule = form % 2 == 0 ? default_schedule(y) : Schedule(y);
    if (form % 2 == 1) schedule[y].bind(schedule[y].axis(0), block_x);
    const Array want = tabulate(i32, {3000}, [&](const Sizes& i) { return forms(i[0])[form]; });
    EXPECT_TRUE(same_values(built(schedule, {x, y}).run({Array(i32, {3000})})[0], want)) << form;
  }
}

TEST_P(Exactly, ACoordinateIsComparedWithASumOfItsQuotient) {
  const Tensor x = placeholder("x", {3000}, i32);
  for (const auto& [divisor, factor] : {std::pair{2665, 602'248}, {1'000'003, 31}}) {
    const Tensor y = compute("y", x.shape(), [&, d = divisor, k = factor](const Expr& i) {
      return cast(i32, i * 2 < i / d + i * k);
    });
    const Array want = tabulate(i32, {3000}, [](const Sizes& i) { return i[0] > 0 ? 1 : 0; });
    EXPECT_TRUE(same_values(built({x, y}).run({Array(i32, {3000})})[0], want)) << divisor;
  }
}

TEST_P(Exactly, TheRowOfAFlatLoopRunsAgainstItself) {
  const Tensor x = placeholder("x", {3000}, i32);
  for (const int factor : {500'000, 377'506'980}) {
    const Tensor y = compute("y", {5, 3000}, [&](const Expr& i, const Expr&) {
      return cast(i32, i < i * factor) + (i - max(i * factor, 7));
    });
    const Array want = tabulate(i32, {5, 3000}, [&](const Sizes& i) {
      return (i[0] > 0 ? 1 : 0) + i[0] - std::max<int64_t>(i[0] * factor, 7);
    });
    EXPECT_TRUE(same_values(built({x, y}).run({Array(i32, {3000})})[0], want)) << factor;
  }
}

TEST_P(Exactly, AFallingCoordinateHasAGreatModulus) {
  const Tensor x = placeholder("x", {1500}, i32);
  for (const std::array<int, 3> form :
       {std::array{-1'139'524, 0, 780'595'551}, {-2, 0, 2'156'110}, {1, -2, INT32_MAX}}) {
    const int k = form[0], c = form[1], m = form[2];
    const Tensor y = compute("y", x.shape(), [&](const Expr& i) { return (i * k + c) % m; });
    const Array want =
        tabulate(i32, {1500}, [&](const Sizes& i) { return ((i[0] * k + c) % m + m) % m; });
    EXPECT_TRUE(same_values(built({x, y}).run({Array(i32, {1500})})[0], want)) << m;
  }
}

TEST_P(Exactly, AConstantRemainderIsAddedToAQuotient) {
  const Tensor x = placeholder("x", {3000}, i32);
  const Tensor y = compute("y", x.shape(), [&](const Expr& i) {
    return x((x.size(0) % Expr(77'087'841) + i * i / 951'602) % 304);
  });
  const Array places = tabulate(i32, {3000}, [](const Sizes& i) { return i[0]; });
  const Array want =
      tabulate(i32, {3000}, [](const Sizes& i) { return (3000 + i[0] * i[0] / 951'602) % 304; });
  EXPECT_TRUE(same_values(built({x, y}).run({places})[0], want));
}

// A difference that is used twice gets a name, behind which only Halide's solver looks.
TEST_P(Exactly, ACoordinateCancelsInAnEquality) {
  const Tensor x = placeholder("x", {5, 3000}, i32);
  const Tensor y = reduce("y", {5}, {3000}, Reducer::sum(), [](const Expr& i, const Expr& j) {
    return select(i - j != i - 2, 1, 0) ^ (i - j);
  });
  const Array want = tabulate(i32, {5}, [](const Sizes& i) {
    int64_t sum = 0;
    for (int j = 0; j < 3000; ++j) sum += (j != 2 ? 1 : 0) ^ (i[0] - j);
    return sum;
  });
  EXPECT_TRUE(same_values(built({x, y}).run({Array(i32, {5, 3000})})[0], want));
}

TEST_P(Exactly, AQuotientOfADifferenceRoundsDown) {
  const Tensor x = placeholder("x", {9, 40}, i32);
  const Tensor y = compute("y", x.shape(), [](const Expr& i, const Expr& j) {
    return ((i * 4 - j) / 2 - i) * (i * 4 - j);
  });
  Schedule schedule(y);
  schedule[y].bind(schedule[y].axis(0), block_x).bind(schedule[y].axis(1), thread_x);
  const Array want = tabulate(i32, {9, 40}, [](const Sizes& i) {
    const int64_t half = (i[1] + 1) / 2;
    return (i[0] - half) * (i[0] * 4 - i[1]);
  });
  EXPECT_TRUE(same_values(built(schedule, {x, y}).run({Array(i32, {9, 40})})[0], want));
}

TEST_P(Exactly, WidenedBoolsAreComparedInTheirOwnLanes) {
  const Tensor mask = placeholder("mask", {3, 37}, boolean);
  const Array given = tabulate(boolean, {3, 37}, [](const Sizes& i) { return i[1] % 7 != 3; });
  const Array want =
      tabulate(boolean, {2, 3, 37}, [](const Sizes& i) { return i[0] == 0 && i[2] % 7 != 3; });
  for (const bool is_chosen : {false, true}) {
    const Tensor y = compute("y", {2, 3, 37}, [&](const Expr& k, const Expr& i, const Expr& j) {
      const Expr flag = is_chosen ? select(mask(i, j), cast(u8, 1), cast(u8, 0)) : mask(i, j);
      return select(k == 0, cast(i32, flag) == 1, i > constant(i32, 3));
    });
    EXPECT_TRUE(same_values(built({mask, y}).run({given})[0], want));
  }
}

TEST_P(Exactly, ASteepTermRunsAgainstAnotherOfItsCoordinate) {
  for (const Expr& n : {Expr(Size("n")), Expr(3)}) {
    const Tensor x = placeholder("x", {n}, i32);
    const Tensor y = compute("y", {n}, [&](const Expr& i) {
      const Expr steep = i * 700'000'000;
      return (steep - min(i, 1)) & (steep - cast(i32, i > 0)) & (steep - select(i > 0, 1, 0));
    });
    EXPECT_THAT(built({x, y}).run({Array(i32, {3})})[0].values(),
                ElementsAre(0, 699'999'999, 1'399'999'999));
  }
}

TEST_P(Exactly, AClampBoundsACoordinateOfAnyForm) {
  const Scalar bits("bits", i64);
  const Tensor x = placeholder("x", {Size("n")}, i32);
  const Tensor y =
      compute("y", {}, [&] { return x(clamp(cast(i32, bits & (bits >> 1)), 0, x.size(0) - 1)); });
  EXPECT_THAT(built({x, bits, y}).run({Array::of(i32, {3}, {4, 5, 6}), 3})[0].values(),
              ElementsAre(5));
}

TEST_P(Exactly, EveryCastHasItsEffect) {
  EXPECT_THAT(of(f32, 300, -1,
                 {HEDDLE_OF(cast(u8, cast(i32, a))), HEDDLE_OF(cast(u8, cast(i32, b))),
                  HEDDLE_OF(cast(u32, cast(i32, b))), HEDDLE_OF(cast(u8, a)),
                  HEDDLE_OF(Halide::saturating_cast(i8, b * NAN)),
                  HEDDLE_OF(cast(i32, cast(f16, cast(f32, cast(f64, a) * 1000))))}),
              ElementsAre(44, 255, UINT32_MAX, 255, 0, INT32_MAX));
  // Rounded to f32 first, this is a tie.
  EXPECT_THAT(of(f64, 1 + 0x1p-11 + 0x1p-40, 0,
                 {HEDDLE_OF(cast(f16, a)), HEDDLE_OF(cast(f16, cast(f32, a)))}),
              ElementsAre(1 + 0x1p-10, 1));
}

TEST_P(Exactly, CastsOfConstants) {
  EXPECT_THAT(of(f32, 0, 0,
                 {HEDDLE_OF(cast(boolean, 2)), HEDDLE_OF(Halide::cast(boolean, Expr(0.5F))),
                  HEDDLE_OF(cast(Type(u8), 300.0F)), HEDDLE_OF(heddle::cast(Type(u8), Expr(-1.0F))),
                  HEDDLE_OF(cast(i32, 3e9F)), HEDDLE_OF(cast(i64, NAN)), HEDDLE_OF(cast(u8, 300)),
                  HEDDLE_OF(cast(bf16, (int64_t{257} << 53) + 1))}),
              ElementsAre(1, 1, 255, 0, INT32_MAX, 0, 44, 258 * 0x1p53));
}

TEST_P(Exactly, NoDivisionTrapsAndNoShiftPassesTheWidth) {
  EXPECT_THAT(
      of(i32, -7, 2,
         {HEDDLE_OF(Halide::div_round_to_zero(a, b)), HEDDLE_OF(Halide::mod_round_to_zero(a, b)),
          HEDDLE_OF(Halide::div_round_to_zero(a, b - 2)), HEDDLE_OF(a / 0), HEDDLE_OF(a % 0),
          HEDDLE_OF(Halide::div_round_to_zero(b << 30, b - 3)), HEDDLE_OF(a >> b * 16),
          HEDDLE_OF(b << b * 16), HEDDLE_OF(b >> a)}),
      ElementsAre(-3, -1, 0, 0, 0, INT32_MIN, -1, 0, 256));
}

TEST_P(Exactly, FloatRemaindersAndErf) {
  EXPECT_THAT(
      of(f32, 1e9, INFINITY,
         {HEDDLE_OF(a % 7), HEDDLE_OF(a % -7), HEDDLE_OF(2.5F % b), HEDDLE_OF(1 / (-a % 5)),
          HEDDLE_OF(Halide::is_nan(a % 0)), HEDDLE_OF(Halide::erf(a)), HEDDLE_OF(Halide::erf(-b))}),
      ElementsAre(6, -1, 2.5, INFINITY, 1, 1, -1));
  EXPECT_THAT(of(f32, 1e9, 0,
                 {HEDDLE_OF(1 / Halide::erf(Expr(-0.0F))), HEDDLE_OF(Halide::erf(a + -0.0F)),
                  HEDDLE_OF(1 / Halide::erf(a * -0.0F)), HEDDLE_OF(1 / Halide::erf(Expr(0.0F)))}),
              ElementsAre(-INFINITY, 1, -INFINITY, INFINITY));
}

TEST_P(Exactly, TheRemainderOfAFiniteNumberByNaN) {
  EXPECT_THAT(of(i32, 31, 0,
                 {HEDDLE_OF(Halide::is_nan(cast(f32, a) % Expr(NAN))),
                  HEDDLE_OF(Halide::is_nan(cast(f64, a) % Expr(double{NAN})))}),
              Each(1));
}

TEST_P(Exactly, APowerOfAConstantIsAsNearAsAnyOther) {
  constexpr double kExponent = -8.0937509536743164;
  EXPECT_NEAR(
      of(f32, kExponent, 0, {HEDDLE_OF(Halide::pow(64.0F, a))})[0] / std::pow(64.0, kExponent), 1,
      0x1p-21);
}

TEST_P(Exactly, ZerosKeepTheirSigns) {
  for (const Type type : {Type(f32), Type(f64)}) {
    EXPECT_THAT(of(type, -0.0, 0,
                   {HEDDLE_OF(1 / Halide::abs(a)), HEDDLE_OF(1 / select(a == b, -0.0F, 0.0F)),
                    HEDDLE_OF(1 / (a + 0.0F)), HEDDLE_OF(1 / (a + -0.0F))}),
                ElementsAre(INFINITY, -INFINITY, INFINITY, -INFINITY));
  }
  const Tensor from_zero = compute(
      "from_zero", {2, 16}, [](const Expr& i, const Expr&) { return 0.0F - Halide::cast(f32, i); });
  EXPECT_FALSE(std::signbit(built({from_zero}).run({})[0].get(0)));
  const Tensor x = placeholder("x", {1, 2}, bf16), source = placeholder("source", {1, 2}, bf16);
  const Tensor row = placeholder("row", {1}, i64), places = placeholder("places", {1, 2}, i64);
  const Tensor added = index_add(x, 0, row, source);
  const Tensor mean = scatter_reduce(x, 0, places, source, Reduce::mean);
  const Array zeros = Array::of(bf16, {1, 2}, {-0.0, -0.0});
  const Arrays got = built(default_schedule({added, mean}), {x, source, row, places, added, mean})
                         .run({zeros, zeros, Array(i64, {1}), Array(i64, {1, 2})});
  for (const Array& result : got) EXPECT_TRUE(same_bits(result, zeros));
}

TEST_P(Exactly, HalfPrecisionLerpPrintsNothing) {
  ::testing::internal::CaptureStderr();
  EXPECT_THAT(of(bf16, 2, 0.25, {HEDDLE_OF(Halide::lerp(a, a * 3, b))}), ElementsAre(3));
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
}

TEST_P(Exactly, ShiftsAndMasksOfCoordinates) {
  const Tensor x = placeholder("x", {4, 16}, u8);
  const Tensor y = compute("y", {4, 32}, [&](Expr i, Expr j) {
    return (x(i, j * 4 >> 3) >> cast(u8, (j & 1) * 4)) & 15;
  });
  const Array got = built({x, y}).run({Array::of(u8, {4, 16}, Numbers(64, 0x21))})[0];
  EXPECT_TRUE(same_bits(got, tabulate(u8, {4, 32}, [](const Sizes& i) { return 1 + i[1] % 2; })));
}

TEST_P(Exactly, TheMeanOfIntegersDoesNotWrapAround) {
  for (const auto& [type, large] :
       {std::pair<Type, double>{i32, 2e9}, {i64, -0x1p62}, {u64, 0x1p63}}) {
    const Tensor x = placeholder("x", {2}, type), source = placeholder("source", {3}, type);
    const Tensor index = placeholder("index", {3}, i32);
    const Tensor with = scatter_reduce(x, 0, index, source, Reduce::mean);
    const Tensor without = scatter_reduce(x, 0, index, source, Reduce::mean, false);
    const Arrays got =
        built(default_schedule({with, without}), {x, index, source, {"with", with}, without})
            .run({Array::of(type, {2}, {large / 2, 7}), Array(i32, {3}),
                  Array::of(type, {3}, Numbers(3, large))});
    EXPECT_THAT(got[0].values(), ElementsAre(large / 8 * 7, 7));
    EXPECT_THAT(got[1].values(), ElementsAre(large, 7));
  }
}

TEST_P(Exactly, AFloatOverAConstantZero) {
  for (const Type type : {bf16, f16, f32, f64}) {
    EXPECT_THAT(of(type, 3, -3,
                   {[&](Expr a, Expr) { return a / cast(type, 0); },
                    [&](Expr, Expr b) { return b / cast(type, 0); }}),
                ElementsAre(INFINITY, -INFINITY));
  }
  EXPECT_THAT(of(f32, 0, 0,
                 {HEDDLE_OF(Halide::fast_inverse(Expr(0.0F))),
                  HEDDLE_OF(Halide::fast_inverse_sqrt(Expr(0.0F)))}),
              Each(INFINITY));
}

TEST_P(Exactly, ANarrowedSumBecomesAFloat) {
  const Tensor x = placeholder("x", {16}, u64);
  const Tensor y = compute("y", {16}, [&](Expr i) { return cast(f16, cast(i8, x(i) + 1)); });
  EXPECT_THAT(built({x, y}).run({Array::of(u64, {16}, Numbers(16, 0x6173))})[0].values(),
              Each(0x74));
}

TEST_P(Exactly, AnIntegerOfFewBitsStillOverflowsF16) {
  const Tensor x = placeholder("x", {3}, i32);
  const auto half = [&](const Expr& i, Type type) {
    return cast(f16, cast(type, x(i)) * (1 << 23));
  };
  const std::vector<Tensor> y{
      compute("as_int", {3}, [&](Expr i) { return cast(i32, half(i, i32)); }),
      compute("as_float", {3}, [&](Expr i) { return cast(f32, half(i, i32)); }),
      compute("as_double", {3}, [&](Expr i) { return cast(f64, half(i, u32)); })};
  const Arrays got =
      built(default_schedule(y), {x, y[0], y[1], y[2]}).run({Array::of(i32, {3}, {9, -9, 0})});
  EXPECT_THAT(got[0].values(), ElementsAre(INT32_MAX, INT32_MIN, 0));
  EXPECT_THAT(got[1].values(), ElementsAre(HUGE_VAL, -HUGE_VAL, 0));
  EXPECT_THAT(got[2].values(), ElementsAre(HUGE_VAL, HUGE_VAL, 0));
}

TEST_P(Exactly, ANarrowMaximumIsComparedWithConstants) {
  const Tensor x = placeholder("x", {4}, i32);
  const Scalar least("least", u64);
  const Tensor y = compute("y", {4}, [&](Expr i) {
    const Expr which = max(cast(i8, 0), Halide::saturating_cast(i8, least));
    return Halide::mux(which, {x(i), 10, x(i), 10});
  });
  const Module module = built({x, least, y});
  const Array values = Array::of(i32, {4}, Numbers(4, 7));
  EXPECT_THAT(module.run({values, 1 << 20})[0].values(), Each(10));
  EXPECT_THAT(module.run({values, 0})[0].values(), Each(7));
}

TEST_P(Exactly, AComparisonWithNoLimitIsDivided) {
  const Scalar limit("limit", i32);
  const Tensor y = compute("y", {64}, [&](Expr j) { return select(limit < j / 2 - j, j, 3) / 31; });
  EXPECT_THAT(built({limit, y}).run({INT32_MAX})[0].values(), Each(0));
}

TEST_P(Exactly, AReadDependsOnACoordinateTimesTheLeastValue) {
  for (const Type type : {i8, i16, i32, i64}) {
    const Tensor x = placeholder("x", {4}, i32), limit = placeholder("limit", {4}, type);
    const Tensor y = compute("y", {4}, [&](Expr i) {
      return if_then_else(limit(i) <= cast(type, i) * type.min(), x(i), 0);
    });
    EXPECT_THAT(
        built({x, limit, y})
            .run({Array::of(i32, {4}, {1, 2, 3, 4}), Array::of(type, {4}, Numbers(4, 0))})[0]
            .values(),
        ElementsAre(1, 0, 3, 0))
        << type;
  }
}

TEST_P(Exactly, AReadIsBoundedBesideConditionsOnTheData) {
  const Tensor x = placeholder("x", {4}, i32);
  const Scalar a("a", i32), b("b", i32);
  const Tensor y = compute("y", {4}, [&](Expr i) {
    return if_then_else(i < x(i) && i + 1 < 4, x(i + 1), 0) +
           if_then_else(i < 2 || i > x(i), 0, x(i - 2)) + x(clamp(a & b, 0, 3));
  });
  EXPECT_THAT(built({x, a, b, y}).run({Array::of(i32, {4}, {10, 0, 30, 400}), 6, 3})[0].values(),
              ElementsAre(30, 30, 440, 30));
}

TEST_P(Exactly, NoEntriesAreCombinedInWarps) {
  const Tensor x = placeholder("x", {1}, f32), source = placeholder("source", {0}, f32);
  const Tensor index = placeholder("index", {0}, i32);
  const Tensor y = index_add(x, 0, index, source, 1, Sum::fp32_atomic);
  const Module module =
      built(default_schedule(y, {{"combine_in_warps", 1}}), {x, index, source, y});
  EXPECT_THAT(module.run({Array::of(f32, {1}, {5}), Array(i32, {0}), Array(f32, {0})})[0].values(),
              ElementsAre(5));
}

TEST_P(Exactly, AHandWrittenPipelinesArithmeticAndTuples) {
  const Tensor x = placeholder("x", {64}, i32);
  const Halide::Var i;
  const Halide::RDom k(0, 64);
  Halide::Func least, out;
  least(i) = Halide::Tuple(INFINITY, -1);
  const Expr term = cast(f32, x.func()(k));
  least(i) = Halide::Tuple(min(least(i)[0], term), select(term < least(i)[0], k, least(i)[1]));
  out(i) = least(i)[1] + min(x.func()(i + 1) - 3, x.func()(0)) + 3;
  out.gpu_blocks(i);
  const Tensor y = from_halide("y", out, {2});
  const Array values = tabulate(i32, {64}, [](const Sizes& at) {
    return at[0] == 0 ? INT32_MAX : at[0] == 40 ? -9 : 5;
  });
  EXPECT_THAT(built({x, y}).run({values})[0].values(), Each(45));
}

}  // namespace
}  // namespace heddle::test
