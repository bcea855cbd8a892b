#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;

HEDDLE_TEST_ON_EACH_TARGET(SizeFacts);

TEST_P(SizeFacts, ACallThatBreaksOneIsRefused) {
  const Tensor x = placeholder("x", {2, Size("d").between(4, 16).multiple_of(4).typically(8)}, f32);
  const Module module = built({x, x.sum(1)});
  const auto sums = [&](int64_t width) {
    return module.run({tabulate(f32, {2, width}, [](const Sizes& i) { return i[0] + 1; })})[0];
  };
  for (const int width : {4, 8, 16})
    EXPECT_THAT(sums(width).values(), ElementsAre(width, 2 * width));
  EXPECT_THAT([&] { sums(20); }, refuses("d must lie from 4 to 16, but is 20"));
  EXPECT_THAT([&] { sums(0); }, refuses("d must lie from 4 to 16, but is 0"));
  EXPECT_THAT([&] { sums(6); }, refuses("d must be a multiple of 4, but is 6"));
}

TEST(SizeFactsInSchedules, SpareSizeClasses) {
  const auto classes = [](const Size& width) {
    return count_of(
        default_schedule(placeholder("x", {Size("n"), width}, bf16).softmax(1)).explain(),
        "kernel ");
  };
  const Size d("d");
  EXPECT_GT(classes(d), 8);
  EXPECT_LT(classes(d.between(1, 2048)), classes(d));
  EXPECT_LT(classes(d.between(1, 8).multiple_of(8)), classes(d.between(1, 8)));
  EXPECT_LE(classes(d.multiple_of(8).between(600, 1024)), 2);
  EXPECT_EQ(classes(d.typically(4096)), 2);
}

TEST(SizeFactsRefusals, NameTheContradiction) {
  const Size d("d");
  EXPECT_THAT([&] { d.between(9, 3); }, refuses("d: no size lies from 9 to 3"));
  EXPECT_THAT([&] { d.between(9, 15).multiple_of(8); },
              refuses("d: no size lies from 9 to 15 and is a multiple of 8"));
  EXPECT_THAT([&] { d.multiple_of(0); }, refuses("d: a divisor is at least 1, not 0"));
  EXPECT_THAT([&] { d.multiple_of(8).typically(12); },
              refuses("d: its typical value, 12, breaks its bounds or its divisor"));
}

}  // namespace
}  // namespace heddle::test
