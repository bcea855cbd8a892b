// Ways in which Halide's lowering goes wrong for a GPU back end; docs/architecture.md lists them.
#include <cmath>

#include "tests/support/fenced.h"
#include "tests/support/indices.h"
#include "tests/support/pad_reference.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;
using ::testing::Not;

HEDDLE_TEST_ON_EACH_TARGET(Trap);

TEST_P(Trap, FloatsAreNotSimplified) {
  const Tensor x = placeholder("x", {2}, bf16);
  const Tensor y = compute("y", {3, 2}, [&](Expr kind, Expr i) {
    const Expr a = x(i);
    return Halide::mux(kind, {Halide::cast(bf16, a != x(i)), a * 0, (a + 256) - 256});
  });
  EXPECT_THAT(built({x, y}).run({Array::of(bf16, {2}, {NAN, 0.5})})[0].values(),
              ElementsAre(1, 0, IsNan(), 0, IsNan(), 0));
}

TEST_P(Trap, AClampedValueIsComparedWithItsBound) {
  const Tensor x = placeholder("x", {64}, i32), bound = placeholder("bound", {64}, i32);
  const Tensor y = compute("y", {64}, [&](const Expr& i) {
    const Expr kept = Halide::max(Halide::min(x(i), bound(i)), 0);
    return Halide::select(kept == bound(i), kept * 3, kept ^ 77);
  });
  const auto value = [](const Sizes& i) { return static_cast<int>(i[0] % 8 - 3); };
  const auto limit = [](const Sizes& i) { return static_cast<int>(i[0] / 8 - 3); };
  const Array want = tabulate(i32, {64}, [&](const Sizes& i) {
    const int kept = std::max(std::min(value(i), limit(i)), 0);
    return kept == limit(i) ? kept * 3 : kept ^ 77;
  });
  const Module module = built({x, bound, y});
  EXPECT_TRUE(
      same_bits(module.run({tabulate(i32, {64}, value), tabulate(i32, {64}, limit)})[0], want));
  // Only a GPU can show the fault itself.
  if (runs_kernels()) EXPECT_THAT(first_variant(module), HasSubstr("have_same_bits("));
}

TEST_P(Trap, ASizeMayHaveTheNameOfATemporary) {
  for (const char* name : {"count", "state", "so_far", "t", "t0", "t1", "t2"}) {
    const Size n(name);
    const Tensor x = placeholder("x", {n}, i32);
    const Tensor y = compute("y", {n}, [&](const Expr& i) {
      const auto add = [&](const Values& sum, const Expr& k) {
        const Expr term = x.read_or({k}, 0) + n;
        return Values{sum[0] + term * term};
      };
      return fold(i + 1, {0}, add)[0] + n;
    });
    EXPECT_THAT(built({x, y}).run({Array::of(i32, {3}, {1, 2, 3})})[0].values(),
                ElementsAre(19, 44, 80))
        << name;
  }
}

TEST_P(Trap, AMaxThatNaNWinsCanBeFactored) {
  const Tensor x = placeholder("x", {Size("n")}, bf16);
  const Tensor y = reduce("y", x, 0, Reducer::max());
  Schedule s(y);
  s.rfactor(s[y].split(s[y].reduce_axis(), 100).outer);
  const Module module = built(s, {x, y});
  const Array input = random_values(bf16, {950});
  input.set(949, 99);
  EXPECT_EQ(module.run({input})[0].get(0), 99);
  input.set(431, NAN);
  EXPECT_THAT(module.run({input})[0].get(0), IsNan());
}

TEST_P(Trap, ASizeBelowTheTileStoresNothingPastTheEnd) {
  const Tensor x = placeholder("x", {Size("n")}, bf16);
  const Module module = built({x, map("y", x, [](const Expr& v) { return v + 1; })});
  const Array room = Array::of(bf16, {5}, {9, 9, 9, 9, 9});
  module.call({Array(bf16, {3}), room.view({3}, {1})});
  EXPECT_THAT(room.values(), ElementsAre(1, 1, 1, 9, 9));
}

TEST_P(Trap, OffsetsPastTwoToThe31ReachTheirElements) {
  constexpr int64_t kFar = (int64_t{1} << 31) + 8;
  const Tensor x = placeholder("x", {2, 3}, u8);
  const Array input = Array(u8, {kFar + 3}).view({2, 3}, {kFar, 1});
  for (int i = 0; i < 6; ++i) input.set(i, i + 1);
  EXPECT_THAT(built({x, pad(x, {1, 0}, PadMode::replicate)}).run({input})[0].values(),
              ElementsAre(1, 1, 2, 3, 4, 4, 5, 6));
}

