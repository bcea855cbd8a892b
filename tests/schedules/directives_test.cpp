#include "tests/support/pad_reference.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

// Directives on one operator, a reflect pad, which must give the same bits under all of them.
class Directive : public OnEachTarget {
 protected:
  Module checked(const std::vector<Sizes>& shapes = {{37, 45}, {3, 130}}) const {
    Module module = built(s, {x, y});
    for (const Sizes& shape : shapes) {
      const Array input = random_bits(bf16, shape);
      const Array output = poisoned(bf16, padded_shape(shape, pads));
      module.call({input, output});
      EXPECT_TRUE(same_bits(output, reference_pad(input, pads, PadMode::reflect)));
    }
    return module;
  }

  Pads pads{2, 1, 1, 2};
  Size h{"h"}, w{"w"};
  Tensor x = placeholder("x", {h, w}, bf16);
  Tensor y = pad(x, amounts(pads), PadMode::reflect);
  Schedule s{y};
  Loop rows = s[y].axis(0), columns = s[y].axis(1);
};
INSTANTIATE_TEST_SUITE_P(, Directive, ::testing::Values(Target::Kind::sim, Target::Kind::cuda),
                         target_label);

TEST_P(Directive, ReorderAloneRunsOnOneThread) {
  s[y].reorder({columns, rows});
  EXPECT_EQ(s.loops(),
            "kernel pad:\n  for pad.i1 in w + 3\n    for pad.i0 in h + 3\n      pad[...] = ...\n");
  EXPECT_THAT(checked().cuda_source(), HasSubstr("one thread"));
}

TEST_P(Directive, TileOntoBlocksAndThreadsInTwoDimensions) {
  const Tiles tiles = s[y].tile(rows, columns, 5, 24);
  const auto [thread, vector] = s[y].split(tiles.columns, 3);
  s[y].bind(tiles.outer_rows, block_y).bind(tiles.outer_columns, block_x);
  s[y].bind(tiles.rows, thread_y).bind(thread, thread_x).vectorize(vector);
  EXPECT_EQ(checked().kernels()[0].block_shape, "thread_x 8, thread_y 5");
}

