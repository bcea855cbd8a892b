// What each kind of read becomes, and that the result agrees with differences.
#include "tests/dsl/ops/gradients/differences.h"

namespace heddle::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class GradientsOfReads : public OnEachTarget {
 protected:
  // Gives the reasons for the kernels of the backward pass.
  std::string checked(const std::vector<Tensor>& outputs) const {
    std::string kernels;
    const auto builder = [&](const Schedule& schedule, const std::vector<Argument>& arguments) {
      kernels = schedule.explain();
      return built(schedule, arguments);
    };
    EXPECT_TRUE(point.has_right_gradients(outputs, builder));
    return kernels;
  }

  Point point;
};
INSTANTIATE_TEST_SUITE_P(, GradientsOfReads,
                         ::testing::Values(Target::Kind::cpu, Target::Kind::sim,
                                           Target::Kind::cuda),
                         target_label);

TEST_P(GradientsOfReads, ViewsAreOneGather) {
  const Tensor x = point.input({4, 6});
  const Tensor swapped = compute({4, 6}, [&](const Expr& i, const Expr& j) { return x(i ^ 1, j); });
  const Tensor repeated =
      compute({9, 7}, [&](const Expr& i, const Expr& j) { return x(i % 4, j / 2); });
  const std::string kernels = checked(
      {permute(x, {1, 0}), x.slice(1, 1, 6, 2), x.flip(0), x.roll(2, 1), x.reshape({3, 2, 4}),
       concat({x, x}, 1), pad(x, {2, -1}), pad(x, {3, 1}, PadMode::reflect), swapped, repeated});
  EXPECT_EQ(count_of(kernels, "kernel "), 1) << kernels;
}

TEST_P(GradientsOfReads, SymbolicReshapesAndRollsAreOneGather) {
  const Expr n = point.size(3), d = point.size(4);
  const Tensor x = point.input({n, d});
  const std::string kernels = checked({x.reshape({d, n}), x.roll(point.scalar(-5), 1)});
  EXPECT_EQ(count_of(kernels, "kernel "), 1) << kernels;
}

TEST_P(GradientsOfReads, WhatABatchSharesIsSummedForEachSampleFirst) {
  const Tensor x = point.input({point.size(3), 2, point.size(7)}), w = point.input({2, 3});
  const Tensor bias = point.input({2, 1});
  const auto term = [&](Expr b, Expr c, Expr t, Expr k) {
    return x.read_or({b, c, t - k}, 0) * w(c, k);
  };
  EXPECT_THAT(checked({sin(reduce(x.shape(), {3}, Reducer::sum(), term) + bias)}),
              HasSubstr("_each"));
}

TEST_P(GradientsOfReads, ShortTermsOfSeveralTensorsAreStoredBeforeTheyAreGathered) {
  std::vector<double> keys;
  for (int e = 0; e < 24; ++e) keys.push_back(e * e % 3);
  const Tensor x = point.input({24, 2}), key = point.given({24}, i32, keys);
  const Grouping groups = group_by(key, 4);
  const Tensor totals = reduce_segments(segments_of(groups.offsets(), 24, true), {2},
                                        Reducer::sum(), index_select(exp(x), 0, groups.order));
  EXPECT_THAT(checked({exp(x) / index_select(totals, 0, key)}), HasSubstr("_terms:"));
}

TEST_P(GradientsOfReads, WindowsAndClampedEdgesAreReductions) {
  const Tensor x = point.input({21}), w = point.input({3});
  const auto window = [&](int length, const std::function<Expr(const Expr&, const Expr&)>& place) {
    return reduce({length}, {3}, Reducer::sum(),
                  [&](const Expr& i, const Expr& k) { return x(place(i, k)) * w(k); });
  };
  EXPECT_THAT(
      checked({window(10, [](const Expr& i, const Expr& k) { return 2 * i + k; }),
               window(15, [](const Expr& i, const Expr& k) { return i + 3 * k; }),
               window(21, [](const Expr& i, const Expr& k) { return clamp(i + k - 1, 0, 20); })}),
      Not(HasSubstr("_sort")));
}

TEST_P(GradientsOfReads, FewPicksRanksAndSortsNeedNoGrouping) {
  const Tensor x = point.input({2, 20}), target = point.given({2}, i64, {19, -100});
  const Tensor mask =
      point.given({20}, boolean, {1, 0, 0, 1, 1, 0, 1, 0, 0, 0, 1, 1, 1, 0, 0, 0, 0, 1, 0, 1});
  const Tensor picked = compute({2}, [&](const Expr& i) { return x.read_or({i, target(i)}, 0); });
  EXPECT_THAT(checked({picked, x.topk(3).values, point.input({2, 20}).sort().values,
                       masked_scatter(x, mask, point.input({19}))}),
              Not(HasSubstr("_sort")));
}

Tensor padded_runs(const Tensor& values, const Tensor& offsets, int longest) {
  return compute("runs", {offsets.size(0) - 1, longest, 2}, [&](Expr b, Expr t, Expr j) {
    return if_then_else(offsets(b) + t < offsets(b + 1), values.read_or({offsets(b) + t, j}, 0), 0);
  });
}

// The runs start outside, are empty, are cut short, end outside, and are filled up with -1.
TEST_P(GradientsOfReads, RunsBetweenOffsetsAreGathered) {
  const std::vector<double> offsets{-2, 1, 1, 3, 10, 14, -1, -1};
  EXPECT_THAT(checked({padded_runs(point.input({12, 2}), point.given({8}, i64, offsets), 5)}),
              Not(HasSubstr("_sort")));
}

