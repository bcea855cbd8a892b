#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/support/indices.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;

HEDDLE_TEST_ON_EACH_TARGET(Folds);

TEST_P(Folds, EachElementTakesItsOwnNumberOfStepsInOrder) {
  const Tensor steps = placeholder("steps", {Size("n")}, i32);
  const Tensor y = compute("y", steps.shape(), [&](const Expr& i) {
    const auto next = [](const Values& pair, const Expr& k) {
      return Values{pair[1], pair[0] + pair[1] * k};
    };
    return fold(steps(i), {1, 2}, next)[1];
  });
  // By hand: (1, 2), (2, 1), (1, 3), (3, 7), (7, 24), (24, 103).
  const Array input = Array::of(i32, {7}, {0, 1, 2, 3, 5, -4, 4});
  EXPECT_THAT(built({steps, y}).run({input})[0].values(), ElementsAre(2, 1, 3, 7, 103, 2, 24));
  if (!runs_kernels()) return;
  Schedule lanes_differ(y);
  lanes_differ[y].vectorize(lanes_differ[y].split(lanes_differ[y].axis(0), 4).inner);
  EXPECT_THAT(built(lanes_differ, {steps, y}).run({input})[0].values(),
              ElementsAre(2, 1, 3, 7, 103, 2, 24));
}

TEST_P(Folds, NestAndReadOnlyForTheStepsThatAreTaken) {
  const Tensor x = placeholder("x", {6}, i32);
  const Tensor y = compute("y", {7}, [&](const Expr& i) {
    const auto row = [&](const Values& total, const Expr& k) {
      const auto add = [&](const Values& sum, const Expr& j) {
        return Values{sum[0] + x(Halide::unsafe_promise_clamped(j, 0, 5))};
      };
      return fold(k + 1, total, add);
    };
    return fold(i, {0}, row)[0];
  });
  EXPECT_THAT(built({x, y}).run({Array::of(i32, {6}, {1, 2, 3, 4, 5, 6})})[0].values(),
              ElementsAre(0, 1, 4, 10, 20, 35, 56));
}

TEST_P(Folds, APartitionPointIsRightWhateverTheGuess) {
  const Tensor sorted = placeholder("sorted", {Size("n")}, i32);
  const Tensor y = compute("y", {12, 9}, [&](const Expr& guess, const Expr& value) {
    return partition_point(
        sorted.size(0), [&](const Expr& p) { return sorted(p) < value; }, guess - 2);
  });
  const Module module = built({sorted, y});
  for (const std::vector<double>& values : {std::vector<double>{1, 1, 2, 4, 4, 4, 7}, {3}, {}}) {
    const Array want = tabulate(i32, {12, 9}, [&](const Sizes& i) {
      return static_cast<double>(std::lower_bound(values.begin(), values.end(), i[1]) -
                                 values.begin());
    });
    EXPECT_TRUE(same_bits(
        module.run({Array::of(i32, {static_cast<int64_t>(values.size())}, values)})[0], want));
  }
}

TEST_P(Folds, ARareBranchReadsNothingWhereItIsNotTaken) {
  const Tensor x = placeholder("x", {2, 8}, f32);
  const Tensor y = compute("y", {5, 8}, [&](const Expr& i, const Expr& j) {
    return rarely(i < 2, x(Halide::unsafe_promise_clamped(i, 0, 1), j) * 2,
                  rarely(j == 3, 1.0F, -1.0F));
  });
  const Array input = eighths(f32, {2, 8});
  const Array want = tabulate(f32, {5, 8}, [&](const Sizes& i) {
    return i[0] < 2 ? input.get(i[0] * 8 + i[1]) * 2 : i[1] == 3 ? 1 : -1;
  });
  EXPECT_TRUE(same_bits(built({x, y}).run({input})[0], want));
}

