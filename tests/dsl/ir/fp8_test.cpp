#include <cmath>

#include "tests/support/elementwise.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// The reference searches a table of the values, with no code of the library's.
class Format {
 public:
  explicit Format(Type type) : type(type) {
    const int steps = type == f8e4m3 ? 8 : 4, bias = type == f8e4m3 ? 7 : 15;
    for (int bits = 0; bits <= (type == f8e4m3 ? 0x7E : 0x7C); ++bits) {
      const double fraction = static_cast<double>(bits % steps) / steps;
      const int exponent = bits / steps;
      sizes_.push_back(exponent == 0 ? std::ldexp(fraction, 1 - bias)
                                     : std::ldexp(1 + fraction, exponent - bias));
    }
  }

  double value(int bits) const {
    const size_t index = bits & 0x7F;
    if (index >= sizes_.size()) return NAN;
    const double size = type == f8e5m2 && index + 1 == sizes_.size() ? HUGE_VAL : sizes_[index];
    return bits < 0x80 ? size : -size;
  }

  int bits(double exact) const {
    if (std::isnan(exact)) return 0x7F;
    auto index =
        std::lower_bound(sizes_.begin(), sizes_.end() - 1, std::abs(exact)) - sizes_.begin();
    const double middle = index > 0 ? (sizes_[index - 1] + sizes_[index]) / 2 : 0;
    if (std::abs(exact) < middle || (std::abs(exact) == middle && index % 2 == 1)) --index;
    return static_cast<int>(index) | (std::signbit(exact) ? 0x80 : 0);
  }

  ::testing::AssertionResult rounds(const Array& given, const Array& got) const {
    for (int64_t i = 0; i < given.count(); ++i) {
      const int found = *static_cast<const uint8_t*>(got.address(i));
      if (found != bits(given.get(i)))
        return ::testing::AssertionFailure() << given.get(i) << " became pattern " << found;
    }
    return ::testing::AssertionSuccess();
  }

  /// Each tie, and the values a factor of 1 + `nudge` to either side.
  std::vector<double> around_ties(double nudge) const {
    std::vector<double> all;
    for (size_t i = 1; i < sizes_.size(); ++i) {
      for (const double factor : {1.0, 1 + nudge, nudge - 1})
        all.push_back((sizes_[i - 1] + sizes_[i]) / 2 * factor);
    }
    return all;
  }

  Type type;

 private:
  std::vector<double> sizes_;  // of e5m2, the last stands for infinity
};

TEST(HostFp8, ConvertsEveryValue) {
  const Array halves = every_pattern(bf16);
  for (const Format& format : {Format(f8e4m3), Format(f8e5m2)}) {
    EXPECT_TRUE(format.rounds(halves, Array::of(format.type, halves.shape(), halves.values())));
    const auto value = [&](const Sizes& i) { return format.value(static_cast<int>(i[0])); };
    EXPECT_TRUE(same_values(Array::of(f64, {256}, every_pattern(format.type).values()),
                            tabulate(f64, {256}, value)));
  }
  EXPECT_THAT(Array::of(f8e4m3, {3}, {448, 1e9, -HUGE_VAL}).values(), ElementsAre(448, 448, -448));
  EXPECT_THAT(Array::of(f8e5m2, {2}, {61439, 61440}).values(), ElementsAre(57344, HUGE_VAL));
}

HEDDLE_TEST_ELEMENTWISE(Fp8);

Values to_both(const Values& given) {
  Values all;
  for (const Expr& v : given) all.insert(all.end(), {cast(f8e4m3, v), cast(f8e5m2, v)});
  return all;
}

TEST_P(Fp8, EveryValueOf16BitsRoundsToNearestEven) {
  const std::vector<Array> inputs{every_pattern(bf16), every_pattern(f16), every_pattern(i16)};
  const Arrays got = applied(inputs, to_both);
  for (size_t k = 0; k < got.size(); ++k)
    EXPECT_TRUE(Format(got[k].type()).rounds(inputs[k / 2], got[k]));
}

TEST_P(Fp8, WiderValuesAroundEveryTieRoundOnce) {
  std::vector<Array> inputs;
  for (const auto& [type, nudge] : {std::pair(f32, 0x1p-22), std::pair(f64, 0x1p-50)}) {
    std::vector<double> values = Format(f8e4m3).around_ties(nudge);
    for (const double tie : Format(f8e5m2).around_ties(nudge)) values.push_back(tie);
    values.push_back(0);  // an odd count, for half a pair
    inputs.push_back(Array::of(type, {static_cast<int64_t>(values.size())}, values));
  }
  const Arrays got = applied(inputs, to_both);
  for (size_t k = 0; k < got.size(); ++k)
    EXPECT_TRUE(Format(got[k].type()).rounds(inputs[k / 2], got[k]));
}

