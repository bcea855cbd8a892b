// Large calls take a variant and a grid that suit them, whichever sizes are symbolic.
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

Module for_hopper(const Tensor& x, const Tensor& y) {
  return build(default_schedule(y), {x, y}, Target::cuda(90));
}

TEST(Cliffs, ASumDownManyRowsTakesTheFirstVariant) {
  const Tensor x = placeholder("x", {Size("n"), 256}, bf16);
  EXPECT_THAT(for_hopper(x, x.sum(0)).describe_call({Array(bf16, {1 << 17, 256})}),
              HasSubstr("variant dense\n"));
}

TEST(Cliffs, NarrowColumnsAndOneLongRowFillTheGpu) {
  const Tensor x = placeholder("x", {Size("n"), Size("d")}, bf16);
  const Module columns = for_hopper(x, x.sum(0));
  for (const int64_t width : {3, 8, 64})
    EXPECT_THAT(columns.describe_call({Array(bf16, {1 << 20, width})}), Not(HasSubstr("slow:")));
  const Tensor row = placeholder("row", {Size("n"), 1 << 22}, bf16);
  EXPECT_THAT(for_hopper(row, row.sum(1)).describe_call({Array(bf16, {1, 1 << 22})}),
              Not(HasSubstr("slow:")));
}

TEST(Cliffs, ShortScansShareABlock) {
  const Tensor x = placeholder("x", {Size("n"), Size("d")}, bf16);
  const Module module = for_hopper(x, cumsum(x, 1));
  for (const int64_t width : {5, 8})
    EXPECT_THAT(module.describe_call({Array(bf16, {4096, width})}), HasSubstr(": 64 blocks"));
}

TEST(Cliffs, ManyOddScansIdleLittleOfTheirLastRound) {
  const auto loops = [](int rows, const Knobs& knobs) {
    const Tensor x = placeholder("x", {rows, 4097}, bf16), y = cumsum(x, 1);
    return build(default_schedule(y, knobs), {x, y}, Target::sim()).loops();
  };
  EXPECT_THAT(loops(2000, {}), HasSubstr("in 128  [thread_x]"));
  EXPECT_THAT(loops(3, {}), HasSubstr("in 256  [thread_x]"));
  // Another block would add a row's terms in another order.
  for (const int rows : {3, 2000})
    EXPECT_THAT(loops(rows, {{"batch_invariant", 1}}), HasSubstr("in 256  [thread_x]")) << rows;
}

TEST(Cliffs, ColumnSumsBesideRowsLeaveTheRowsTheirClasses) {
  const Tensor x = placeholder("x", {Size("n"), Size("d")}, bf16);
  const std::string reasons = default_schedule({x - x.mean(1, true), x.sum(0)}).explain();
  EXPECT_THAT(reasons, HasSubstr("stays in registers"));
  EXPECT_THAT(reasons.substr(reasons.rfind("otherwise")), HasSubstr("_partial"));
}

TEST(Cliffs, ASamplesStatisticsDoNotTurnASumOfItsPlanes) {
  const Size n("n");
  const Tensor x = placeholder("x", {n, 64, 128, 128}, bf16),
               mean = placeholder("mean", {n, 64, 1, 1}, f32);
  EXPECT_THAT(default_schedule((x - mean).sum({0, 2, 3})).explain(),
              HasSubstr("_partial: 256 threads to a row"));
}

TEST(Cliffs, NarrowRowsBesideTheirColumnSumsFillTheGpu) {
  const Tensor x = placeholder("x", {Size("n"), 512}, bf16), rest = x - x.mean(1, true),
               sums = x.sum(0);
  const Module module = build(default_schedule({rest, sums}), {x, rest, sums}, Target::cuda(90));
  EXPECT_THAT(module.describe_call({Array(bf16, {8192, 512})}), HasSubstr(": 2112 blocks"));
}

TEST(Cliffs, APadOfSymbolicSizesPrefetches) {
  const Tensor x = placeholder("x", {Size("n"), Size("d")}, bf16), y = pad(x, {1, 1});
  EXPECT_THAT(first_variant(for_hopper(x, y)), HasSubstr("prefetch(x"));
}

TEST(Cliffs, AConstantPadTestsAVectorsColumnsAtOnce) {
  const Tensor x = placeholder("x", {Size("n"), 256}, bf16);
  EXPECT_THAT(first_variant(for_hopper(x, pad(x, {1, 1}))),
              HasSubstr("& from_lanes(1, 2, 4, 8, 16, 32, 64, 128)) != 0"));
}

TEST(Cliffs, ACircularPadComparesEachLaneSinceItJoinsNoTests) {
  const Tensor x = placeholder("x", {Size("n"), 256}, bf16);
  EXPECT_THAT(first_variant(for_hopper(x, pad(x, {2, 2}, PadMode::circular))),
              Not(HasSubstr("from_lanes(1, 2, 4, 8")));
}

TEST(Cliffs, CroppedRowsMayBeWholeVectors) {
  const Tensor x = placeholder("x", {Size("n"), Size("d")}, bf16);
  const Module module = for_hopper(x, pad_backward(x, {1, 1}, PadMode::replicate));
  EXPECT_THAT(module.describe_call({Array(bf16, {4, 258})}), HasSubstr("variant dense\n"));
  EXPECT_THAT(first_variant(module), Not(HasSubstr("First<")));
}

}  // namespace
}  // namespace heddle::test
