#include <cmath>

#include "tests/support/elementwise.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;

Expr value_of(Type type) {
  return placeholder({}, type)();
}

TEST(Literals, TakeTheTypeOfTheFloatBesideThem) {
  for (const Type type : std::vector<Type>{bf16, f16, f32, f64, f8e4m3, f8e5m2}) {
    const Expr v = value_of(type), c = value_of(boolean);
    Expr updated = v;
    updated *= 0.5;
    for (const Expr& e :
         {select(c, v, 0.0F), Halide::select(c, 0.5, v), select(c, v, 0), clamp(v, -0.1F, 0.1F),
          clamp(v, 0, 257), select(c, 1.5F, !c, v, 2), v * 0.5, 1.0 - v, v / int64_t{4097}, v % 1.5,
          max(v, 0.25), pow(v, 0.5), if_then_else(c, v, 0.5), rarely(c, 0.5F, v), fma(2.0, v, 1),
          atan2(v, 1.0), lerp(v, v, 0.25), placeholder({1}, type).read_or({1}, 0.5), updated}) {
      EXPECT_EQ(e.type(), type) << e;
    }
  }
}

TEST(Literals, LeaveWhatHalideTakesItsType) {
  const Expr v = value_of(bf16), k = value_of(i16), c = value_of(boolean);
  EXPECT_EQ((v * 0.5F).type(), f32);
  EXPECT_EQ(max(v, 0.5F).type(), f32);
  EXPECT_EQ((v * 2).type(), bf16);
  EXPECT_EQ(select(c, 1, 2).type(), i32);
  EXPECT_EQ(select(c, 1, 0.5F).type(), f32);
  EXPECT_EQ(select(c, k, 0).type(), i16);
  EXPECT_EQ(select(c, c, false).type(), boolean);
  EXPECT_EQ(clamp(k, 0, 5).type(), i16);
  EXPECT_EQ(clamp(k, 0.0F, 5.0F).type(), i16);
}

TEST(Literals, MakeAnIntegerAFloatOrMustFitIt) {
  const Expr k = value_of(i16), c = value_of(boolean);
  EXPECT_EQ((k * 0.5).type(), f32);
  EXPECT_EQ(select(c, k, 0.5).type(), f32);
  EXPECT_EQ(clamp(k, 0.5, 2.5).type(), f32);
  EXPECT_EQ((k + size_t{3}).type(), i16);
  EXPECT_THAT([&] { return k + int64_t{40000}; }, refuses("the literal 40000 does not fit i16"));
}

HEDDLE_TEST_ELEMENTWISE(LiteralValues);

TEST_P(LiteralValues, ArithmeticKeepsTheLiteralsDigitsAndAComparisonRoundsIt) {
  const Arrays got =
      applied({Array::of(bf16, {3}, {-3, 0.1, 243}), Array::of(f16, {3}, {1, 1000, 60000}),
               Array::of(f64, {3}, {1, 2, 3})},
              [](const Values& v) {
                return Values{select(v[0] > 0, v[0], 0.0F),
                              clamp(v[0], -0.1F, 0.1F),
                              v[0] * 0.1,
                              v[0] == 0.1,
                              v[1] / 1e5,
                              v[2] * 0.1};
              });
  constexpr double kTenth = 0.10009765625;
  EXPECT_THAT(got[0].values(), ElementsAre(0, kTenth, 243));
  EXPECT_THAT(got[1].values(), ElementsAre(-kTenth, kTenth, kTenth));
  EXPECT_EQ(got[2].get(2), 24.25);  // times the bf16 nearest to a tenth, it would be 24.375
  EXPECT_THAT(got[3].values(), ElementsAre(0, 1, 0));
  EXPECT_TRUE(same_bits(got[4], Array::of(f16, {3}, {1e-5, 0.01, 0.6})));
  EXPECT_THAT(got[5].values(), ElementsAre(0.1, 0.2, 3 * 0.1));
}

TEST_P(LiteralValues, BothZerosKeepTheirSignsInsideHalidesErf) {
  const Arrays got = applied({Array::of(f32, {2}, {-5, 5})}, [](const Values& v) {
    return Values{Halide::erf(clamp(v[0], -0.0F, 0.0F)), Halide::erf(select(v[0] > 0, 0.0F, -0.0F)),
                  Halide::erf(max(min(v[0], 0.0), -0.0)),
                  Halide::erf(max(min(v[0], 0.0F), constant(f32, -0.0)))};
  });
  for (const Array& each : got) EXPECT_TRUE(same_bits(each, Array::of(f32, {2}, {-0.0, 0.0})));
}

}  // namespace
}  // namespace heddle::test