TEST_P(GradientsOfReads, TheTapsOfAFilterAreSummedTogether) {
  const Tensor x = point.input({2, 9, 8}), w = point.input({2, 5, 4});
  const auto term = [&](Expr c, Expr i, Expr j, Expr p, Expr q) {
    return x.read_or({c, 2 * i + p - 1, j + q}, 0) * w(c, p, q);
  };
  checked({reduce({2, 4, 5}, {5, 4}, Reducer::sum(), term)});
}

TEST_P(GradientsOfReads, OthersAreAccumulated) {
  const Tensor x = point.input({5, 4});
  const Tensor squares =
      compute({40, 4}, [&](const Expr& i, const Expr& j) { return x(i * i % 5, j); });
  EXPECT_THAT(checked({squares}), HasSubstr("_sort"));
}

TEST_P(GradientsOfReads, ShareTheGroupingOfTheForwardPass) {
  std::vector<double> keys;
  for (int e = 0; e < 24; ++e) keys.push_back(e * e % 5);
  const Tensor x = point.input({24, 2}), key = point.given({24}, i32, keys);
  const Grouping groups = group_by("groups", key, 5);
  const Segments nodes = segments_of(groups.offsets(), 24, true);
  const Tensor listed = index_select(x, 0, groups.order);
  const Tensor sums = reduce_segments(nodes, {2}, Reducer::sum(), listed);
  const Tensor owner = compute({24}, [&](const Expr& e) { return nodes.owner(e); });
  const std::string kernels = checked({index_select(sums, 0, key), index_select(sums, 0, owner)});
  EXPECT_EQ(count_of(kernels, "_sort"), 1) << kernels;
  EXPECT_THAT(kernels, HasSubstr("groups_sort"));
}

TEST_P(GradientsOfReads, OfAnEmptyBatchAreZeros) {
  const Expr n = point.size(0);
  const Tensor x = point.input({n, 4}), w = point.input({4}), target = point.given({n}, i32, {});
  const Tensor picked =
      compute({3, n}, [&](const Expr&, const Expr& i) { return w.read_or({target(i)}, 0); });
  const std::vector<Tensor> outputs{(x * w).reshape({4, n}), pad(x, {0, 0, 1, 1}), picked};
  std::vector<Tensor> ones;
  for (const Tensor& y : outputs) ones.push_back(Tensor::full(y.shape(), 1));
  const std::vector<Tensor> g = gradients(outputs, ones, {x, w});
  const Arrays got = built(default_schedule(g), point.signature(g)).run(point.arguments());
  EXPECT_EQ(got[0].count(), 0);
  EXPECT_THAT(got[1].values(), ::testing::ElementsAre(0, 0, 0, 0));
}

TEST(GradientsOfReadsAlone, RefuseADivisorThatIsNotPositive) {
  const Scalar group("group", i32);
  const Tensor x = placeholder("x", {8}, f32);
  const Tensor y = compute("y", {8}, [&](const Expr& i) { return x.read_or({i / group}, 0); });
  const Tensor g = gradients({y}, {x}, {x})[0];
  const Module module = build(default_schedule(g), {x, group, g}, Target::cpu());
  const Array given = Array::of(f32, {8}, {1, 2, 3, 4, 5, 6, 7, 8});
  EXPECT_THAT(module.run({given, 3})[0].values(), ::testing::ElementsAre(6, 15, 15, 0, 0, 0, 0, 0));
  EXPECT_THAT(
      [&] { module.run({given, 0}); },
      refuses("the gradient of y needs group, which scales a coordinate, to be positive, not 0"));
}

TEST(GradientsOfReadsAlone, ReportRunsThatAreOutOfOrder) {
  const Tensor x = placeholder("x", {6, 2}, f32), offsets = placeholder("offsets", {4}, i32);
  const Tensor y = padded_runs(x, offsets, 6);
  const Tensor g = gradients({y}, {Tensor::full(y.shape(), 1)}, {x})[0];
  const Module module = build(default_schedule(g), {offsets, g}, Target::cpu());
  EXPECT_THAT(module.run({Array::of(i32, {4}, {1, 2, 2, 5})})[0].values(),
              ::testing::ElementsAre(0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0));
  EXPECT_THAT(
      [&] { module.run({Array::of(i32, {4}, {0, 5, 2, 6})}); },
      refuses("the gradient of runs needs runs in order, but offsets holds 2 at position 2, "
              "after 5"));
}

TEST(GradientsOfReadsAlone, AreSeenToBeWrongByDifferences) {
  Point point;
  const Tensor x = point.input({4});
  const Tensor y =
      custom_gradient(x * 2, {x}, [](const Tensor& g) { return std::vector{g * 2.0001}; });
  const auto on_cpu = [](const Schedule& s, const std::vector<Argument>& all) {
    return build(s, all, Target::cpu());
  };
  EXPECT_THAT(point.has_right_gradients({y}, on_cpu).message(), HasSubstr("but differences give"));
}

TEST(GradientsOfReadsAlone, KeepTheChecksOfTheForwardPass) {
  const Tensor x = placeholder("x", {Size("n")}, f32), w = placeholder("w", {Size("m")}, f32);
  const Tensor y = compute("y", x.shape(), [&](const Expr& i) { return x(i) * w(i + 1); });
  const Tensor g = gradients({y}, {x}, {x})[0];
  const Module module = build(default_schedule(g), {x, w, g}, Target::cpu());
  EXPECT_THAT([&] { module.run({Array(f32, {3}), Array(f32, {3})}); },
              refuses("y reads positions 1 to 3 on axis 0 of w, whose size is 3"));
}

}  // namespace
}  // namespace heddle::test