TEST_P(Trap, AStageAtAFusedLoopIsComputedForOneRowOnly) {
  const Tensor x = placeholder("x", {Size("b"), Size("n"), 70}, i32);
  const Tensor peak = reduce("peak", x, 2, Reducer::max());
  const Tensor y =
      compute("y", x.shape(), [&](Expr b, Expr i, Expr j) { return peak(b, i) - x(b, i, j); });
  const Module module = built({x, y});
  const Array input =
      tabulate(i32, {2, 3, 70}, [](const Sizes& i) { return (3 * i[0] + i[1]) * i[2]; });
  const Array want =
      tabulate(i32, {2, 3, 70}, [](const Sizes& i) { return (3 * i[0] + i[1]) * (69 - i[2]); });
  EXPECT_TRUE(same_bits(module.run({input})[0], want));
  if (runs_kernels()) EXPECT_THAT(first_variant(module), HasSubstr("Vec<int, 1> peak{};"));
}

TEST_P(Trap, ARowOfThreeFusedAxesIsStillOneRow) {
  const Tensor x = placeholder("x", {Size("n"), 3, 2, 8}, f32);
  const Tensor total = reduce("total", x, 3, Reducer::sum());
  const Tensor y =
      compute("y", x.shape(), [&](const Index& i) { return x(i) - total(i[0], i[1], i[2]); });
  const auto row = [](const Sizes& i) { return (i[0] * 3 + i[1]) * 2 + i[2]; };
  const Array input = tabulate(f32, {2, 3, 2, 8}, [&](const Sizes& i) { return row(i) + i[3]; });
  const Array want =
      tabulate(f32, {2, 3, 2, 8}, [&](const Sizes& i) { return i[3] - 7 * row(i) - 28; });
  EXPECT_TRUE(same_bits(built({x, y}).run({input})[0], want));
}

TEST_P(Trap, TwoStagesOfOneRowHaveOneElementEach) {
  const Tensor x = placeholder("x", {12, Size("n"), 384}, f32);
  const Tensor peak = reduce("peak", x, 2, Reducer::max());
  const Tensor below =
      compute("below", x.shape(), [&](const Index& i) { return x(i) - peak(i[0], i[1]); });
  const Tensor total = reduce("total", below, 2, Reducer::sum());
  const Tensor y =
      compute("y", x.shape(), [&](const Index& i) { return below(i) - total(i[0], i[1]); });
  const auto row = [](const Sizes& i) { return i[0] * 3 + i[1]; };
  const Array input =
      tabulate(f32, {12, 3, 384}, [&](const Sizes& i) { return i[2] == 0 ? row(i) : 0; });
  const Array want =
      tabulate(f32, {12, 3, 384}, [&](const Sizes& i) { return (i[2] == 0 ? 383 : 382) * row(i); });
  EXPECT_TRUE(same_bits(built({x, y}).run({input})[0], want));
}

TEST_P(Trap, AMaskedVectorMayStartBeforeItsTensor) {
  const Tensor x = placeholder("x", {2}, i32);
  EXPECT_THAT(built({x, pad(x, {3, 0})}).run({Array::of(i32, {2}, {4, 5})})[0].values(),
              ElementsAre(0, 0, 0, 4, 5));
}

TEST(Lowering, AClampStartsAtZeroWithOffsetsOfEitherWidth) {
  const Tensor x = placeholder("x", {Size("h"), Size("w")}, bf16);
  const Tensor y = pad(x, {1, 1}, PadMode::replicate);
  const Module module = build(default_schedule(y), {x, y}, Target::sim());
  for (const char* kernel : {"pad_dense", "pad_dense_large"})
    EXPECT_THAT(kernel_in(module, kernel),
                ::testing::ContainsRegex("8> bounded = max\\(min\\([^;]*\\), 0\\);"));
}

TEST(Lowering, AFlatLoopPastTwoToThe31HasSixtyFourBits) {
  const Tensor x = placeholder("x", {3, 40'000, 40'000}, bf16);
  const Tensor y = pad(x, {1, 1}, PadMode::replicate);
  const Module module = build(default_schedule(y), {x, y}, Target::sim());
  EXPECT_THAT(module.variants(), ElementsAre("dense_large", "general"));
  EXPECT_THAT(first_variant(module), HasSubstr("const i64 "));

  Schedule one_loop(y);
  one_loop[y].bind(one_loop[y].fuse_all(), block_x);
  EXPECT_THAT([&] { build(one_loop, {x, y}, Target::sim()); },
              refuses("pad.flat has fewer than 2^31 iterations"));
}

