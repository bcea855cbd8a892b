// What the default schedule makes of sizes that only the call knows, and of several outputs.
#include <cmath>

#include "tests/support/indices.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

Array softmax_of(const Array& x) {
  const int64_t width = x.shape()[1];
  std::vector<double> totals(x.shape()[0]);
  for (int64_t at = 0; at < x.count(); ++at) totals[at / width] += std::exp(x.get(at));
  return tabulate(f64, x.shape(), [&](const Sizes& i) {
    return std::exp(x.get(i[0] * width + i[1])) / totals[i[0]];
  });
}

// How often the call loads each element of `x`.
double loads_of_x(const Module& module, const std::vector<Value>& inputs) {
  return static_cast<double>(module.touches(inputs, "x").size()) /
         static_cast<double>(inputs[0].array->count());
}

HEDDLE_TEST_ON_SIM_AND_GPU(SizeClasses);

TEST_P(SizeClasses, OneModuleTakesRowsOfAnyWidthAndReadsThemOnce) {
  const Tensor x = placeholder("x", {Size("n"), Size("d")}, bf16), y = x.softmax(1);
  const Module module = build(default_schedule(y), {x, y},
                              GetParam() == Target::Kind::sim ? Target::sim() : tested_gpu());
  for (const int64_t width : {1, 32, 40, 333, 4096, 16'385, 40'000, 262'152}) {
    const Array input = random_values(bf16, {width < 5000 ? 19 : 1, width});
    EXPECT_TRUE(close_to(module.run({input})[0], softmax_of(input), kOneRounding, 0)) << width;
    if (GetParam() == Target::Kind::sim && width <= 40'000)
      EXPECT_EQ(loads_of_x(module, {input}), 1) << width;
  }
}

TEST(SizeClassesAlone, NoneIsMadeForShortRowsThatAnEarlierClassTakes) {
  const Tensor x = placeholder("x", {Size("n"), 16, 32, 32}, f32);
  const std::string classes = default_schedule(x.sum({0, 2, 3})).explain();
  EXPECT_THAT(classes, HasSubstr("<= 1073741824"));
  EXPECT_THAT(classes, Not(HasSubstr("stays in registers")));
}

TEST_P(SizeClasses, WeightsMeetTheirElementsWhereverARowStarts) {
  const Tensor x = placeholder("x", {Size("n"), Size("d").between(1, 600)}, bf16);
  const Tensor w = placeholder("w", {x.size(1)}, bf16), y = (x - x.max(1, true)) * w;
  const Module module = built({x, w, y});
  for (const int64_t width : {5, 135, 333}) {
    const Array input = tabulate(bf16, {8, width}, [](const Sizes& i) { return i[1] % 5 - i[0]; });
    const Array weights = tabulate(bf16, {width}, [](const Sizes& i) { return i[0] % 11; });
    const Array want =
        tabulate(bf16, {8, width}, [](const Sizes& i) { return (i[1] % 5 - 4) * (i[1] % 11); });
    EXPECT_TRUE(close_to(module.run({input, weights})[0], want, 0, 0)) << width;
  }
}

TEST_P(SizeClasses, StatisticsOfEmptyRowsAreStoredToo) {
  const Tensor x = placeholder("x", {Size("n"), Size("d")}, f32);
  const Tensor total = x.sum(1) + 3, y = x / total.unsqueeze(1);
  const Module module = build(default_schedule({y, total}), {x, {"y", y}, {"total", total}},
                              GetParam() == Target::Kind::sim ? Target::sim() : tested_gpu());
  EXPECT_THAT(module.run({Array(f32, {2, 0})})[1].values(), ::testing::ElementsAre(3, 3));
  EXPECT_THAT(module.run({Array::of(f32, {2, 2}, {1, 2, 3, 4})})[1].values(),
              ::testing::ElementsAre(6, 10));
}

TEST_P(SizeClasses, UnderBatchInvariantARowHasTheSameBitsInAnyBatch) {
  constexpr int kLength = 40'000;
  const Array many = random_values(f32, {3, kLength}),
              first = many.view({1, kLength}, {kLength, 1});
  const auto first_sum = [&](const Array& input, int64_t declared_rows) {
    const Tensor x = placeholder("x", {static_cast<int>(declared_rows), kLength}, f32),
                 y = x.sum(1);
    return built(default_schedule(y, {{"batch_invariant", 1}}), {x, y}).run({input})[0].get(0);
  };
  EXPECT_EQ(first_sum(first, 1), first_sum(many, 3));
  // Without it, few rows are cut into pieces and many are not.
  const auto kernels = [&](int rows, const Knobs& knobs) {
    return count_of(default_schedule(placeholder("x", {rows, kLength}, f32).sum(1), knobs).loops(),
                    "kernel ");
  };
  EXPECT_NE(kernels(1, {}), kernels(4096, {}));
  EXPECT_EQ(kernels(1, {{"batch_invariant", 1}}), kernels(4096, {{"batch_invariant", 1}}));
  EXPECT_THAT([&] { kernels(1, {{"batch_invariant", 2}}); },
              refuses("batch_invariant is 0 or 1, not 2"));
}

TEST_P(SizeClasses, UnderBatchInvariantAnOddRowHasTheSameBitsInAnyPlace) {
  const Tensor x = placeholder("x", {Size("n"), 1001}, f32), y = x.sum(1);
  const Array row = random_values(f32, {1001});
  const Array copies = tabulate(f32, {8, 1001}, [&](const Sizes& i) { return row.get(i[1]); });
  const Array sums = built(default_schedule(y, {{"batch_invariant", 1}}), {x, y}).run({copies})[0];
  EXPECT_THAT(sums.values(), ::testing::Each(sums.get(0)));
}

TEST(SizeClassesOnOlderGpus, LeaveOutTheClusters) {
  const Tensor x = placeholder("x", {Size("n"), 80'000}, bf16), y = x.softmax(1);
  EXPECT_THAT(build(default_schedule(y), {x, y}, Target::sim(90)).describe(),
              HasSubstr("in clusters of"));
  const Module older = build(default_schedule(y), {x, y}, Target::sim(80));
  EXPECT_THAT(older.describe(), Not(HasSubstr("in clusters of")));
  const Array input = random_values(bf16, {2, 80'000});
  EXPECT_TRUE(close_to(older.run({input})[0], softmax_of(input), kOneRounding, 0));
}

TEST(SharedKernels, ASliceOfAWholeAxisKeepsNoReductionApart) {
  const Tensor x = placeholder("x", {Size("n"), 1024}, bf16);
  const Tensor y = x / x.sum(1).slice(0, 0, INT32_MAX).unsqueeze(1);
  EXPECT_THAT(default_schedule(y).loops(), HasSubstr("compute sum"));
}

TEST(SharedKernels, OutputsThatReadTheSameRowsTakeOnePass) {
  const Tensor x = placeholder("x", {Size("n"), 512}, bf16), v = x.to(f32);
  const Tensor mean = v.mean(1), y = v - mean.unsqueeze(1), twice = x + x, bias = v.sum(0);
  const Array input = random_values(bf16, {9, 512});
  const auto loads = [&](const std::vector<Tensor>& outputs) {
    std::vector<Argument> arguments{x};
    arguments.insert(arguments.end(), outputs.begin(), outputs.end());
    return loads_of_x(build(default_schedule(outputs), arguments, Target::sim()), {input});
  };
  EXPECT_EQ(loads({y, mean, twice}), 1);
  EXPECT_EQ(loads({y, bias}), 1);
  EXPECT_EQ(loads({bias, (v * v).sum(0)}), 1);
}

TEST(SharedKernels, OutputsOfOtherHeightsThatReadOneTableTakeOneKernel) {
  const Size n("n");
  const Tensor q = placeholder("q", {n, 6, 16}, f32), k = placeholder("k", {n, 2, 16}, f32);
  const Tensor table = placeholder("table", {n, 1, 16}, f32), q2 = q * table, k2 = k * table;
  const Module module =
      build(default_schedule({q2, k2}), {q, k, table, {"q2", q2}, {"k2", k2}}, Target::sim());
  const Array qs = eighths(f32, {3, 6, 16}), ks = eighths(f32, {3, 2, 16});
  const Array gains = eighths(f32, {3, 1, 16});
  EXPECT_EQ(count_of(module.describe_call({qs, ks, gains}), "kernel "), 1);
  const Arrays got = module.run({qs, ks, gains});
  const auto scaled = [&](const Array& x) {
    return tabulate(f32, x.shape(), [&](const Sizes& i) {
      return x.get(position_of(i, x.shape())) * gains.get(i[0] * 16 + i[2]);
    });
  };
  EXPECT_TRUE(same_values(got[0], scaled(qs)));
  EXPECT_TRUE(same_values(got[1], scaled(ks)));
}

}  // namespace
}  // namespace heddle::test