TEST_P(Directive, BlockYIsNotHeldTo65535) {
  const auto [block, thread] = s[y].split(columns, 4);
  s[y].bind(rows, block_y).bind(block, block_z).bind(thread, thread_z);
  checked({{66'000, 3}});
}

TEST_P(Directive, InnerSplitsThatDoNotDivideRepeatNothing) {
  const auto [block, tile] = s[y].split(s[y].fuse_all(), 100);
  const auto [group, inner] = s[y].split(tile, 33);
  const auto [thread, step] = s[y].split(inner, 2);
  s[y].bind(block, block_x).bind(group, warp).bind(thread, lane).unroll(step);
  checked();
}

TEST_P(Directive, GridStrideAndLaunchBounds) {
  const auto [rest, thread] = s[y].split(s[y].fuse_all(), 64);
  s[y].bind(thread, thread_x).launch_bounds(4);
  s[y].prefetch(x, s[y].grid_stride(rest, 7).outer, 1);
  const std::string source = first_variant(checked());
  EXPECT_THAT(source, HasSubstr("HEDDLE_KERNEL(64, 4)"));
  EXPECT_THAT(source, HasSubstr("prefetch(x"));
}

TEST_P(Directive, AnExactTailHasNoMaskAndRefusesOtherSizes) {
  const auto [block, thread] = s[y].split(columns, 16, Tail::exact);
  s[y].bind(rows, block_y).bind(block, block_x).bind(thread, thread_x);
  const Module module = checked({{4, 45}});
  EXPECT_THAT(first_variant(module), Not(HasSubstr(" < ")));
  EXPECT_THAT([&] { module.run({Array(bf16, {4, 46})}); },
              refuses("pad.i1 has a multiple of 16 iterations, not 49"));
}

TEST_P(Directive, ATailThatShiftsInwardsNeedsOneWholeTile) {
  const auto [block, thread] = s[y].split(columns, 32, Tail::shift_inwards);
  s[y].bind(rows, block_y).bind(block, block_x).bind(thread, thread_x);
  const Module module = checked();
  EXPECT_THAT([&] { module.run({Array(bf16, {4, 9})}); },
              refuses("at least 32 iterations, not 12"));
}

TEST_P(Directive, ARowOfAnyLengthIsStagedInSharedMemory) {
  const Tensor row = s.cache_read(x, Memory::shared);
  s[y].bind(rows, block_x).bind(s[y].split(columns, 128).inner, thread_x);
  const auto [rest, vector] = s[row].split(s[row].axis(1), 8, Tail::round_up);
  s[row].compute_at(rows).bind(s[row].split(rest, 64).inner, thread_x).vectorize(vector);
  // The last needs more than the 48 KB that a kernel gets without asking.
  const Module module = checked({{5, 45}, {3, 40'000}});
  EXPECT_FALSE(module.kernels()[0].shared_bytes.has_value());
  EXPECT_THAT([&] { module.run({Array(bf16, {3, 200'000})}); },
              refuses("bytes of shared memory, not 400128"));
}

TEST_P(Directive, AWarpStagesItsOwnSliceAndWaitsOnlyForItself) {
  const Tensor piece = s.cache_write(y, Memory::shared);
  const auto [block, group] = s[y].split(s[y].axis(0), 3);
  const auto [round, inner] = s[y].split(s[y].axis(1), 64);
  const auto [thread, vector] = s[y].split(inner, 2);
  s[y].bind(block, block_x).bind(group, warp).bind(thread, lane).vectorize(vector);
  s[piece].compute_at(round).bind(s[piece].split(s[piece].axis(1), 32).inner, lane);
  const Module module = checked();
  EXPECT_THAT(first_variant(module), HasSubstr("sync_group<32>()"));
  EXPECT_THAT(first_variant(module), Not(HasSubstr("sync_block")));
  EXPECT_EQ(module.kernels()[0].shared_bytes, 3 * 64 * 2);
}

TEST_P(Directive, CacheWriteInRegistersOfEachThread) {
  const Tensor held = s.cache_write(y, Memory::registers);
  const auto [rest, vector] = s[y].split(s[y].axis(1), 4);
  const auto [block, thread] = s[y].split(rest, 32);
  s[y].bind(s[y].axis(0), block_y).bind(block, block_x).bind(thread, thread_x).vectorize(vector);
  s[held].compute_at(thread).unroll(s[held].axis(1));
  EXPECT_THAT(first_variant(checked()), HasSubstr("Vec<bf16, 4> pad_cache{};"));
}

TEST_P(Directive, ASpecializationTakesTheCallsThatMeetItsCondition) {
  Schedule& narrow = s.specialize(w < 8);
  narrow[y].bind(narrow[y].split(rows, 64).inner, thread_x);
  const Module module = checked({{37, 45}, {70, 4}});
  EXPECT_THAT(module.call({Array(bf16, {9, 4}), Array(bf16, {12, 7})}), HasSubstr("case1_"));
  EXPECT_EQ(module.call({Array(bf16, {9, 13}), Array(bf16, {12, 16})}), "dense");
  EXPECT_THAT(module.loops(), HasSubstr("when w < 8:"));
}

TEST(ScheduleValue, ACopyIsIndependentAndKnobsChooseAmongItsForms) {
  const Tensor y = silu(placeholder("x", {64}, bf16));
  Schedule first(y, {{"threads", 16}});
  Schedule second = first;
  first[y].split(first[y].axis(0), first.knob("threads", {32, 16}));
  EXPECT_THAT(first.loops(), HasSubstr("i0_i in 16"));
  EXPECT_THAT(second.loops(), Not(HasSubstr("i0_i")));
  EXPECT_EQ(second.knob("other", {3, 4}), 3);
  EXPECT_THAT([&] { second.knob("threads", {1, 2}); }, refuses("threads is one of 1, 2, not 16"));
}

}  // namespace
}  // namespace heddle::test
