#include "runtime/text.h"
#include "tests/support/pad_reference.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

HEDDLE_TEST_ON_EACH_TARGET(Pad);

TEST_P(Pad, EveryModeMatchesItsDefinitionWithSizesAndPadsGivenAtRunTime) {
  const Tensor x = placeholder("x", {Size("n"), Size("h"), Size("w")}, bf16);
  const Scalar left("left", i32), right("right", i32), top("top", i32), bottom("bottom", i32);
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  for (const PadMode mode : kPadModes) {
    const Module module =
        built({x, left, right, top, bottom, pad(x, {left, right, top, bottom}, mode)});
    for (int trial = 0; trial < 60; ++trial) {
      const RandomPad c(random, mode);
      const Array input = random_bits(bf16, c.shape);
      const Array output = poisoned(bf16, padded_shape(c.shape, c.pads));
      module.call({input, c.pads[0], c.pads[1], c.pads[2], c.pads[3], output});
      ASSERT_TRUE(same_bits(output, reference_pad(input, c.pads, mode)))
          << "mode " << static_cast<int>(mode) << ", pads " << join(c.pads, ",");
    }
  }
}

TEST_P(Pad, ConstantSizesOfEveryRankAndRowLength) {
  const std::vector<std::pair<Sizes, Pads>> cases{
      {{}, {}},
      {{2500}, {5, 6}},
      {{3, 2, 14, 14}, {1, 1, 1, 1}},
      {{70, 3}, {2, 1}},
      {{2, 3, 5, 17}, {1, 1, 0, 0, 2, 0}},
      {{2, 2, 2, 2, 2, 2, 2, 3}, {1, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 1, -1}}};
  int turn = 0;
  for (const auto& [shape, pads] : cases) {
    for (int twice = 0; twice < 2; ++twice) {
      const PadMode mode = kPadModes[turn++ * 3 % 4];
      const Tensor x = placeholder("x", shape_of(shape), bf16);
      const Array input = random_bits(bf16, shape);
      EXPECT_TRUE(same_bits(built({x, pad(x, amounts(pads), mode)}).run({input})[0],
                            reference_pad(input, pads, mode)));
    }
  }
}

TEST_P(Pad, MovesEveryElementTypeAndFillsWithItsValue) {
  const std::vector<std::pair<Type, double>> fills{{f16, -0.0}, {f32, NAN},   {f64, -HUGE_VAL},
                                                   {i8, -128},  {u16, 65535}, {i64, -0x1p63},
                                                   {boolean, 1}};
  for (const auto& [type, value] : fills) {
    const Tensor x = placeholder("x", {5, 37}, type);
    const Array input = random_bits(type, {5, 37});
    const Array output = built({x, pad(x, {3, 1, 1, 0}, PadMode::constant, value)}).run({input})[0];
    EXPECT_TRUE(same_bits(output, reference_pad(input, {3, 1, 1, 0}, PadMode::constant, value)))
        << type;
  }
}

TEST_P(Pad, ABoolComesOutAsZeroOrOneWhateverItsByte) {
  const Tensor x = placeholder("x", {3}, boolean);
  const Array output =
      built({x, pad(x, {1, 1}, PadMode::replicate)}).run({Array::of(boolean, {3}, {255, 0, 2})})[0];
  EXPECT_THAT(output.values(), ::testing::ElementsAre(1, 1, 0, 1, 1));
}

TEST_P(Pad, TakesAnyStridesAndAlignmentAndPicksTheFastestVariantThatFits) {
  const Tensor x = placeholder("x", {Size("n"), Size("h"), Size("w")}, bf16);
  const Pads pads{1, 1, 2, 0};
  const Module module = built({x, pad(x, amounts(pads), PadMode::reflect)});
  const auto check = [&](const Array& input, Array (*arrange)(const Array&), const char* variant) {
    const Array output = arrange(poisoned(bf16, padded_shape(input.shape(), pads)));
    const std::string taken = module.call({input, output});
    EXPECT_TRUE(same_bits(output, reference_pad(input, pads, PadMode::reflect))) << variant;
    if (runs_kernels()) EXPECT_EQ(taken, variant);
  };
  const auto dense = [](const Array& array) { return array; };
  const Array input = random_bits(bf16, {3, 5, 21});
  check(random_bits(bf16, {3, 5, 22}), dense, "dense");
  check(input, dense, "dense_odd");
  check(misaligned(input), dense, "dense_odd");
  check(random_bits(bf16, {3, 5, 2}), dense, "strided");
  for (const auto arrange : {with_gaps, backwards, column_major}) {
    check(arrange(input), dense, "strided");
    check(input, arrange, "general");
  }
  check(input.view({3, 5, 21}, {0, 21, 0}), dense, "strided");
  check(input, misaligned, "general");
}

TEST_P(Pad, ChannelsLastStaysChannelsLastAndMovesWholeVectors) {
  const Layout nhwc{0, 2, 3, 1};
  const Tensor x = placeholder("x", {Size("n"), Size("c"), Size("h"), Size("w")}, bf16, nhwc);
  for (const PadMode mode : {PadMode::constant, PadMode::replicate}) {
    const Module module = built({x, pad(x, {1, 2, 1, 0}, mode)});
    for (const int64_t channels : {16, 11, 3}) {
      const Array input = random_bits(bf16, {2, channels, 5, 6}, nhwc);
      const Array output = module.run({input})[0];
      EXPECT_EQ(output.strides()[1], 1);
      EXPECT_TRUE(same_bits(output, reference_pad(input, {1, 2, 1, 0}, mode)));
    }
    if (runs_kernels()) EXPECT_EQ(count_of(first_variant(module), "gather("), 0);
  }
}

