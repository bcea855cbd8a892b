#include <cmath>
#include <numeric>

#include "tests/support/indices.h"
#include "tests/support/launches.h"

namespace heddle::test {
namespace {

using Terms = std::vector<double>;

// Bins with their old value first, and the exact sum, or a double that rounds as it does.
struct Bin {
  Terms terms;
  double sum;
};

class ExactSums : public OnEachTarget {
 protected:
  // With more bins than a call adds in shared memory, it sorts.
  static constexpr int kFewBins = 40, kManyBins = 600'000;

  static Module scatter_add_of(Type type) {
    const Size entries("entries");
    const Tensor x = placeholder("x", {Size("bins")}, type),
                 index = placeholder("index", {entries}, i64),
                 source = placeholder("source", {entries}, type);
    return built({index, source, in_place(x, scatter_add(x, 0, index, source))});
  }

  static void expect_sums(Type type, const std::vector<Bin>& bins) {
    const Module module = scatter_add_of(type);
    for (const int count : {kFewBins, kManyBins}) {
      const Array start(type, {count}), want(type, {count});
      Terms places, terms;
      for (size_t bin = 0; bin < bins.size(); ++bin) {
        const auto place = static_cast<int64_t>(bin) * (count / kFewBins);
        start.set(place, bins[bin].terms[0]);
        want.set(place, bins[bin].sum);
        terms.insert(terms.end(), bins[bin].terms.begin() + 1, bins[bin].terms.end());
        places.resize(terms.size(), static_cast<double>(place));
      }
      const Array index = Array::of(i64, {static_cast<int64_t>(terms.size())}, places);
      const Array source = Array::of(type, index.shape(), terms);
      EXPECT_TRUE(same_values(module.run({index, source, start})[0], want)) << count << " bins";
      if (!runs_kernels()) continue;
      EXPECT_EQ(count_of(module.describe_call({index, source, start}), "_sort"),
                count == kManyBins);
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, ExactSums,
                         ::testing::Values(Target::Kind::cpu, Target::Kind::sim,
                                           Target::Kind::cuda),
                         target_label);

Bin repeated(double term, int count) {
  Terms terms(count + 1, term);
  terms[0] = 0;
  return {terms, term * count};
}

std::vector<Bin> special_bins() {
  return {{{1, NAN, 2}, NAN},
          {{1, INFINITY, -2}, INFINITY},
          {{1, -INFINITY, -INFINITY}, -INFINITY},
          {{0, INFINITY, -INFINITY}, NAN},
          {{INFINITY, -INFINITY}, NAN},
          {{-INFINITY, 3}, -INFINITY},
          {{-0.0}, -0.0},
          {{-0.0, -0.0, -0.0}, -0.0},
          {{-0.0, 0.0}, 0.0},
          {{-0.0, 1, -1}, 0.0},
          {{-3, 3}, 0.0},
          repeated(1, 10'000),
          repeated(-1.5, 3000)};
}

TEST_P(ExactSums, OfF32AreRoundedOnce) {
  std::vector<Bin> bins = special_bins();
  bins.insert(bins.end(), {{{0x1p100, 0x1p-100, -0x1p100}, 0x1p-100},
                           {{0, 0x1p-100, 0x1p-101}, 0x1.8p-100},
                           {{1, 0x1p-24}, 1},
                           {{1, 0x1p-24, 0x1p-149}, 1 + 0x1p-23},
                           {{-1, -0x1p-24, -0x1p-149}, -1 - 0x1p-23},
                           {{1 + 0x1p-23, 0x1p-24, -0x1p-149}, 1 + 0x1p-23},
                           {{0x1p-149, 0x1p-149, 0x1p-149}, 0x3p-149},
                           {{0x1p-126, -0x1p-149}, 0x1p-126 - 0x1p-149},
                           {{0x1p127, 0x1p127, -0x1p127}, 0x1p127},
                           {{0x1p127, 0x1p127}, INFINITY},
                           repeated(0x1.fffffep14, 2048),
                           repeated(-0x1.fffffep100, 512)});
  expect_sums(f32, bins);
}

TEST_P(ExactSums, OfBf16AreRoundedOnce) {
  std::vector<Bin> bins = special_bins();
  bins.insert(bins.end(), {{{0x1p100, 0x1p-100, -0x1p100}, 0x1p-100},
                           {{1, 0x1p-8}, 1},
                           {{1, 0x1p-8, 0x1p-133}, 1 + 0x1p-7},
                           {{0x1p-133, 0x1p-133}, 0x1p-132},
                           {{0, 0x1p127, 0x1p127, -0x1p127}, 0x1p127},
                           {{0, -0x1p127, -0x1p127}, -INFINITY},
                           repeated(0x1.fep21, 1024),
                           repeated(-0x1.fep-3, 1024)});
  expect_sums(bf16, bins);
}

TEST_P(ExactSums, OfF16AreRoundedOnce) {
  std::vector<Bin> bins = special_bins();
  bins.insert(bins.end(), {{{60'000, 60'000, 0x1p-24, -60'000, -60'000}, 0x1p-24},
                           {{1, 0x1p-11, 0x1p-24}, 1 + 0x1p-10},
                           {{60'000, 60'000}, INFINITY}});
  expect_sums(f16, bins);
}

TEST_P(ExactSums, KeepEveryValueOfA16BitType) {
  constexpr int kPatterns = 1 << 16;
  for (const Type type : {bf16, f16}) {
    const Array source(type, {kPatterns});
    std::iota(static_cast<uint16_t*>(source.data()),
              static_cast<uint16_t*>(source.data()) + kPatterns, 0);
    const Array index = tabulate(i64, {kPatterns}, [](const Sizes& e) { return e[0]; });
    const Array start = tabulate(type, {kPatterns}, [](const Sizes&) { return -0.0; });
    EXPECT_TRUE(same_values(scatter_add_of(type).run({index, source, start})[0], source));
  }
}

// Multiples of 2^-20 below 2^10, so that a double holds their sums exactly.
Array spread_terms(Type type, int64_t count) {
  return tabulate(type, {count}, [](const Sizes&) {
    return std::ldexp(static_cast<double>(random_below(511) - 255),
                      static_cast<int>(random_below(22)) - 20);
  });
}

Array plain_sums(const Array& start, const Array& index, const Array& source) {
  Terms sums = start.values();
  for (int64_t e = 0; e < index.count(); ++e)
    sums[static_cast<size_t>(index.get(e))] += source.get(e);
  return Array::of(start.type(), start.shape(), sums);
}

TEST_P(ExactSums, TakeAnyNumberOfBinsAndAnySkew) {
  const Module module = scatter_add_of(bf16);
  std::vector<std::tuple<int64_t, int64_t, int>> cases{
      {1, 25'000, 0}, {5, 0, 0}, {3, 9000, 0}, {600, 40'001, 90}};
  if (GetParam() != Target::Kind::sim) {
    cases.insert(cases.end(), {{(1 << 20) + 1, 3'000'000, 30},
                               {70'000, 3'000'000, 0},
                               {513, 1'000'000, 100},
                               {1 << 24, 1000, 50}});
  }
  if (GetParam() == Target::Kind::cuda) cases.emplace_back(20'000'000, 11'000'000, 10);
  for (const auto& [bins, entries, hot_percent] : cases) {
    const Array start = eighths(bf16, {bins}), source = spread_terms(bf16, entries);
    const Array index = random_index(i64, {entries}, bins, hot_percent);
    EXPECT_TRUE(
        same_values(module.run({index, source, start.copy()})[0], plain_sums(start, index, source)))
        << bins << " bins, " << entries << " entries";
  }
}

TEST_P(ExactSums, TakeAnOutputWithGaps) {
  const Array start = eighths(f32, {30}), source = spread_terms(f32, 5000);
  const Array index = random_index(i64, {5000}, 30), got = with_gaps(start);
  const Tensor x = like("x", start), bin = like("bin", index), term = like("term", source);
  built({x, bin, term, scatter_add(x, 0, bin, term)}).call({start, index, source, got});
  EXPECT_TRUE(same_values(got, plain_sums(start, index, source)));
}

TEST_P(ExactSums, OfAFusedValueTakeTwoKernelsInAnyOrderOfBlocks) {
  const Array start = eighths(f32, {3, 4}), values = spread_terms(bf16, 33'000);
  const Array index = random_index(i32, {33'000}, 12, 95);
  const Tensor x = like("x", start), bin = like("bin", index), value = like("value", values);
  const auto entry = [&](const Expr& e) {
    return Placed{value(e) != 0, {bin(e) / 4, bin(e) % 4}, value(e) * 3};
  };
  const Module module = built({x, bin, value, accumulate("y", x, {bin.shape(), entry})});
  const Array tripled =
      tabulate(f64, {33'000}, [&](const Sizes& e) { return 3 * values.get(e[0]); });
  const Array want = plain_sums(start, index, tripled);
  in_several_orders([&] { EXPECT_TRUE(same_values(module.run({start, index, values})[0], want)); });
  if (runs_kernels()) EXPECT_EQ(launches_of(module, {start, index, values}), 2);
}

TEST_P(ExactSums, LeaveAnInPlaceTensorAloneAfterABadIndex) {
  const Module module = scatter_add_of(bf16);
  const Array start = eighths(bf16, {7}), state = start.copy(), source = eighths(bf16, {9000});
  const Array index = random_index(i64, {9000}, 7);
  index.set(8999, 7);
  EXPECT_THAT([&] { module.run({index, source, state}); },
              refuses("index holds 7 at position 8999, outside [0, 7)"));
  EXPECT_TRUE(same_bits(state, start));
}

TEST(ExactSum, OfManyBf16TakesLittleWorkspace) {
  constexpr int kEntries = 1 << 25;
  const Array start(bf16, {1 << 20});
  const Array index = Array(i64, {1}).view({kEntries}, {0}), terms = start.view({kEntries}, {0});
  for (const auto& shaped : {like, symbolic_like}) {
    const Tensor x = shaped("x", start), bin = shaped("bin", index),
                 source = shaped("source", terms);
    const Tensor y = scatter_add(x, 0, bin, source);
    const Module module =
        build(default_schedule(y), {bin, source, in_place(x, y)}, Target::sim(90));
    EXPECT_LE(module.workspace_bytes({index, terms, start}), 6 * size_t{kEntries});
  }
}

}  // namespace
}  // namespace heddle::test
