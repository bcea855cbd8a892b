// Rows of odd length in vectors that start at aligned addresses. `sim` checks each access.
#include "tests/support/indices.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

void spread(Stage stage, const Loop& row) {
  const auto [rest, vector] = stage.split(row, 8, Tail::align);
  stage.bind(stage.split(rest, 32).inner, thread_x).vectorize(vector);
}

HEDDLE_TEST_ON_SIM_AND_GPU(AlignedTails);

TEST_P(AlignedTails, EachElementIsReadAndStoredOnceInWideAccesses) {
  const Tensor x = placeholder("x", {Size("n"), Size("d")}, bf16), total = x.to(f32).sum(1);
  const Tensor y = compute("y", x.shape(), [&](Expr i, Expr j) { return x(i, j) + total(i) + j; });
  Schedule s(y);
  const Loop rows = s[y].axis(0);
  s[y].bind(rows, block_x);
  spread(s[y], s[y].axis(1));
  spread(s[total].compute_at(rows), s[total].reduce_axis());
  const Module module = built(s, {x, y});
  EXPECT_EQ(count_of(first_variant(module), "gather("), 0) << first_variant(module);
  for (const int64_t width : {1, 3, 8, 13, 14, 15, 255, 261}) {
    const Array input = eighths(bf16, {9, width});
    EXPECT_TRUE(same_values(module.run({input})[0], tabulate(f32, {9, width},
                                                             [&](const Sizes& i) {
                                                               double sum =
                                                                   input.get(i[0] * width + i[1]) +
                                                                   static_cast<double>(i[1]);
                                                               for (int64_t j = 0; j < width; ++j)
                                                                 sum += input.get(i[0] * width + j);
                                                               return sum;
                                                             })))
        << width;
  }
}

TEST(AlignedTailRefusals, NameWhatItTakes) {
  const Tensor x = placeholder("x", {9, 13}, f32), y = x + x, total = x.sum(1);
  Schedule outer(y);
  outer[y].split(outer[y].axis(0), 4, Tail::align);
  EXPECT_THAT([&] { build(outer, {x, y}, Target::sim()); },
              refuses("cannot be aligned: that takes a constant factor and the whole last axis"));
  Schedule factored(total);
  const Loop tiles = factored[total].split(factored[total].reduce_axis(), 4, Tail::align).outer;
  EXPECT_THAT([&] { factored.rfactor(tiles); },
              refuses("rfactor must come before a split with Tail::align"));
}

}  // namespace
}  // namespace heddle::test
