// What a user can learn of a mapping, and of a call that will be slow.
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST(Explain, SaysWhyEachKernelIsMappedAsItIs) {
  const Tensor x = placeholder("x", {Size("n"), Size("d")}, bf16);
  const std::string text = default_schedule(x.softmax(1)).explain();
  EXPECT_THAT(text, HasSubstr("when d <= 1031:\n  kernel softmax: 32 threads to a row"));
  EXPECT_THAT(text, HasSubstr("rows start unaligned"));
  EXPECT_THAT(text, HasSubstr("which is read again by each pass"));
}

TEST(Explain, AModuleKeepsTheReasonsOfItsSchedule) {
  const Tensor x = placeholder("x", {Size("n"), 64}, bf16), y = x.softmax(1);
  EXPECT_THAT(build(default_schedule(y), {x, y}, Target::sim()).explain(),
              HasSubstr("threads to a row, which is read once"));
}

TEST(Explain, SaysWhatAKernelWithoutLoopsDoes) {
  const Grouping sorted = group_by(placeholder("index", {100'000}, i64), 1000);
  EXPECT_THAT(default_schedule(sorted.tensors()).explain(), HasSubstr("_sort: a radix sort\n"));
}

TEST(DescribeCall, NamesTheGuardThatKeptALargeTensorFromWideLoads) {
  const Tensor x = placeholder("x", {Size("n")}, f32), y = x + x;
  const Module module = build(default_schedule(y), {x, y}, Target::sim());
  const Array large(f32, {1 << 21});
  EXPECT_THAT(module.describe_call({large}), HasSubstr("variant dense\n  kernel "));
  EXPECT_THAT(module.describe_call({large}), Not(HasSubstr("slow:")));
  EXPECT_THAT(module.describe_call({misaligned(large)}),
              HasSubstr("slow: variant strided loads one element at a time; dense needs that "));
  EXPECT_THAT(module.describe_call({misaligned(Array(f32, {100}))}), Not(HasSubstr("slow:")));
}

TEST(DescribeCall, NamesAKernelThatLeavesTheGpuIdle) {
  const Tensor x = placeholder("x", {Size("n"), 1 << 20}, f32), y = x.sum(1);
  Schedule s(y);
  s[y].bind(s[y].axis(0), block_x).reduce_across(s[y].reduce_axis(), thread_x, 256);
  const Array input(f32, {2, 1 << 20});
  EXPECT_THAT(build(s, {x, y}, Target::sim()).describe_call({input}),
              HasSubstr("has 2 blocks for the 8 MB of x"));
  EXPECT_THAT(build(default_schedule(y), {x, y}, Target::sim()).describe_call({input}),
              Not(HasSubstr("slow:")));
}

}  // namespace
}  // namespace heddle::test