TEST_P(Pad, EmptyInputsAndOutputsAreLegal) {
  const Tensor x = placeholder("x", {Size("n"), Size("w")}, bf16);
  const Scalar after("after", i32);
  const Module module = built({x, after, pad(x, {1, after}, PadMode::constant, 7)});
  EXPECT_THAT(module.run({Array(bf16, {2, 0}), 1})[0].values(), ::testing::ElementsAre(7, 7, 7, 7));
  EXPECT_EQ(module.run({Array(bf16, {0, 5}), 1})[0].shape(), (Sizes{0, 7}));
  EXPECT_EQ(module.run({Array(bf16, {2, 5}), -6})[0].shape(), (Sizes{2, 0}));
  const Tensor none = placeholder("none", {0}, bf16);
  EXPECT_EQ(
      built({none, pad(none, {2, 0}, PadMode::constant, 3)}).run({Array(bf16, {0})})[0].get(1), 3);
}

TEST_P(Pad, ItsValueMayBeAScalarGivenByValueOrAsATensor) {
  const Tensor x = placeholder("x", {1}, bf16);
  const Scalar fill("fill", f32);
  const Module module = built({x, fill, pad(x, {1, 0}, fill)});
  const Array input = Array::of(bf16, {1}, {9});
  EXPECT_THAT(module.run({input, 2.5})[0].values(), ::testing::ElementsAre(2.5, 9));
  EXPECT_THAT(module.run({input, Array::of(f32, {}, {-4})})[0].values(),
              ::testing::ElementsAre(-4, 9));
}

TEST_P(Pad, RunTimePadsPastTheirLimitsAreRefusedByValue) {
  const Tensor x = placeholder("x", {Size("w")}, bf16);
  const Scalar before("before", i32);
  const Module module = built({x, before, pad(x, {before, 0}, PadMode::reflect)});
  const Array input(bf16, {4});
  EXPECT_THAT([&] { module.run({input, 4}); }, refuses("pads 4,0 on axis 0 of size 4", "reflect"));
  EXPECT_THAT([&] { module.run({input, -5}); }, refuses("pads -5,0", "crop more than it holds"));
  EXPECT_THAT([&] { module.run({input, INT32_MAX}); }, refuses("pads 2147483647,0", "reach past"));
  EXPECT_THAT([&] { module.run({input, Array(i32, {})}); }, refuses("(before) decides a shape"));
}

TEST(PadKernels, WholeVectorsAcrossRowsOfAnyLengthAreGatheredWithoutAMask) {
  const Tensor x = placeholder("x", {Size("h"), Size("w")}, bf16);
  const Tensor y = pad(x, {3, 3, 3, 3}, PadMode::reflect);
  const std::string source = first_variant(build(default_schedule(y), {x, y}, Target::sim()));
  EXPECT_THAT(source, ::testing::ContainsRegex(R"(store<8, 8>\(pad \+ \w+, \w+\);)"));
}

TEST(PadDefinition, RefusesBadPadsAtOnce) {
  const Tensor x = placeholder("x", {0, 4}, i8);
  EXPECT_THAT([&] { pad(x, {1}); }, refuses("before,after pair", "1 values"));
  EXPECT_THAT([&] { pad(x, {1, 1, 1, 1, 1, 1}); }, refuses("up to 2 axes", "rank"));
  EXPECT_THAT([&] { pad(x, {1.5F, 0}); }, refuses("must be an int32"));
  EXPECT_THAT([&] { pad(x, {-3, -2}); }, refuses("pads -3,-2 on axis 1 of size 4 crop more"));
  EXPECT_THAT([&] { pad(x, {0, 0, 1, 0}, PadMode::replicate); },
              refuses("size 0 have nothing to replicate"));
  EXPECT_THAT([&] { pad(x, {-4, 1}, PadMode::circular); }, refuses("leave nothing to wrap"));
  EXPECT_THAT([&] { pad(x, {1, 1}, PadMode::reflect, 2); },
              refuses("value 2 goes with constant mode"));
  EXPECT_THAT([&] { pad(x, {1, 1}, PadMode::constant, 128); }, refuses("128 does not fit i8"));
}

using GpuPad = OnGpu;

TEST_F(GpuPad, MoreThanTwoToThe31ElementsAreRight) {
  constexpr int64_t kRows = 66'000;
  constexpr int64_t kWidth = 32'771;
  const Array input(u8, {kRows, kWidth});
  auto* from = static_cast<uint8_t*>(input.data());
  for (int64_t i = 0; i < kRows * kWidth; i += 61) from[i] = static_cast<uint8_t>(i % 251);
  const Tensor x = placeholder("x", {Size("h"), Size("w")}, u8);
  const Tensor y = pad(x, {2, 0, 1, 0}, PadMode::replicate);
  const Array output(u8, {kRows + 1, kWidth + 2});
  ASSERT_GT(input.count(), int64_t{1} << 31);
  EXPECT_EQ(build(default_schedule(y), {x, y}, Target::gpu()).call({input, output}),
            "dense_odd_large");
  for (int64_t row = 0; row <= kRows; ++row) {
    const uint8_t* want = from + std::max<int64_t>(row - 1, 0) * kWidth;
    const uint8_t* got = static_cast<uint8_t*>(output.data()) + row * (kWidth + 2);
    ASSERT_TRUE(got[0] == want[0] && got[1] == want[0] && std::memcmp(got + 2, want, kWidth) == 0)
        << "row " << row;
  }
}

}  // namespace
}  // namespace heddle::test
