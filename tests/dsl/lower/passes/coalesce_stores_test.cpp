// A warp stores a row of odd length side by side, also where its vectors are known to be whole.
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

// Two rows to a block, and two vectors to a thread, of which only the second can be partial.
Schedule in_pairs_of_vectors(const Tensor& y) {
  Schedule s(y);
  const auto [block, row] = s[y].split(s[y].axis(0), 2);
  const auto [rest, vector] = s[y].split(s[y].axis(1), 8);
  const auto [steps, thread] = s[y].split(rest, 64);
  const auto [rounds, step] = s[y].split(steps, 2);
  s[y].reorder({block, rounds, row}).bind(block, block_x).bind(row, thread_y);
  s[y].unroll(step).bind(thread, thread_x).vectorize(vector);
  return s;
}

constexpr int kWidth = 2047;

Array steps_of_one(int rows) {
  return tabulate(bf16, {rows, kWidth}, [](const Sizes& i) { return (i[0] + i[1]) % 9 == 0; });
}

HEDDLE_TEST_ON_SIM_AND_GPU(CoalesceStores);

TEST_P(CoalesceStores, WholeVectorsReachTheirPlaces) {
  for (const int rows : {4, 5}) {
    const Array want = tabulate(bf16, {rows, kWidth},
                                [](const Sizes& i) { return (i[0] + i[1]) / 9 + (i[0] == 0); });
    const Tensor x = placeholder("x", {rows, kWidth}, bf16), y = cumsum(x, 1);
    const Module module = built(in_pairs_of_vectors(y), {x, y});
    EXPECT_TRUE(same_bits(module.run({steps_of_one(rows)})[0], want)) << rows;
  }
}

TEST_P(CoalesceStores, LanesThatLieApartStayApart) {
  for (const int width : {256, 100}) {
    const Tensor x = placeholder("x", {3, width}, f32), y = x + 1;
    Schedule s(y);
    const auto [pair, phase] = s[y].split(s[y].axis(1), 2);
    const auto [rest, vector] = s[y].split(pair, 4);
    const auto [round, thread] = s[y].split(rest, 32);
    s[y].reorder({phase, round, thread, vector}).bind(thread, thread_x).vectorize(vector);
    const auto counting_from = [&](int first) {
      return tabulate(f32, {3, width}, [&](const Sizes& i) { return i[0] * width + i[1] + first; });
    };
    EXPECT_TRUE(same_bits(built(s, {x, y}).run({counting_from(0)})[0], counting_from(1))) << width;
  }
}

TEST(StoredSectors, AreNoMoreForAConstantWidthThanForASymbolicOne) {
  for (const int rows : {4, 5}) {
    const auto sectors = [&](const Expr& width) {
      const Tensor x = placeholder("x", {rows, width}, bf16), y = cumsum(x, 1);
      const Module module = build(in_pairs_of_vectors(y), {x, y}, Target::sim());
      return module.grade({steps_of_one(rows)}).at(0).sectors_touched;
    };
    EXPECT_LE(sectors(kWidth), sectors(Size("width"))) << rows;
  }
}

}  // namespace
}  // namespace heddle::test
