// Kernels that read along one axis and store along another.
#include "tests/support/indices.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::HasSubstr;

HEDDLE_TEST_ON_SIM_AND_GPU(Turns);

TEST_P(Turns, AMapOfAPermutedPadGoesThroughTiles) {
  const Tensor x = placeholder("x", {Size("n"), 24, 40}, bf16);
  const Tensor y = permute(pad(x, {1, 2}), {0, 2, 1});
  const Module module = built({x, y});
  EXPECT_THAT(module.explain(), HasSubstr("tiles through shared memory"));
  const Array input = random_values(bf16, {3, 24, 40});
  EXPECT_TRUE(same_values(module.run({input})[0], tabulate(bf16, {3, 43, 24}, [&](const Sizes& i) {
                            const bool is_pad = i[1] < 1 || i[1] > 40;
                            return is_pad ? 0 : input.get((i[0] * 24 + i[2]) * 40 + i[1] - 1);
                          })));
}

TEST_P(Turns, ASumIntoStridedRowsGathersWholeRows) {
  constexpr int kRow = 32, kEntries = 90, kPlaces = 20;
  const Tensor source = placeholder("source", {kRow, kEntries}, f32);
  const Tensor index = placeholder("index", {kEntries}, i32);
  const auto entry = [&](Expr e, Expr c) { return Placed{e >= 0, {c, index(e)}, source(c, e)}; };
  const Tensor y = accumulate(Tensor::full({kRow, kPlaces}, 0, f32), {{kEntries, kRow}, entry});
  const Module module = built({source, index, y});
  EXPECT_THAT(module.explain(), HasSubstr("sums whole rows, which are stored apart"));
  const Array terms = eighths(f32, {kRow, kEntries}),
              places = random_index(i32, {kEntries}, kPlaces);
  EXPECT_TRUE(same_values(module.run({terms, places})[0],
                          tabulate(f32, {kRow, kPlaces}, [&](const Sizes& i) {
                            double sum = 0;
                            for (int e = 0; e < kEntries; ++e) {
                              if (static_cast<int64_t>(places.get(e)) == i[1])
                                sum += terms.get(i[0] * kEntries + e);
                            }
                            return sum;
                          })));
}

TEST_P(Turns, ACopyMayTakeAnotherLayout) {
  const Tensor x = placeholder("x", {5, 7}, f32), y = x + x;
  Schedule s(y);
  const Tensor copy = s.cache_read(x, Memory::automatic, {y}, {1, 0});
  s[copy].compute_root();
  EXPECT_EQ(copy.layout(), (Layout{1, 0}));
  const Array input = random_values(f32, {5, 7});
  EXPECT_TRUE(same_values(
      built(s, {x, y}).run({input})[0],
      tabulate(f32, {5, 7}, [&](const Sizes& i) { return 2 * input.get(i[0] * 7 + i[1]); })));
}

}  // namespace
}  // namespace heddle::test
