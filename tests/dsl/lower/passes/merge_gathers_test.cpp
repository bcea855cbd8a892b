// Shifted, strided and permuted reads take wide loads. `sim` checks that none leaves its tensor.
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

HEDDLE_TEST_ON_SIM_AND_GPU(MergeGathers);

TEST_P(MergeGathers, EachPatternIsRightAndHasNoGather) {
  constexpr int kWidth = 48;
  const Tensor x = placeholder("x", {Size("n"), 2 * kWidth}, bf16);
  const Array input = random_values(bf16, {5, 2 * kWidth});
  struct Pattern {
    std::function<Expr(const Expr&)> written;
    std::function<int64_t(int64_t)> meant;
  };
  const auto both_ways = [](const auto& function) { return Pattern{function, function}; };
  for (const Pattern& pattern :
       {both_ways([](auto j) { return j - 3; }), both_ways([](auto j) { return j + 53; }),
        both_ways([](auto j) { return 2 * j + 1; }),
        both_ways([](auto j) { return j / 2 * 2 + 1 - j % 2; }),
        both_ways([](auto j) { return j / 4; }), both_ways([](auto j) { return 50 - j; })}) {
    const Tensor y = compute("y", {x.size(0), kWidth},
                             [&](Expr i, Expr j) { return x.read_or({i, pattern.written(j)}, 9); });
    const Module module = built({x, y});
    EXPECT_EQ(count_of(first_variant(module), "gather("), 0) << first_variant(module);
    EXPECT_TRUE(
        same_values(module.run({input})[0], tabulate(bf16, {5, kWidth}, [&](const Sizes& i) {
                      const int64_t j = pattern.meant(i[1]);
                      return j < 0 || j >= 2 * kWidth ? 9 : input.get(i[0] * 2 * kWidth + j);
                    })));
  }
}

TEST_P(MergeGathers, TheTapsOfAStencilShareTheirVectors) {
  const Tensor x = placeholder("x", {Size("n"), Size("time")}, bf16), past = pad(x, {3, 0});
  const Tensor y = reduce("y", x.shape(), {4}, Reducer::max(),
                          [&](Expr i, Expr t, Expr k) { return past(i, t + k); });
  const Module module = built(default_schedule(y, {{"vectors", 1}}), {x, y});
  EXPECT_EQ(count_of(first_variant(module), "load<"), 2) << first_variant(module);
  for (const auto& [time, variant] : {std::pair{40, "dense"}, {41, "dense_odd"}}) {
    const Array input = random_values(bf16, {3, time}), got = poisoned(bf16, input.shape());
    EXPECT_EQ(module.call({input, got}), variant);
    EXPECT_TRUE(same_values(got, tabulate(bf16, input.shape(), [&](const Sizes& i) {
                              double most = i[1] < 3 ? 0 : -1e30;
                              for (int64_t t = std::max<int64_t>(i[1] - 3, 0); t <= i[1]; ++t)
                                most = std::max(most,
                                                input.get(position_of({i[0], t}, input.shape())));
                              return most;
                            })));
  }
}

TEST_P(MergeGathers, ASliceOfAPackedTensorKeepsItsWideLoads) {
  const Tensor x = placeholder("x", {Size("n"), 32}, bf16), y = x + x;
  const Module module = built({x, y});
  const Array slice = random_values(bf16, {7, 80}).view({7, 32}, {80, 1}, 16),
              got = poisoned(bf16, {7, 32});
  EXPECT_EQ(module.call({slice, got}), "pitched");
  EXPECT_TRUE(same_values(got, tabulate(bf16, {7, 32}, [&](const Sizes& i) {
                            return 2 * slice.get(i[0] * 32 + i[1]);
                          })));
  const std::string source = module.cuda_source();
  EXPECT_THAT(source.substr(source.find("Variant pitched"),
                            source.find("Variant strided") - source.find("Variant pitched")),
              ::testing::HasSubstr("load<8, 8>"));
}

TEST_P(MergeGathers, TheOddEndOfALongTensorLeavesItsVectorsWhole) {
  constexpr int kSize = (1 << 22) + 3;
  const Tensor x = placeholder("x", {kSize}, bf16);
  const Module module = built({x, x + x});
  EXPECT_THAT(first_variant(module), ::testing::HasSubstr("load<8, 8>(x +"));
  EXPECT_EQ(count_of(first_variant(module), "load(x +"), 0);
  const Array input = random_values(bf16, {kSize});
  EXPECT_TRUE(same_values(module.run({input})[0], tabulate(bf16, {kSize}, [&](const Sizes& i) {
                            return 2 * input.get(i[0]);
                          })));
}

}  // namespace
}  // namespace heddle::test
