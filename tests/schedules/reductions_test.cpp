#include <cmath>
#include <numeric>

#include "tests/support/targets.h"

namespace heddle::test {
namespace {

// Folds axis `axis` of a matrix away, in fp64 and in order.
Array reference(const Array& x, int axis,
                const std::function<double(const std::vector<double>&)>& fold) {
  return tabulate(f64, {x.shape()[1 - axis]}, [&](const Sizes& i) {
    std::vector<double> terms;
    for (int64_t k = 0; k < x.shape()[axis]; ++k)
      terms.push_back(x.get(position_of(axis == 1 ? Sizes{i[0], k} : Sizes{k, i[0]}, x.shape())));
    return fold(terms);
  });
}

double sum_of(const std::vector<double>& terms) {
  return std::accumulate(terms.begin(), terms.end(), 0.0);
}

double position_of_greatest(const std::vector<double>& terms) {
  const auto nan = std::find_if(terms.begin(), terms.end(), [](double x) { return std::isnan(x); });
  return static_cast<double>(
      (nan != terms.end() ? nan : std::max_element(terms.begin(), terms.end())) - terms.begin());
}

HEDDLE_TEST_ON_EACH_TARGET(Reduction);

TEST_P(Reduction, EveryReducerAcrossLanesGroupsAndBlocksOfAnyExtent) {
  struct Mapping {
    GpuAxis terms, rows;
    int threads, vector, rows_per_block;
  };
  const std::vector<Mapping> mappings{
      {lane, warp, 32, 1, 3},          {lane, warp, 6, 4, 5},
      {thread_x, thread_y, 100, 2, 2}, {thread_x, thread_y, 1024, 1, 1},
      {thread_y, thread_x, 12, 1, 4},  {thread_y, thread_x, 5, 3, 3}};
  const Tensor x = placeholder("x", {Size("n"), Size("d")}, bf16);
  const Tensor near_one =
      map("near_one", x, [](const Expr& v) { return Halide::cast(f32, v) / 64 + 1; });
  const std::vector<Tensor> y{
      reduce("sum", x, 1, Reducer::sum()), reduce("prod", near_one, 1, Reducer::prod()),
      reduce("most", x, 1, Reducer::max()), reduce("least", x, 1, Reducer::min()),
      reduce("where", x, 1, Reducer::argmax())};
  for (const Mapping& m : mappings) {
    Schedule s(y);
    for (const Tensor& each : y) {
      const auto [block, row] = s[each].split(s[each].axis(0), m.rows_per_block);
      s[each]
          .bind(block, block_x)
          .bind(row, m.rows)
          .reduce_across(s[each].reduce_axis(), m.terms, m.threads, m.vector);
    }
    const Module module = built(s, {x, y[0], y[1], y[2], y[3], y[4]});
    for (const int64_t length : {1, 33, 1201}) {
      SCOPED_TRACE(std::to_string(m.threads) + " threads, length " + std::to_string(length));
      const Array input = random_values(bf16, {7, length});
      // Row 0 has a NaN, and row 1 has its greatest value twice.
      input.set(length / 2, NAN);
      for (const int64_t k : {length / 3, length - 1}) input.set(length + k, 50);
      const std::vector<Array> results = module.run({input});
      const auto extreme = [&](double sign) {
        return reference(input, 1, [&](std::vector<double> terms) {
          for (double& term : terms) term *= sign;
          return sign * terms[static_cast<size_t>(position_of_greatest(terms))];
        });
      };
      const auto product = [](const std::vector<double>& terms) {
        return std::accumulate(terms.begin(), terms.end(), 1.0,
                               [](double p, double v) { return p * (v / 64 + 1); });
      };
      EXPECT_TRUE(close_to(results[0], reference(input, 1, sum_of), 1e-6, 1e-4));
      EXPECT_TRUE(close_to(results[1], reference(input, 1, product), 1e-5, 0));
      EXPECT_TRUE(close_to(results[2], extreme(1), 0, 0));
      EXPECT_TRUE(close_to(results[3], extreme(-1), 0, 0));
      EXPECT_TRUE(close_to(results[4], reference(input, 1, position_of_greatest), 0, 0));
      EXPECT_TRUE(same_values(module.run({input})[0], results[0]));
    }
    if (!runs_kernels()) break;
  }
}

TEST_P(Reduction, TenThousandOnesInBf16AddUpToTenThousandAndNoneToZero) {
  const Tensor x = placeholder("x", {Size("n")}, bf16);
  const Module module = built({x, reduce("y", x, 0, Reducer::sum())});
  EXPECT_EQ(module.run({Array::of(bf16, {10'000}, std::vector<double>(10'000, 1))})[0].get(0),
            10'000);
  EXPECT_EQ(module.run({Array(bf16, {0})})[0].get(0), 0);
}

TEST_P(Reduction, TheDefaultScheduleTakesRowsColumnsAndFewLongRows) {
  for (const Sizes& shape : {Sizes{70, 100}, Sizes{3, 40'001}, Sizes{2001, 9}}) {
    const Tensor x = placeholder("x", shape_of(shape), bf16);
    const Array input = random_values(bf16, shape);
    for (const int axis : {0, 1}) {
      const Tensor sum = reduce("sum", x, axis, Reducer::sum());
      const Tensor where = reduce("where", x, axis, Reducer::argmax());
      const std::vector<Array> results =
          built(default_schedule({sum, where}), {x, sum, where}).run({input});
      EXPECT_TRUE(close_to(results[0], reference(input, axis, sum_of), 1e-6, 1e-3));
      EXPECT_TRUE(close_to(results[1], reference(input, axis, position_of_greatest), 0, 0));
    }
  }
}

TEST_P(Reduction, AUsersReducerOverTwoAxesAcrossWarpsAndLanes) {
  const Reducer spread{
      [](const Expr& term, const Expr&) { return Reducer::State{term, term, 1}; },
      [](const std::vector<Type>& types) {
        return Reducer::State{types[0].max(), types[1].min(), 0};
      },
      [](const Reducer::State& a, const Reducer::State& b) {
        return Reducer::State{min(a[0], b[0]), max(a[1], b[1]), a[2] + b[2]};
      },
      [](const Reducer::State& state) { return (state[1] - state[0]) * state[2]; }};
  const Tensor x = placeholder("x", {3, 20}, i32);
  const Tensor y = reduce("y", {}, x.shape(), spread, [&](const Index& k) { return x(k); });
  Schedule s(y);
  s[y].bind(s[y].reduce_axis(0), warp).bind(s[y].reduce_axis(1), lane);
  const Array input = tabulate(i32, {3, 20}, [](const Sizes& i) { return 5 + i[0] * i[1]; });
  EXPECT_EQ(built(s, {x, y}).run({input})[0].get(0), 38 * 60);
  Schedule factored(y);
  factored.rfactor(factored[y].reduce_axis(0));
  EXPECT_EQ(built(factored, {x, y}).run({input})[0].get(0), 38 * 60);
}

TEST_P(Reduction, RfactorKeepsEarlierDirectivesAndTheirLoops) {
  const Tensor x = placeholder("x", {70, 300}, i32), y = reduce("y", x, 1, Reducer::sum());
  Schedule s(y);
  const Loop terms = s[y].reduce_axis();
  const auto [pieces, piece] = s[y].split(terms, 64);
  const auto [block, thread] = s[y].split(s[y].axis(0), 32);
  s[y].bind(block, block_x);
  s.rfactor(pieces);
  s[y].bind(thread, thread_x).unroll(pieces);
  EXPECT_THAT(s.loops(),
              ::testing::EndsWith("kernel y:\n  for y.i0_o in 3  [block_x]\n"
                                  "    for y.i0_i in 32  [thread_x]\n"
                                  "      for y.k0 in 5  [unrolled]\n        y[...] += ...\n"));
  for (const Loop& gone : {terms, piece})
    EXPECT_THAT([&] { s[y].unroll(gone); }, refuses("rfactor", "moved to another stage"));
  const Array input = random_values(i32, {70, 300});
  EXPECT_EQ(built(s, {x, y}).run({input})[0].values(), reference(input, 1, sum_of).values());

  Schedule bound(y);
  const Loop rounds = bound[y].reduce_across(bound[y].reduce_axis(), thread_x, 32);
  EXPECT_THAT([&] { bound.rfactor(rounds); }, refuses("rfactor", "must come before"));
}

TEST_P(Reduction, ANormOverEachOfAFewHeads) {
  for (const int heads : {2, 8}) {
    const Tensor x = placeholder("x", {Size("n"), heads, 128}, i32);
    const Tensor total = reduce("total", x, 2, Reducer::sum());
    const Tensor y =
        compute("y", x.shape(), [&](Expr t, Expr h, Expr j) { return x(t, h, j) - total(t, h); });
    const Sizes shape{5, heads, 128};
    const auto row = [](const Sizes& i) { return static_cast<double>(i[0] * 10 + i[1]); };
    EXPECT_TRUE(same_bits(built({x, y}).run({tabulate(i32, shape, row)})[0],
                          tabulate(i32, shape, [&](const Sizes& i) { return -127 * row(i); })));
  }
}

}  // namespace
}  // namespace heddle::test