TEST(Lowering, AnEqualityIsHiddenOnlyWhereAClampReachesItThroughRegisters) {
  const Tensor x = placeholder("x", {64}, i32);
  const auto source_with = [&](const Tensor& kept) {
    const Tensor y = compute("y", {64}, [&](const Expr& i) { return kept(i) == x(i); });
    Schedule s(y);
    s[y].bind(s[y].axis(0), thread_x);
    s[kept].compute_at(s[y].axis(0)).store_in(Memory::registers);
    return first_variant(build(s, {x, y}, Target::sim()));
  };
  EXPECT_THAT(source_with(map("kept", x, [](const Expr& v) { return Halide::max(v, 0); })),
              HasSubstr("have_same_bits("));
  EXPECT_THAT(source_with(map("kept", x, [](const Expr& v) { return v * v; })),
              Not(HasSubstr("have_same_bits(")));
}

TEST_P(Trap, TheLanesOfAReductionAreNotTrimmed) {
  // Which lanes have a term in a far period depends on the size.
  const Tensor grad = placeholder("grad", {Size("rows"), 16}, f32);
  const Module module = built({grad, pad_backward(grad, {0, 0, 3, 3}, PadMode::circular)});
  const Array given = tabulate(f32, {9, 16}, [](const Sizes& i) { return i[0] * 16 + i[1]; });
  const Array want =
      tabulate(f32, {3, 16}, [](const Sizes& i) { return 3 * ((i[0] + 3) * 16 + i[1]); });
  EXPECT_TRUE(same_bits(module.run({given})[0], want));
}

TEST_P(Trap, ARowShorterThanAVectorIsFlipped) {
  const Tensor x = placeholder("x", {3}, f32);
  const Tensor y = compute("y", {3}, [&](const Expr& i) { return x(2 - i); });
  const Tensor total = reduce("total", y, 0, Reducer::sum());
  const Fenced input(Array::of(f32, {3}, {1, 2, 3}));
  EXPECT_THAT(built({x, y}).run({input.view()})[0].values(), ElementsAre(3, 2, 1));
  EXPECT_THAT(built({x, total}).run({input.view()})[0].values(), ElementsAre(6));
}

TEST(Lowering, APrefetchIsSkippedWithItsStage) {
  const Tensor x = placeholder("x", {5, 64}, f32);
  const Tensor twice = map("twice", x, [](const Expr& v) { return v + v; });
  const Tensor y = pad(twice, {0, 0, 3, 3}, PadMode::constant);
  Schedule s(y);
  const Loop row = s[y].axis(0);
  s[y].bind(row, block_x).bind(s[y].axis(1), thread_x).prefetch(x, row, 1);
  s[twice].compute_at(row);
  const Array ones = tabulate(f32, {5, 64}, [](const Sizes&) { return 1; });
  const Array want =
      tabulate(f32, {11, 64}, [](const Sizes& i) { return i[0] >= 3 && i[0] < 8 ? 2 : 0; });
  EXPECT_TRUE(same_bits(build(s, {x, y}, Target::sim()).run({ones})[0], want));
}

TEST(Lowering, APrefetchMayOutliveItsLoad) {
  // With a block to each term, the last kernel of an exclusive scan needs only the prefixes.
  const Tensor x = placeholder("x", {2, 3}, f32);
  const Tensor y = scan("y", x, 1, Reducer::max(), ScanKind::exclusive);
  Schedule s(y);
  s[y].bind(s[y].axis(0), block_x).bind(s[y].axis(1), block_y).prefetch(x, s[y].axis(0), 1);
  const Array input = Array::of(f32, {2, 3}, {1, 5, 2, 4, 3, 9});
  EXPECT_THAT(build(s, {x, y}, Target::sim()).run({input})[0].values(),
              ElementsAre(-INFINITY, 1, 5, -INFINITY, 4, 4));
}

TEST(Lowering, APrefetchLeavesTheLoadsOfAFoldAlone) {
  const Tensor x = placeholder("x", {3}, f32);
  const Tensor starts = placeholder("starts", {Size("n")}, i32);
  const Tensor y = reduce_segments("y", segments_of("segments", starts, 3, false), {},
                                   Reducer::sum(), [&](const Index& i) { return x(i); });
  Schedule s(y);
  const Loop segment = s[y].loops()[0];
  s[y].bind(segment, block_x);
  s[y].prefetch(x, segment, 1);
  EXPECT_THAT(build(s, {x, starts, y}, Target::sim())
                  .run({Array::of(f32, {3}, {1, 2, 4}), Array::of(i32, {2}, {0, 1})})[0]
                  .values(),
              ::testing::ElementsAre(1, 6));
}

