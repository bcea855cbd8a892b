// Several terms and several results, and scans that run backwards or restart.
#include <cmath>

#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;

HEDDLE_TEST_ON_EACH_TARGET(Tuples);

std::vector<Argument> listed(std::vector<Argument> inputs, const std::vector<Tensor>& outputs) {
  inputs.insert(inputs.end(), outputs.begin(), outputs.end());
  return inputs;
}

std::pair<double, double> moments_of(const std::vector<double>& all, int64_t first, int64_t end) {
  double sum = 0, squares = 0;
  const auto count = static_cast<double>(end - first);
  for (int64_t i = first; i < end; ++i) sum += all[i];
  for (int64_t i = first; i < end; ++i) squares += std::pow(all[i] - sum / count, 2);
  return {sum / count, squares / count};
}

// h = a * h + b, in integers, which are exact in any grouping but depend on the order.
TupleReducer recurrence() {
  TupleReducer r;
  r.identity = [](const std::vector<Type>&) { return Values{cast(i64, 1), cast(i64, 0)}; };
  r.combine = [](const Values& p, const Values& q) {
    return Values{p[0] * q[0], p[1] * q[0] + q[1]};
  };
  r.is_commutative = false;
  return r;
}

TEST_P(Tuples, AMaximumAndItsPlaceComeFromOneKernel) {
  const Tensor x = placeholder("x", {3, 300}, bf16);
  const std::vector<Tensor> both = reduce({x}, 1, TupleReducer::max_and_position());
  const Module module = built(default_schedule(both), listed({x}, both));
  const Arrays got = module.run({tabulate(bf16, {3, 300}, [](const Sizes& i) {
    return i[1] % 100 == 7 * i[0] + 1 ? i[0] + 5 : i[1] % 4;
  })});
  EXPECT_THAT(got[0].values(), ElementsAre(5, 6, 7));
  EXPECT_THAT(got[1].values(), ElementsAre(1, 8, 15));
  if (runs_kernels()) EXPECT_EQ(count_of(module.loops(), "kernel "), 1);
}