TEST_P(Fp8, EveryValueWidensExactlyAndOperationsRoundOnce) {
  for (const Format& format : {Format(f8e4m3), Format(f8e5m2)}) {
    const Arrays got = applied({every_pattern(format.type)}, [&](const Values& v) {
      return Values{cast(f32, v[0]), cast(bf16, v[0]), v[0] > 1.0, v[0] * v[0],
                    max(v[0], heddle::cast(format.type, -3.3))};
    });
    const auto each = [&](Type type, const std::function<double(double)>& f) {
      return tabulate(type, {256},
                      [&](const Sizes& i) { return f(format.value(static_cast<int>(i[0]))); });
    };
    const double least = format.value(format.bits(-3.3));
    EXPECT_TRUE(same_values(got[0], each(f32, [](double x) { return x; })));
    EXPECT_TRUE(same_values(got[1], each(bf16, [](double x) { return x; })));
    EXPECT_TRUE(same_values(got[2], each(boolean, [](double x) { return x > 1; })));
    EXPECT_TRUE(format.rounds(each(f64, [](double x) { return x * x; }), got[3]));
    EXPECT_TRUE(format.rounds(each(f64, [&](double x) { return x < least ? least : x; }), got[4]));
  }
}

TEST_P(Fp8, ATinyAddendBreaksTheTieOfAProduct) {
  const auto fused = [](const Values& v) { return Values{fma(v[0], v[0], 0x1p-15)}; };
  EXPECT_THAT(applied({Array::of(f8e5m2, {1}, {48})}, fused)[0].values(), ElementsAre(2560));
}

TEST_P(Fp8, GoesThroughTheLibraryAndThePrimitives) {
  const Tensor x = placeholder("x", {2, 3}, f8e5m2), index = placeholder("index", {2}, i32);
  const std::vector<Tensor> outputs{pad(x, {1, 0}, PadMode::constant, 1.5),
                                    x.max(1),
                                    x.sum(1),
                                    index_add(x, 0, index, x),
                                    scan(x, 1, Reducer::min()),
                                    x.sort(1).values};
  std::vector<Argument> arguments{x, index};
  arguments.insert(arguments.end(), outputs.begin(), outputs.end());
  const Arrays got =
      built(default_schedule(outputs), arguments)
          .run({Array::of(f8e5m2, {2, 3}, {4, 1, 2, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL}),
                Array::of(i32, {2}, {0, 1})});
  constexpr double kLow = -HUGE_VAL;
  for (const Array& result : got) EXPECT_EQ(result.type(), f8e5m2);
  EXPECT_THAT(got[0].values(), ElementsAre(1.5, 4, 1, 2, 1.5, kLow, kLow, kLow));
  EXPECT_THAT(got[1].values(), ElementsAre(4, kLow));
  EXPECT_THAT(got[2].values(), ElementsAre(7, kLow));
  EXPECT_THAT(got[3].values(), ElementsAre(8, 2, 4, kLow, kLow, kLow));
  EXPECT_THAT(got[4].values(), ElementsAre(4, 1, 1, kLow, kLow, kLow));
  EXPECT_THAT(got[5].values(), ElementsAre(1, 2, 4, kLow, kLow, kLow));
}

TEST(Fp8Code, ConvertsInPairsWhereTheGpuCan) {
  const Tensor x = placeholder("x", {8192}, f8e4m3), y = (x.to(f32) * 2).to(f8e4m3);
  const std::string hopper = build(default_schedule(y), {x, y}, Target::cuda(90)).ptx();
  // Two vectors of 16 to a thread.
  EXPECT_EQ(count_of(hopper, "cvt.rn.satfinite.e4m3x2.f32"), 16);
  EXPECT_EQ(count_of(hopper, "cvt.rn.f16x2.e4m3x2"), 16);
  expect_assembles(hopper, 90);
  const std::string ampere = build(default_schedule(y), {x, y}, Target::cuda(80)).ptx();
  EXPECT_THAT(ampere, Not(HasSubstr("e4m3x2")));
  expect_assembles(ampere, 80);
}

TEST(Fp8Code, IsNamedInSignaturesAndErrors) {
  const Tensor x = placeholder("x", {4}, f8e4m3), y = x.to(f8e5m2);
  const Module module = build(default_schedule(y), {x, y}, Target::cpu());
  EXPECT_EQ(module.parameters()[0].dtype.code, kDLFloat8_e4m3fn);
  EXPECT_EQ(module.parameters()[1].dtype.code, kDLFloat8_e5m2);
  EXPECT_THAT([&] { module.run({Array(u8, {4})}); }, refuses("dtype f8e4m3, but has u8"));
  EXPECT_THAT([&] { map("y", x, [](const Expr& v) { return v * 2; }); },
              refuses("y: ", "write 2.0"));
}

}  // namespace
}  // namespace heddle::test