TEST(Lowering, AStageIsNotSkippedOnTheConditionOfAFoldsStep) {
  const Tensor x = placeholder("x", {1, 1}, f32);
  const Tensor twice = map("twice", x, [](const Expr& v) { return v * 2; });
  const Tensor rows = placeholder("rows", {1, 3}, i32);
  const Tensor y = embedding_bag(twice, Bags{rows}, BagMode::sum);
  Schedule s(y);
  s[twice].compute_at(s[y].loops()[1]);
  EXPECT_EQ(build(s, {x, rows, y}, Target::sim())
                .run({Array::of(f32, {1, 1}, {5}), Array::of(i32, {1, 3}, {0, 0, 0})})[0]
                .get(0),
            30);
}

TEST(Lowering, TheCpuReadsNoLaneThatIsMaskedOff) {
  for (const Type type : {Type(i32), Type(i64)}) {
    for (const int width : {3, 7, 11}) {
      const Array input = random_values(type, {20, width}),
                  index = tabulate(type, {20, width}, [&](const Sizes& i) { return i[1]; });
      const Tensor x = like("x", input), at = like("at", index), y = gather(x, 1, at);
      const Module module = build(default_schedule(y), {x, at, y}, Target::cpu());
      EXPECT_TRUE(same_bits(module.run({Fenced(input).view(), Fenced(index).view()})[0], input));
    }
  }
}

TEST(Lowering, TheLargeVariantsAreRightOnSmallTensorsToo) {
  // A stage that is too large for 32-bit offsets, but is read only at one place, forces them.
  const Tensor x = placeholder("x", {Size("n"), Size("h"), Size("w")}, bf16);
  const Tensor ballast = placeholder("ballast", {1 << 16, 1 << 15}, u8);
  const Tensor padded = pad(x, {1, 1, 2, 0}, PadMode::replicate);
  const Tensor y = compute("y", padded.shape(), [&](const Index& i) {
    return Halide::select(ballast(65'535, 32'767) == 0, padded(i), Halide::cast(bf16, 0));
  });
  const Module module = build(default_schedule(y), {x, ballast, y}, Target::sim());
  for (const auto& [width, variant] :
       {std::pair{22, "dense_large"}, std::pair{21, "dense_odd_large"}}) {
    const Array input = random_bits(bf16, {7, 19, width});
    const Array output = poisoned(bf16, {7, 21, width + 2});
    EXPECT_EQ(module.call({input, Array(u8, {1 << 16, 1 << 15}), output}), variant);
    EXPECT_TRUE(same_bits(output, reference_pad(input, {1, 1, 2, 0}, PadMode::replicate)));
  }
}

TEST(Lowering, AFusedDenseIndexNeedsNoDivision) {
  const Tensor x = placeholder("x", {Size("n"), Size("h"), Size("w")}, bf16);
  const Tensor y = silu(x);
  const std::string source = first_variant(build(default_schedule(y), {x, y}, Target::sim()));
  EXPECT_THAT(source, Not(HasSubstr("divide")));
  EXPECT_THAT(source, HasSubstr("load<8, 8>(x"));
}

TEST(Lowering, TheSameDefinitionGivesTheSameBytes) {
  const auto bundle = [] {
    const Tensor x = placeholder("x", {Size("n"), 300}, bf16);
    const Tensor y = reduce("y", pad(silu(x), {1, 1}, PadMode::reflect), 1, Reducer::argmax());
    const Module module = build(default_schedule(y), {x, y}, Target::cuda());
    return module.cuda_source() + module.bundle();
  };
  EXPECT_EQ(bundle(), bundle());
}

TEST(Lowering, WhatCannotBePrintedIsRefusedByName) {
  const Tensor x = placeholder("x", {4}, f32);
  const Tensor y = map("y", x, [](const Expr& v) {
    using Halide::Internal::Call;
    return Call::make(f32, "homemade", {v}, Call::PureExtern);
  });
  EXPECT_THAT([&] { build(default_schedule(y), {x, y}, Target::sim()); },
              refuses("stage y", "cannot print the call to homemade"));
}

}  // namespace
}  // namespace heddle::test