TEST_P(Tuples, AStateOf192BitsCrossesBlocks) {
  const Tensor x = placeholder("x", {70'001}, f64);
  const std::vector<Tensor> both = reduce({x}, 0, TupleReducer::mean_and_variance());
  const Module module = built(default_schedule(both), listed({x}, both));
  const Array noise = random_values(f64, {70'001});
  const Array values =
      tabulate(f64, {70'001}, [&](const Sizes& i) { return 1e8 + noise.get(i[0]); });
  const auto [mean, variance] = moments_of(noise.values(), 0, 70'001);
  const Arrays got = module.run({values});
  EXPECT_NEAR(got[0].get(0), 1e8 + mean, 1e-5);
  EXPECT_NEAR(got[1].get(0), variance, 1e-6);
  if (runs_kernels()) EXPECT_EQ(count_of(module.loops(), "kernel "), 2);
}

TEST_P(Tuples, EqualTermsHaveTheirValueAsTheMeanAndNoVariance) {
  const Tensor x = placeholder("x", {2, Size("d")}, f32);
  const std::vector<Tensor> both = reduce({x}, 1, TupleReducer::mean_and_variance());
  const Module module = built(default_schedule(both), listed({x}, both));
  for (const int64_t length : {1, 41, 1003, 70'001}) {
    const Arrays got =
        module.run({tabulate(f32, {2, length}, [](const Sizes& i) { return i[0] ? 3e38 : 0.1; })});
    EXPECT_THAT(got[0].values(), ElementsAre(0.1F, 3e38F));
    EXPECT_THAT(got[1].values(), ElementsAre(0, 0));
  }
}

TEST_P(Tuples, TheMeanIsRightWhereTermsAreTooFarApartToSubtract) {
  const Tensor x = placeholder("x", {7}, f32);
  const Tensor mean = reduce({x}, 0, TupleReducer::mean_and_variance())[0];
  const Array values = tabulate(f32, {7}, [](const Sizes& i) { return i[0] < 3 ? 3e38 : -3e38; });
  EXPECT_NEAR(built({x, mean}).run({values})[0].get(0), -3e38 / 7, 1e32);
}

TEST_P(Tuples, AllOfARowSeesOneResultThoughItsReducerRoundsByTheOrder) {
  TupleReducer own;  // a count and a mean
  own.enter = [](const Values& terms, const Expr&) { return Values{1.0F, terms[0]}; };
  own.identity = [](const std::vector<Type>&) { return Values{0.0F, 0.0F}; };
  own.combine = [](const Values& a, const Values& b) {
    return Values{a[0] + b[0], a[1] + (b[1] - a[1]) * (b[0] / max(a[0] + b[0], 1.0F))};
  };
  for (const int width : {40, 256}) {
    const Tensor x = placeholder("x", {64, width}, f32);
    for (const Tensor& mean :
         {reduce({x}, 1, own)[1], reduce({x}, 1, TupleReducer::mean_and_variance())[0]}) {
      const Tensor y = compute(
          "y", x.shape(), [&](Expr i, Expr j) { return select(x(i, j) < 1e9F, mean(i), 0.0F); });
      const Array got = built({x, y}).run({random_values(f32, {64, width})})[0];
      const Array firsts =
          tabulate(f32, {64, width}, [&](const Sizes& i) { return got.get(i[0] * width); });
      EXPECT_TRUE(same_bits(got, firsts));
    }
  }
}

TEST_P(Tuples, AnOutlierThatComesFirstLeavesTheVarianceAccurate) {
  constexpr int kLength = 1 << 18;
  const Tensor x = placeholder("x", {Size("n"), kLength}, f32);
  const std::vector<Tensor> both = reduce({x}, 1, TupleReducer::mean_and_variance());
  const Array noise = random_values(f32, {kLength});
  const Array values = tabulate(
      f32, {1, kLength}, [&](const Sizes& i) { return i[1] == 0 ? 1e5 : 100 + noise.get(i[1]); });
  const auto [mean, variance] = moments_of(values.values(), 0, kLength);
  const Arrays got = built(default_schedule(both), listed({x}, both)).run({values});
  EXPECT_NEAR(got[0].get(0), mean, 1e-6 * mean);
  EXPECT_NEAR(got[1].get(0), variance, 1e-5 * variance);
}

TEST_P(Tuples, ARowsResultsStayInItsKernel) {
  const Tensor x = placeholder("x", {5, 520}, f32);
  const std::vector<Tensor> m = reduce({x}, 1, TupleReducer::mean_and_variance());
  const Tensor y = (x - m[0].unsqueeze(1)) / sqrt(m[1].unsqueeze(1));
  const Array values = random_values(f32, {5, 520});
  const Array want = tabulate(f64, {5, 520}, [&, all = values.values()](const Sizes& i) {
    const auto [mean, variance] = moments_of(all, i[0] * 520, i[0] * 520 + 520);
    return (all[i[0] * 520 + i[1]] - mean) / std::sqrt(variance);
  });
  const Module module = built({x, y});
  EXPECT_TRUE(close_to(module.run({values})[0], want, 1e-5, 1e-5));
  if (!runs_kernels()) return;
  EXPECT_EQ(count_of(module.loops(), "kernel "), 1);
  // Five rounds of shuffles, for three values, once.
  EXPECT_EQ(count_of(first_variant(module), "shuffle<"), 15);

  // Each thread works out another row's results, and all of them read each.
  Schedule s(y);
  const auto [block, row] = s[y].split(s[y].axis(0), 4);
  s[y].bind(block, block_x).bind(s[y].split(s[y].axis(1), 64).inner, thread_x);
  s[m[1]].compute_at(block).bind(s[m[1]].axis(0), thread_x);
  EXPECT_TRUE(close_to(built(s, {x, y}).run({values})[0], want, 1e-5, 1e-5));
}

TEST_P(Tuples, ARecurrenceRunsBothWaysAlongRowsColumnsAndBlocks) {
  for (const auto& [sizes, axis] : {std::pair(Sizes{3, 1001}, 1), std::pair(Sizes{45, 19}, 0),
                                    std::pair(Sizes{1, 20'003}, 1)}) {
    const Sizes shape = sizes;
    const Tensor a = placeholder("a", shape_of(shape), i64),
                 b = placeholder("b", shape_of(shape), i64);
    const Tensor forward = scan({a, b}, axis, recurrence())[1];
    const Tensor backward =
        scan({a, b}, axis, recurrence(), ScanOptions(ScanKind::exclusive).reversed())[1];
    const Array signs =
        tabulate(i64, shape, [](const Sizes& i) { return (i[0] + i[1]) % 7 < 3 ? -1 : 1; });
    const Array terms = random_values(i64, shape);
    const Arrays got =
        built(default_schedule({forward, backward}), {a, b, forward, backward}).run({signs, terms});

    const Array there(i64, shape), back(i64, shape);
    const int64_t step = there.strides()[axis], length = shape[axis];
    for (int64_t i = 0, j = there.count() - 1; j >= 0; ++i, --j) {
      there.set(i, (i / step % length > 0 ? there.get(i - step) * signs.get(i) : 0) + terms.get(i));
      if (j / step % length < length - 1)
        back.set(j, back.get(j + step) * signs.get(j + step) + terms.get(j + step));
    }
    EXPECT_TRUE(same_bits(got[0], there));
    EXPECT_TRUE(same_bits(got[1], back));
  }
}

TEST_P(Tuples, AReversedSumOverBlocksHasItsTotal) {
  const Tensor x = placeholder("x", {20'003}, i32);
  const Tensor rest = scan_all(x, Reducer::sum(), ScanOptions().reversed()),
               total = scan_total(rest);
  const Array values = random_values(i32, {20'003}), want = values.copy();
  for (int64_t i = 20'002; i-- > 0;) want.set(i, want.get(i) + want.get(i + 1));
  const Arrays got = built(default_schedule({rest, total}), {x, rest, total}).run({values});
  EXPECT_TRUE(same_bits(got[0], want));
  EXPECT_EQ(got[1].get(0), want.get(0));
}

TEST_P(Tuples, AReversedScanStoresRowsThatStartAnywhere) {
  const Tensor x = Tensor::full({3, 65}, 1),
               y = scan(x, 1, Reducer::sum(), ScanOptions().reversed());
  const Array want = tabulate(f32, {3, 65}, [](const Sizes& i) { return 65 - i[1]; });
  EXPECT_TRUE(same_bits(built({y}).run({})[0], want));
}

TEST_P(Tuples, AShuffleBesideAReversedScanFindsItsLane) {
  const Tensor x = placeholder("x", {4}, i32);
  const Tensor y = scan(shuffle_down(x, 0, 1), 0, Reducer::sum(), ScanOptions().reversed());
  Schedule s(y);
  s[y].bind(s[y].axis(0), lane);
  EXPECT_THAT(built(s, {x, y}).run({Array::of(i32, {4}, {1, 2, 4, 8})})[0].values(),
              ElementsAre(22, 20, 16, 8));
}

TEST_P(Tuples, ScansRestartAtSegments) {
  const Tensor x = placeholder("x", {6, 1}, i32), offsets = placeholder("offsets", {5}, i32);
  const Tensor firsts = segments_of(offsets, 6, true).firsts();
  std::vector<Tensor> sums;
  for (const ScanKind kind : {ScanKind::inclusive, ScanKind::exclusive}) {
    const ScanOptions options = ScanOptions(kind).restarting_at(firsts);
    sums.insert(sums.end(), {scan(x, 0, Reducer::sum(), options),
                             scan(x, 0, Reducer::sum(), options.reversed())});
  }
  const Arrays got = built(default_schedule(sums), listed({x, offsets}, sums))
                         .run({Array::of(i32, {6, 1}, {1, 2, 4, 8, 16, 32}),
                               Array::of(i32, {5}, {0, 2, 2, 5, 6})});
  EXPECT_THAT(got[0].values(), ElementsAre(1, 3, 4, 12, 28, 32));
  EXPECT_THAT(got[1].values(), ElementsAre(3, 2, 28, 24, 16, 32));
  EXPECT_THAT(got[2].values(), ElementsAre(0, 1, 0, 4, 12, 0));
  EXPECT_THAT(got[3].values(), ElementsAre(2, 0, 24, 16, 0, 0));
}

TEST_P(Tuples, EachSegmentOfASumStartsAtPlusZero) {
  const Tensor x = placeholder("x", {2}, f32);
  const Tensor y = scan(x, 0, Reducer::sum(), ScanOptions().restarting_at(x == 0));
  EXPECT_TRUE(
      same_bits(built({x, y}).run({Array::of(f32, {2}, {-0.0, -0.0})})[0], Array(f32, {2})));
}

TEST_P(Tuples, SegmentsGiveSeveralResults) {
  const Tensor x = placeholder("x", {700}, f32), offsets = placeholder("offsets", {3}, i32);
  const std::vector<Tensor> both =
      reduce_segments(segments_of(offsets, 700), {}, TupleReducer::mean_and_variance(),
                      [&](const Expr& p) { return Values{x(p)}; });
  const Array values = random_values(f32, {700});
  const Arrays got = built(default_schedule(both), listed({x, offsets}, both))
                         .run({values, Array::of(i32, {3}, {0, 9, 9})});
  for (const auto& [segment, first, end] : {std::tuple(0, 0, 9), std::tuple(2, 9, 700)}) {
    const auto [mean, variance] = moments_of(values.values(), first, end);
    EXPECT_NEAR(got[0].get(segment), mean, 1e-5);
    EXPECT_NEAR(got[1].get(segment), variance, 1e-5);
  }
  EXPECT_TRUE(std::isnan(got[0].get(1)));
}

TEST_P(Tuples, EntriesCombineIntoSeveralTensors) {
  const Tensor key = placeholder("key", {5}, i32), score = placeholder("score", {5}, f32);
  TupleReducer best = TupleReducer::max_and_position();
  best.enter = {};
  const auto entry = [&](const Expr& e) {
    return PlacedTuple{key(e) >= 0, {key(e)}, {score(e), e}};
  };
  const std::vector<Tensor> both =
      combine_into({Tensor::full({3}, 0), Tensor::full({3}, -1, i64)}, {{5}, entry}, best,
                   [](const Values&, const Values& results, const Expr&) { return results; });
  const Arrays got =
      built(default_schedule(both), listed({key, score}, both))
          .run({Array::of(i32, {5}, {2, 0, -1, 2, 2}), Array::of(f32, {5}, {1, -4, 9, 3, 3})});
  EXPECT_THAT(got[0].values(), ElementsAre(-4, 0, 3));
  EXPECT_THAT(got[1].values(), ElementsAre(1, -1, 3));
}

TEST(TupleDefinition, RefusesPartsThatDoNotFit) {
  const Tensor a = placeholder("a", {4}, i64), b = placeholder("b", {5}, i64);
  EXPECT_THAT([&] { scan("h", {a, b}, 0, recurrence()); },
              refuses("h: b has size 5 on axis 0, but a has 4"));
  EXPECT_THAT([&] { scan("h", {a, a.to(i32)}, 0, recurrence()); },
              refuses("h: ", "the same types"));
  EXPECT_THAT([&] { reduce({a, a}, 0, TupleReducer::mean_and_variance()); },
              refuses("takes one term, not 2"));
  EXPECT_THAT([&] { scan("h", a, 0, Reducer::sum(), ScanOptions().restarting_at(a)); },
              refuses("h: a must be bool"));
  EXPECT_THAT([&] { scan("h", a, 0, Reducer::sum(), ScanOptions().restarting_at(b > 0)); },
              refuses("has size 5, but the scanned axis has 4"));
}

}  // namespace
}  // namespace heddle::test
