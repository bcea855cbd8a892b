#include "tests/properties/wide_offsets.h"
#include "tests/support/indices.h"
#include "tests/support/launches.h"

namespace heddle::test {
namespace {

HEDDLE_TEST_ON_SIM_AND_GPU(OnePass);

Knobs smallest_knobs() {
  return {{"threads", 128}, {"vectors", 1}};
}

// Tiles of 32 terms, so that a few thousand make several rounds of the prefix.
Schedule in_small_tiles(const Tensor& y) {
  Schedule s(y);
  const auto [tile, thread] = s[y].split(s[y].axis(0), 32);
  s[y].bind(tile, block_x).bind(thread, thread_x);
  return s;
}

TEST_P(OnePass, AScanEndsWithTheSameBitsInAnyOrderOfBlocks) {
  constexpr int64_t kTerms = 20'011;
  const Array terms = random_values(f32, {kTerms});
  const Tensor x = symbolic_like("x", terms);
  for (const bool is_reversed : {false, true}) {
    const Tensor y =
        scan("y", x, 0, Reducer::sum(), is_reversed ? ScanOptions().reversed() : ScanOptions());
    const Module module = built(in_small_tiles(y), {in_place(x, y)});
    const Array want(f64, {kTerms}), first = module.run({terms.copy()})[0];
    double sum = 0;
    for (int64_t k = 0; k < kTerms; ++k) {
      const int64_t at = is_reversed ? kTerms - 1 - k : k;
      want.set(at, sum += terms.get(at));
    }
    EXPECT_TRUE(close_to(first, want, 0, 1e-3));
    in_several_orders([&] { EXPECT_TRUE(same_bits(module.run({terms.copy()})[0], first)); });
    EXPECT_EQ(launches_of(module, {terms}), 1);
    EXPECT_EQ(module.run({Array(f32, {0})})[0].count(), 0);
    const Array few = Array::of(f32, {100}, std::vector<double>(100, 1));
    EXPECT_EQ(module.run({few})[0].get(9), is_reversed ? 91 : 10);
  }
}

TEST_P(OnePass, AFewLongRowsShareOneLaunch) {
  const Array terms = random_index(i64, {7, 20'001}, int64_t{1} << 35);
  const Tensor x = like("x", terms), y = cumsum(x, 1);
  const Module module = built(default_schedule(y, smallest_knobs()), {x, y});
  double sum = 0;
  const Array want = tabulate(i64, terms.shape(), [&](const Sizes& i) {
    return sum = (i[1] > 0 ? sum : 0) + terms.get(i[0] * 20'001 + i[1]);
  });
  EXPECT_TRUE(same_bits(module.run({terms})[0], want));
  EXPECT_EQ(launches_of(module, {terms}), 1);
}

TEST_P(OnePass, MaskedScatterChecksItsSourceInTheLastTileUnlessItIsInPlace) {
  constexpr int64_t kCount = 530'003;
  const Array start = eighths(bf16, {kCount}), flags = random_index(boolean, {kCount}, 2);
  const Array values = eighths(bf16, {kCount}), want = start.copy();
  int64_t taken = 0;
  for (int64_t at = 0; at < kCount; ++at) {
    if (flags.get(at) != 0) want.set(at, values.get(taken++));
  }
  const Array enough = values.view({taken}, {1}).copy(),
              too_few = values.view({taken - 1}, {1}).copy();
  const Tensor x = like("x", start), mask = like("mask", flags),
               source = symbolic_like("source", values);
  const Tensor y = masked_scatter(x, mask, source);
  const auto is_too_short = refuses("source has " + std::to_string(taken - 1) + " elements");

  const Module module = built(default_schedule(y, smallest_knobs()), {x, mask, source, y});
  EXPECT_TRUE(same_bits(module.run({start, flags, enough})[0], want));
  EXPECT_EQ(launches_of(module, {start, flags, enough}), 1);
  EXPECT_THAT([&] { module.run({start, flags, too_few}); }, is_too_short);

  if (runs_kernels()) {
    const Tensor any_x = symbolic_like("x", start),
                 any_mask = placeholder("mask", any_x.shape(), flags.type());
    const Tensor any_y = masked_scatter(any_x, any_mask, source);
    const Module wide = pipelines::without_narrow_variants(
        built(default_schedule(any_y, smallest_knobs()), {any_x, any_mask, source, any_y}));
    EXPECT_TRUE(same_bits(wide.run({start, flags, enough})[0], want));
  }

  const Module overwriting = built({mask, source, in_place(x, y)});
  const Array state = start.copy();
  EXPECT_THAT([&] { overwriting.run({flags, too_few, state}); }, is_too_short);
  EXPECT_TRUE(same_bits(state, start));
  EXPECT_TRUE(same_bits(overwriting.run({flags, enough, state})[0], want));
}

TEST_P(OnePass, AScanWhoseValuesNeedItsTotalWaitsForIt) {
  const Array terms = random_index(i32, {3000}, 9);
  const Tensor x = like("x", terms), sums = scan("sums", x, 0, Reducer::sum());
  const Tensor total = scan_total("total", sums);
  const Tensor y = compute("y", x.shape(), [&](const Expr& i) { return total() - sums(i); });
  Schedule s = in_small_tiles(y);
  s[sums].compute_inline();
  const Array want(i32, {3000});
  for (int64_t at = 2998; at >= 0; --at) want.set(at, want.get(at + 1) + terms.get(at + 1));
  EXPECT_TRUE(same_bits(built(s, {x, y}).run({terms})[0], want));
}

}  // namespace
}  // namespace heddle::test
