#include "dsl/module/compile.h"
#include "runtime/text.h"
#include "tests/support/pad_reference.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

HEDDLE_TEST_ON_EACH_TARGET(PadBackward);

// As a scatter in fp64, the way that the library does not do it.
Array reference(const Array& grad, const Sizes& shape, const Pads& pads, PadMode mode) {
  Array sums(f64, shape);
  for (int64_t i = 0; i < grad.count(); ++i) {
    const int64_t source = source_position(i, shape, pads, mode);
    if (source >= 0) sums.set(source, sums.get(source) + grad.get(i));
  }
  return sums;
}

TEST_P(PadBackward, EveryModeMatchesAScatterWithSizesAndPadsGivenAtRunTime) {
  const Tensor grad = placeholder("grad", {Size("n"), Size("h"), Size("w")}, bf16);
  const Scalar left("left", i32), right("right", i32), top("top", i32), bottom("bottom", i32);
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  for (const PadMode mode : kPadModes) {
    const Module module = built(
        {grad, left, right, top, bottom, pad_backward(grad, {left, right, top, bottom}, mode)});
    for (int trial = 0; trial < 30; ++trial) {
      const RandomPad c(random, mode);
      const Array input = random_values(bf16, padded_shape(c.shape, c.pads));
      const Array output = poisoned(bf16, c.shape);
      module.call({input, c.pads[0], c.pads[1], c.pads[2], c.pads[3], output});
      ASSERT_TRUE(close_to(output, reference(input, c.shape, c.pads, mode), kOneRounding, 1e-5))
          << "mode " << static_cast<int>(mode) << ", pads " << join(c.pads, ",");
    }
  }
}

TEST_P(PadBackward, ConstantPadsOnThreeAxesChannelsLastAndTransposed) {
  const Sizes shape{2, 8, 3, 16};
  const Pads pads{1, 2, 2, 0, -1, 1};
  for (const PadMode mode : kPadModes) {
    const Layout layout =
        mode == PadMode::reflect || mode == PadMode::constant ? Layout{0, 2, 3, 1} : Layout{};
    const Tensor grad = placeholder("grad", shape_of(padded_shape(shape, pads)), f16, layout);
    const Module module = built({grad, pad_backward(grad, amounts(pads), mode)});
    const Array input = random_values(f16, padded_shape(shape, pads), layout);
    for (const Array& given : {input, column_major(input)}) {
      EXPECT_TRUE(
          close_to(module.run({given})[0], reference(input, shape, pads, mode), 0x1.01p-11, 1e-5));
    }
  }
}