TEST(Fold, RefusesAStepThatChangesTypes) {
  EXPECT_THAT([] { fold(3, {0}, [](const Values&, const Expr&) { return Values{0.5F}; }); },
              refuses("must give values of the types that it starts from"));
  EXPECT_THAT([] { fold(0.5F, {0}, [](const Values& v, const Expr&) { return v; }); },
              refuses("an int32 count"));
}

HEDDLE_TEST_ON_EACH_TARGET(Segmented);

TEST_P(Segmented, AReducerOfTwoValuesFindsItsPositionThroughEveryLevelOfChunks) {
  const Tensor x = placeholder("x", {Size("n"), 2}, f32);
  const Tensor offsets = placeholder("offsets", {Size("s")}, i64);
  const Tensor y = reduce_segments(
      "y", segments_of("y", offsets, x.size(0)), {2}, Reducer::argmax(),
      [&](const Expr& p, const Expr& j) { return x(p, j); },
      [&](const Expr& p) { return p % 7 != 0; });
  const std::vector<double> starts{3, 3, 32, 96, 161, 700, 18'000, 18'001};
  const Array input = random_values(f32, {18'500, 2});
  const Array want = tabulate(i32, {8, 2}, [&](const Sizes& i) {
    int64_t best = INT32_MAX;
    for (auto p = static_cast<int64_t>(starts[i[0]]);
         static_cast<double>(p) < (i[0] < 7 ? starts[i[0] + 1] : 18'500); ++p) {
      if (p % 7 != 0 && (best == INT32_MAX || input.get(p * 2 + i[1]) > input.get(best * 2 + i[1])))
        best = p;
    }
    return static_cast<double>(best);
  });
  EXPECT_TRUE(same_bits(built({x, offsets, y}).run({input, Array::of(i64, {8}, starts)})[0], want));
}

// Checks every tensor of a grouping against a stable sort on the host.
void expect_grouped(const std::vector<Array>& got, const Array& index, int64_t key_count) {
  const std::vector<double> keys = index.values();
  std::vector<int> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  order.erase(std::remove_if(order.begin(), order.end(), [&](int e) { return keys[e] < 0; }),
              order.end());
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return keys[a] < keys[b]; });
  const auto kept = static_cast<int64_t>(order.size());
  std::vector<double> starts;
  for (int64_t p = 0; p < index.count(); ++p) {
    ASSERT_EQ(got[0].get(p), p < kept ? keys[order[p]] : -1) << "at " << p;
    if (p >= kept) continue;
    ASSERT_EQ(got[1].get(p), order[p]) << "at " << p;
    if (key_count <= index.count()) {
      starts.resize(static_cast<size_t>(keys[order[p]]) + 1, static_cast<double>(p));
    } else if (p == 0 || keys[order[p]] != keys[order[p - 1]]) {
      starts.push_back(static_cast<double>(p));
    }
  }
  starts.resize((key_count <= index.count() ? key_count : starts.size()) + 1,
                static_cast<double>(kept));
  ASSERT_EQ(got[3].get(0), starts.size() - 1);
  EXPECT_EQ(got[2].view({static_cast<int64_t>(starts.size())}, {1}).values(), starts);
}

Array index_with_drops(int64_t entries, int64_t key_count) {
  const Array index = random_index(i64, {entries}, key_count, 20);
  for (int64_t e = 5; e < entries; e += 11) index.set(e, -1);
  if (entries > 1) index.set(entries - 1, static_cast<double>(key_count - 1));
  return index;
}

class Grouped : public OnEachTarget {
 protected:
  static Module grouping_of(const Tensor& index, const Expr& key_count,
                            std::vector<Argument> arguments) {
    const Grouping grouping = group_by("g", index.size(0), key_count, [&](const Expr& e) {
      return Keyed{index(e) != -1, index(e)};
    });
    for (const Tensor& tensor : grouping.tensors()) arguments.emplace_back(tensor);
    return built(default_schedule(grouping.tensors()), arguments);
  }
};
INSTANTIATE_TEST_SUITE_P(, Grouped,
                         ::testing::Values(Target::Kind::cpu, Target::Kind::sim,
                                           Target::Kind::cuda),
                         target_label);

TEST_P(Grouped, EntriesAreStablySortedInOneToFourPasses) {
  const Tensor index = placeholder("index", {Size("n")}, i64);
  const Scalar keys("keys", i32);
  const Module module = grouping_of(index, keys, {index, keys});
  std::vector<std::pair<int64_t, int64_t>> cases{
      {0, 5}, {1, 1}, {33, 2}, {513, 1024}, {4500, 1025}, {2049, 3'000'000}, {700, INT32_MAX - 1}};
  if (GetParam() != Target::Kind::sim)
    cases.insert(cases.end(), {{131'073, 900}, {3'000'001, 1 << 20}, {2'200'000, 40'000'000}});
  for (const auto& [entries, key_count] : cases) {
    SCOPED_TRACE(::testing::Message() << entries << " entries, " << key_count << " keys");
    const Array input = index_with_drops(entries, key_count);
    expect_grouped(module.run({input, key_count}), input, key_count);
  }
}

TEST_P(Grouped, ManyTilesWithFewKeysScanTheirCounts) {
  const Array input = index_with_drops(133'500, 6);
  const Tensor index = like("index", input);
  expect_grouped(grouping_of(index, 6, {index}).run({input}), input, 6);
}

enum class Keys { even, zipf, one, rising, narrow, mostly_dropped, all_dropped };

Array index_of(Keys keys, int64_t entries, int64_t key_count) {
  const Array even = index_with_drops(entries, key_count);
  return tabulate(i64, {entries}, [&](const Sizes& e) -> double {
    const auto key = static_cast<int64_t>(even.get(e[0]));
    const double share = static_cast<double>(key) / static_cast<double>(key_count);
    const auto rank = static_cast<int64_t>(std::pow(key_count, share * share));
    const int64_t rising = e[0] * key_count / entries;
    switch (keys) {
      case Keys::even: return static_cast<double>(key);
      case Keys::zipf: return static_cast<double>(key < 0 ? -1 : rank * 7919 % key_count);
      case Keys::one: return static_cast<double>(key_count - 1);
      case Keys::rising: return static_cast<double>(rising);
      case Keys::narrow: return static_cast<double>(key % (key_count / 40));
      case Keys::mostly_dropped: return static_cast<double>(e[0] % 5000 < 7 ? key : -1);
      default: return -1;
    }
  });
}

TEST_P(Grouped, BucketsOfEveryLengthAreStablySorted) {
  const Tensor index = placeholder("index", {Size("n")}, i64);
  const Scalar keys("keys", i32);
  const Module module = grouping_of(index, keys, {index, keys});
  // One entry more than a single kernel sorts. The first case has the fewest keys that are sorted
  // in buckets, and the last has one too many.
  constexpr int64_t kMany = 49'153;
  std::vector<std::tuple<Keys, int64_t, int64_t>> cases{
      {Keys::even, kMany, 4097},        {Keys::zipf, kMany, kMany},
      {Keys::one, 51'200, 8192},        {Keys::rising, kMany, 30'000},
      {Keys::narrow, kMany, 5000},      {Keys::mostly_dropped, kMany, 6000},
      {Keys::all_dropped, kMany, 6000}, {Keys::zipf, kMany, kMany + 1}};
  if (GetParam() == Target::Kind::cuda) {
    for (const Keys kind : {Keys::even, Keys::zipf, Keys::one, Keys::rising, Keys::narrow})
      cases.insert(cases.end(), {{kind, 1 << 21, 200'000}, {kind, 1 << 21, 1 << 20}});
    cases.insert(cases.end(), {{Keys::zipf, 1 << 22, 4097}, {Keys::even, (1 << 22) + 1, 5000}});
  }
  for (const auto& [kind, entries, key_count] : cases) {
    SCOPED_TRACE(::testing::Message() << "kind " << static_cast<int>(kind) << ", " << entries
                                      << " entries, " << key_count << " keys");
    const Array input = index_of(kind, entries, key_count);
    expect_grouped(module.run({input, key_count}), input, key_count);
  }
}

TEST_P(Grouped, BucketsAroundTheLengthsAtWhichTheyAreCut) {
  // Here a bucket has 64 keys, a piece 2,048 entries, and a batch 16 pieces.
  std::vector<double> keys;
  int bucket = 0;
  for (const int length : {2048, 2049, 1, 4096, 4097, 0, 32'768, 32'769, 2047}) {
    for (int e = 0; e < length; ++e) keys.push_back(bucket * 64 + e * e % 61);
    ++bucket;
  }
  for (size_t e = 1; e < keys.size(); ++e)
    std::swap(keys[e], keys[random_below(static_cast<int64_t>(e) + 1)]);
  const Array input = Array::of(i64, {static_cast<int64_t>(keys.size())}, keys);
  const Tensor index = like("index", input);
  expect_grouped(grouping_of(index, 8192, {index}).run({input}), input, 8192);
}

TEST(Grouping, SortsOnlyTheBitsThatItsKeysHave) {
  const auto moves = [](int entries, int key_count) {
    const Tensor index = placeholder("index", {entries}, i32);
    const Tensor order = group_by("g", index, key_count).order;
    const std::string text = build(Schedule(order), {index, order}, Target::sim()).describe();
    return std::pair(count_of(text, "kernel g_sort_move_dense:"),
                     count_of(text, "kernel g_sort_move_pieces_dense:"));
  };
  using ::testing::Pair;
  EXPECT_THAT(moves(300'000, 1024), Pair(1, 0));
  EXPECT_THAT(moves(300'000, 1025), Pair(2, 0));
  EXPECT_THAT(moves(300'000, 4097), Pair(0, 1));
  EXPECT_THAT(moves(300'000, 300'001), Pair(2, 0));
  EXPECT_THAT(moves(1 << 22, 1 << 20), Pair(0, 1));
  EXPECT_THAT(moves(1 << 22, (1 << 20) + 1), Pair(3, 0));
  EXPECT_THAT(moves((1 << 22) + 1, 1 << 20), Pair(2, 0));
}

TEST_P(Segmented, EachPositionFindsItsOwnerAmongEmptyShortAndLongSegments) {
  const Tensor offsets = placeholder("offsets", {Size("bounds")}, i64);
  const Segments segments = segments_of(offsets, 200, /*includes_last=*/true);
  const Tensor owners = compute({204}, [&](Expr at) { return segments.owner(at - 2); });
  const std::vector<double> bounds{3, 3, 4, 32, 32, 32, 33, 64, 161, 162, 190};
  EXPECT_TRUE(same_values(built({offsets, owners}).run({Array::of(i64, {11}, bounds)})[0],
                          tabulate(i32, {204}, [&](const Sizes& i) {
                            return std::upper_bound(bounds.begin(), bounds.end(), i[0] - 2) -
                                   bounds.begin() - 1;
                          })));
}

TEST_P(Segmented, AGroupingHasAnOffsetForEveryKeyHoweverFewItsEntries) {
  const Tensor index = placeholder("index", {Size("n")}, i32);
  const Module module = built({index, group_by(index, 4).offsets()});
  const auto offsets = [&](const std::vector<double>& keys) {
    return module.run({Array::of(i32, {static_cast<int64_t>(keys.size())}, keys)})[0].values();
  };
  EXPECT_THAT(offsets({}), ElementsAre(0, 0, 0, 0, 0));
  EXPECT_THAT(offsets({2, 2}), ElementsAre(0, 0, 0, 2, 2));
  EXPECT_THAT(offsets({3, 0, 3, 1, 0}), ElementsAre(0, 2, 3, 3, 5));
}

}  // namespace
}  // namespace heddle::test