TEST_P(PadBackward, AVeryWidePadIsSharedAmongThreads) {
  const Pads pads{70'000, 3};
  for (const PadMode mode : {PadMode::replicate, PadMode::circular}) {
    const Tensor grad = placeholder("grad", {70'008}, bf16);
    const Module module = built({grad, pad_backward(grad, amounts(pads), mode)});
    const Array input = tabulate(bf16, {70'008}, [](const Sizes& i) { return i[0] % 7; });
    EXPECT_TRUE(
        close_to(module.run({input})[0], reference(input, {5}, pads, mode), kOneRounding, 0));
    if (runs_kernels())
      EXPECT_THAT(module.loops(), ::testing::ContainsRegex("k0[a-z_]* in [0-9]{3}  .thread_x"));
  }
}

TEST_P(PadBackward, BordersOfWholeVectorsAreRightWhetherOrNotTheyMeet) {
  const Tensor any = placeholder("grad", {Size("n"), Size("h"), Size("w")}, bf16);
  const Pads pads{3, 3, 2, 3};
  for (const PadMode mode : {PadMode::replicate, PadMode::reflect, PadMode::circular}) {
    const Module symbolic = built({any, pad_backward(any, amounts(pads), mode)});
    for (const Sizes& shape : {Sizes{4, 9, 24}, {4, 4, 8}, {4, 7, 8}, {1, 6, 13}, {2, 5, 4}}) {
      const Array input = random_values(bf16, padded_shape(shape, pads));
      const Array got = symbolic.run({input})[0];
      EXPECT_TRUE(close_to(got, reference(input, shape, pads, mode), kOneRounding, 1e-5))
          << "mode " << static_cast<int>(mode) << ", shape " << join(shape, ",");
      if (shape[2] % 8 != 0) continue;
      const Tensor grad = placeholder("grad", shape_of(input.shape()), bf16);
      EXPECT_TRUE(
          same_bits(built({grad, pad_backward(grad, amounts(pads), mode)}).run({input})[0], got));
    }
  }
}

TEST_P(PadBackward, SumsStartFromAPositiveZero) {
  const Tensor grad = placeholder("grad", {20}, f32);
  const Array input = tabulate(f32, {20}, [](const Sizes&) { return -0.0; });
  for (const PadMode mode : {PadMode::replicate, PadMode::reflect, PadMode::circular}) {
    EXPECT_TRUE(same_bits(built({grad, pad_backward(grad, {2, 2}, mode)}).run({input})[0],
                          Array(f32, {16})));
  }
}

std::string fastest_kernels(const Shape& shape, int pad, PadMode mode) {
  const Tensor grad = placeholder("grad", shape, bf16),
               y = pad_backward(grad, {pad, pad, pad, pad}, mode);
  return first_variant(build(default_schedule(y, {{"vectors", 1}}), {grad, y}, Target::sim()));
}

TEST(PadBackwardKernels, OnlyTheLanesThatABorderReachesLoadIt) {
  const auto loads = [](const std::string& source) {
    EXPECT_EQ(count_of(source, "gather("), 0) << source;
    return count_of(source, "load(") + count_of(source, "load<");
  };
  // For its own row and for one of a border: the 8 elements, and those of each end.
  EXPECT_LE(loads(fastest_kernels({64, 262, 262}, 3, PadMode::reflect)), 2 * (5 + 2 + 2));
  EXPECT_LE(loads(fastest_kernels({64, 260, 260}, 2, PadMode::circular)), 2 * (4 + 1 + 1));
}

TEST(PadBackwardKernels, SymbolicSizesKeepWideLoadsAndPlainDivisions) {
  const std::string source =
      fastest_kernels({Size("n"), Size("h"), Size("w")}, 1, PadMode::replicate);
  EXPECT_THAT(source, ::testing::HasSubstr("load<2, 2>(grad"));
  EXPECT_EQ(count_of(source, "gather("), 0) << source;
  EXPECT_EQ(count_of(source, ">> 31U"), 0) << "a numerator may be negative in " << source;
}

TEST(PadBackwardKernels, RowsOfWholeVectorsTakeTheFastestVariantWhateverTheirNumber) {
  const Tensor grad = placeholder("grad", {Size("n"), Size("h"), Size("w")}, bf16);
  for (const auto& [mode, pad] :
       {std::pair{PadMode::replicate, 1}, {PadMode::reflect, 3}, {PadMode::circular, 2}}) {
    const Tensor y = pad_backward(grad, {pad, pad, pad, pad}, mode);
    const Module module = build(default_schedule(y), {grad, y}, Target::sim());
    const std::vector<Value> inputs{Array(bf16, {3, 31 + 2 * pad, 256 + 2 * pad})};
    EXPECT_THAT(module.variants()[variant_taken(module, with_outputs(module, inputs))],
                ::testing::EndsWith("dense"))
        << module.describe_call(inputs);
  }
}

TEST(PadBackwardDefinition, RefusesPadsThatTheGradientCannotHold) {
  EXPECT_THAT([] { pad_backward(placeholder("grad", {4}, bf16), {3, 2}); },
              refuses("pads 3,2", "more than the gradient holds"));
  EXPECT_THAT([] { pad_backward(placeholder("grad", {4}, i32), {1, 1}); },
              refuses("float dtype, not i32"));
}

}  // namespace
}  // namespace heddle::test
