#include <cmath>
#include <cstring>
#include <map>
#include <numeric>

#include "tests/support/indices.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;

// Where each element of `source` goes, for an index of its rank or a list along `dim`.
int64_t destination(const Array& x, int dim, const Array& index, Sizes at) {
  at[dim] = static_cast<int64_t>(
      index.get(index.shape().size() == at.size() ? position_of(at, index.shape()) : at[dim]));
  return position_of(at, x.shape());
}

// `x`, with `combine` of the old value and the terms in each element that has any.
Array combined(const Array& x, int dim, const Array& index, const Array& source,
               const std::function<double(double, const std::vector<double>&)>& combine) {
  const Sizes& domain = index.shape().size() == x.shape().size() ? index.shape() : source.shape();
  std::map<int64_t, std::vector<double>> terms;
  for (int64_t p = 0; p < Array(u8, domain).count(); ++p) {
    const Sizes at = coordinates_of(p, domain);
    terms[destination(x, dim, index, at)].push_back(source.get(position_of(at, source.shape())));
  }
  const Array result = x.copy();
  for (const auto& [place, list] : terms) result.set(place, combine(x.get(place), list));
  return result;
}

double sum(double old, const std::vector<double>& terms) {
  return std::accumulate(terms.begin(), terms.end(), old);
}

HEDDLE_TEST_ON_EACH_TARGET(Indexing);

TEST_P(Indexing, SelectAndGatherMoveBitsAlongEveryDim) {
  for (const int dim : {0, 1, -1}) {
    const int axis = (dim + 3) % 3;
    const Array input = random_bits(dim == 0 ? bf16 : dim == 1 ? u8 : f64, {6, 5, 16});
    const Array list = random_index(i32, {9}, input.shape()[axis]),
                full = random_index(i64, {4, 5, 11}, input.shape()[axis]);
    const Tensor x = symbolic_like("x", input), few = symbolic_like("few", list),
                 all = like("all", full);
    const auto check = [&](const Module& module, const Array& index) {
      for (const Array& given : {input, column_major(input)}) {
        const Array got = module.run({given, index})[0];
        for (int64_t p = 0; p < got.count(); ++p)
          ASSERT_EQ(std::memcmp(got.address(p),
                                input.address(destination(input, axis, index,
                                                          coordinates_of(p, got.shape()))),
                                got.type().bytes()),
                    0);
        EXPECT_EQ(got.count(), index.count() == 9 ? input.count() / input.shape()[axis] * 9 : 220);
      }
    };
    check(built({x, few, index_select(x, dim, few)}), list);
    check(built({x, all, gather(x, dim, all)}), full);
  }
}

TEST_P(Indexing, OneIndexAddTakesAnyShapeLayoutAndSkew) {
  const Tensor x = placeholder("x", {Size("rows"), Size("width")}, bf16),
               index = placeholder("index", {Size("n")}, i64);
  const Tensor source = placeholder("source", {Size("n"), Size("width")}, bf16);
  const Module module = built({x, index, source, index_add(x, 0, index, source)});
  struct Case {
    int64_t rows, width, count;
    int hot_percent;
  };
  for (const auto [rows, width, count, hot] : {Case{7, 16, 100, 0},
                                               {3000, 32, 700, 50},
                                               {2, 16, 17'000, 99},
                                               {40, 3, 1200, 60},
                                               {5, 16, 0, 0},
                                               {5, 0, 4, 0},
                                               {1, 1, 1, 0}}) {
    SCOPED_TRACE(::testing::Message() << count << " into " << rows << " by " << width);
    const Array start = eighths(bf16, {rows, width}), terms = eighths(bf16, {count, width}),
                places = random_index(i64, {count}, rows, hot);
    const Array want = combined(start, 0, places, terms, sum);
    const Array got = poisoned(bf16, {rows, width});
    const std::string variant = module.call({start, places, terms, got});
    if (width >= 16) EXPECT_THAT(variant, ::testing::MatchesRegex("(case1_)?dense"));
    EXPECT_TRUE(same_values(got, want));
    if (count == 100)
      EXPECT_TRUE(same_values(
          module.run({backwards(start), with_gaps(places), column_major(terms)})[0], want));
  }
  EXPECT_EQ(module.run({Array(bf16, {0, 4}), Array(i64, {0}), Array(bf16, {0, 4})})[0].count(), 0);
  EXPECT_THAT([&] { module.run({Array(bf16, {0, 4}), Array(i64, {1}), Array(bf16, {1, 4})}); },
              refuses("index holds 0 at position 0, outside [0, 0)"));
}

TEST_P(Indexing, IndexAddScalesInFp32AlongInnerDims) {
  for (const int dim : {1, 2}) {
    const Array start = random_values(f16, {3, 6, 8});
    const Array places = random_index(i32, {70}, start.shape()[dim]),
                terms = random_values(f16, {3, dim == 1 ? 70 : 6, dim == 2 ? 70 : 8});
    const Tensor x = placeholder("x", {3, 6, 8}, f16, {0, 2, 1}), index = like("index", places),
                 source = like("source", terms);
    const Scalar alpha("alpha", f32);
    const Module module = built({x, index, source, alpha,
                                 index_add(x, dim, index, source, alpha,
                                           dim == 1 ? Sum::deterministic : Sum::fp32_atomic)});
    const Array want =
        combined(Array::of(f64, start.shape(), start.values()), dim, places, terms,
                 [](double old, const auto& list) { return old + 0.3 * sum(0, list); });
    EXPECT_TRUE(close_to(module.run({start.copy({0, 2, 1}), places, terms, 0.3})[0], want,
                         0x1p-11 * 1.01, 1e-5));
  }
}

TEST_P(Indexing, InPlaceTouchesOnlyItsRowsAndABadIndexLeavesWhatTheModeSays) {
  for (const auto& [mode, rows] : {std::pair{Sum::deterministic, 4},
                                   {Sum::deterministic, 900},
                                   {Sum::fp32_atomic, 9},
                                   {Sum::bf16_atomic, 9}}) {
    const Array start = random_bits(bf16, {rows, 8}), terms = eighths(bf16, {5, 8});
    for (int64_t p = 8; p < 24; ++p) start.set(p, 1);
    const Array good = Array::of(i64, {5}, {2, 1, 2, 2, 1}),
                bad = Array::of(i64, {5}, {2, 1, 2, 0x1p32 + 1, 1});
    const Tensor x = like("x", start), index = like("index", good), source = like("source", terms);
    const Module module =
        built({index, source, in_place(x, index_add(x, 0, index, source, 1, mode))});

    const Array state = start.copy(), skipped = terms.copy();
    for (int64_t p = 24; p < 32; ++p) skipped.set(p, 0);
    EXPECT_THAT([&] { module.run({bad, terms, state}); },
                refuses("index_add: index holds 4294967297 at position 3, outside [0, " +
                        std::to_string(rows) + ")"));
    EXPECT_TRUE(same_bits(
        state, mode == Sum::deterministic ? start : combined(start, 0, good, skipped, sum)));
    EXPECT_TRUE(same_bits(module.run({good, terms, start.copy()})[0],
                          combined(start, 0, good, terms, sum)));
  }
}

TEST_P(Indexing, AStoredGroupingServesLaterCallsAndAnyContentIsSafe) {
  const Array start = eighths(bf16, {500, 8}), places = random_index(i32, {200}, 500, 50),
              terms = eighths(bf16, {200, 8});
  const Tensor index = like("index", places), x = like("x", start), source = like("source", terms);
  const Grouping made = group_by("g", index, 500), given = grouping_placeholder("g", 200, 500);
  const std::vector<Array> g = built(default_schedule(made.tensors()),
                                     {index, made.keys, made.order, made.starts, made.count})
                                   .run({places});
  const Module add = built({x, source, given.keys, given.order, given.starts, given.count,
                            index_add(x, 0, given, source)});
  EXPECT_TRUE(same_values(add.run({start, terms, g[0], g[1], g[2], g[3]})[0],
                          combined(start, 0, places, terms, sum)));
  EXPECT_THAT(add.loops(), ::testing::Not(::testing::HasSubstr("sort")));
  // `sim` throws at any access outside the tensors.
  EXPECT_NO_THROW(add.run({start, terms, random_bits(i32, {200}), random_bits(i32, {200}),
                           random_bits(i32, {201}), Array::of(i32, {}, {1e9})}));
}

TEST_P(Indexing, ScatterKeepsTheLastDuplicateOfAnyType) {
  for (const Type type : {bf16, i64, boolean}) {
    const Array start = random_values(type, {4, 9}), terms = random_values(type, {700, 9}),
                places = random_index(i32, {650, 2}, 3, 90);
    const Tensor x = like("x", start), index = like("index", places),
                 source = like("source", terms);
    const Array want =
        combined(start, 0, places, terms, [](double, const auto& list) { return list.back(); });
    EXPECT_TRUE(same_bits(built({index, source, in_place(x, scatter(x, 0, index, source))})
                              .run({places, terms, start.copy()})[0],
                          want));
  }
}

TEST_P(Indexing, ScatterReduceCombinesWithAndWithoutTheOldValue) {
  const Array start = eighths(bf16, {3, 20}), terms = eighths(bf16, {3, 15}),
              places = random_index(i64, {2, 15}, 20, 20);
  const Tensor x = like("x", start), index = like("index", places), source = like("source", terms);
  for (const auto& [reduce, includes] : {std::pair{Reduce::sum, false},
                                         {Reduce::prod, true},
                                         {Reduce::mean, true},
                                         {Reduce::amax, false},
                                         {Reduce::amin, true}}) {
    const Array want = combined(
        Array::of(f64, start.shape(), start.values()), 1, places, terms,
        [how = reduce, own = includes](double old, std::vector<double> list) {
          if (own) list.push_back(old);
          if (how == Reduce::prod)
            return std::accumulate(list.begin(), list.end(), 1.0, std::multiplies<>());
          if (how == Reduce::amax) return *std::max_element(list.begin(), list.end());
          if (how == Reduce::amin) return *std::min_element(list.begin(), list.end());
          return sum(0, list) / (how == Reduce::mean ? static_cast<double>(list.size()) : 1);
        });
    EXPECT_TRUE(
        close_to(built({x, index, source, scatter_reduce(x, -1, index, source, reduce, includes)})
                     .run({start, places, terms})[0],
                 want, kOneRounding, 0));
  }
}

TEST_P(Indexing, ScatterAddRoundsOnceAndRepeatsItsBits) {
  const int64_t count = GetParam() == Target::Kind::sim ? 3000 : 400'000;
  const Array start = random_values(bf16, {50}), terms = random_values(bf16, {count}),
              places = random_index(i32, {count}, 50, 50);
  const Tensor x = like("x", start), index = like("index", places), source = like("source", terms);
  const Module module = built({x, index, source, scatter_add(x, 0, index, source)});
  const Array first = module.run({start, places, terms})[0];
  EXPECT_TRUE(close_to(first, combined(Array::of(f64, {50}, start.values()), 0, places, terms, sum),
                       kOneRounding, 1e-3));
  for (int run = 0; run < 3; ++run)
    EXPECT_TRUE(same_bits(module.run({start, places, terms})[0], first));
}

TEST_P(Indexing, OneScatterAddTakesLoneValuesIntoFewOrManyBins) {
  const Tensor x = placeholder("x", {Size("bins")}, bf16);
  const Tensor index = placeholder("index", {Size("count")}, i64);
  const Tensor source = placeholder("source", {Size("count")}, bf16);
  const Tensor y = scatter_add(x, 0, index, source);
  const Module copying = built({x, index, source, y});
  const Module overwriting = built(default_schedule(y), {in_place(x, y), index, source});
  // Around the sizes at which there is a group for every band.
  for (const auto& [bins, count] : std::vector<std::pair<int64_t, int64_t>>{
           {1, 700}, {37, 0}, {37, 2}, {37, 3}, {1600, 100}, {1601, 100}, {50'001, 900}}) {
    const Array start = random_values(bf16, {bins}), terms = random_values(bf16, {count}),
                places = random_index(i64, {count}, bins);
    const Array result = copying.run({start, places, terms})[0];
    EXPECT_TRUE(close_to(result,
                         combined(Array::of(f64, {bins}, start.values()), 0, places, terms, sum),
                         kOneRounding, 1e-4))
        << count << " into " << bins;
    EXPECT_TRUE(same_bits(overwriting.run({start, places, terms})[0], result));
  }
}

TEST_P(Indexing, ManyLoneValuesLeaveOtherElementsTheirBitsAndAFaultLeavesAll) {
  // Two passes of the sort, and a last band that is partly outside.
  const int64_t bins = 20'003, count = 30'000;
  const Array start = random_bits(bf16, {bins}), terms = random_values(bf16, {count}),
              places = random_index(i64, {count}, bins);
  places.set(0, bins - 1);
  const Tensor x = like("x", start), index = like("index", places), source = like("source", terms);
  const Tensor y = scatter_add(x, 0, index, source);
  const Module module = built(default_schedule(y), {in_place(x, y), index, source});
  const Array result = module.run({start.copy(), places, terms})[0];
  EXPECT_TRUE(close_to(result,
                       combined(Array::of(f64, {bins}, start.values()), 0, places, terms, sum),
                       kOneRounding, 1e-6));
  const Array untouched = start.copy();
  for (const double place : places.values())
    std::memcpy(untouched.address(static_cast<int64_t>(place)),
                result.address(static_cast<int64_t>(place)), 2);
  EXPECT_TRUE(same_bits(result, untouched));

  places.set(7, bins);
  EXPECT_THAT([&] { module.run({result, places, terms}); }, refuses("holds 20003 at position 7"));
  EXPECT_TRUE(same_bits(result, untouched));
}

TEST_P(Indexing, AStageThatIsReadAtIndicesCanBeComputedInsideItsReader) {
  const Array table = random_values(f32, {6, 5}), picks = random_index(i64, {9}, 6);
  const Tensor x = like("x", table), index = like("index", picks);
  const Tensor twice = map("twice", x, [](const Expr& v) { return v * 2; });
  const Tensor y = index_select(twice, 0, index);
  Schedule s(y);
  s[y].bind(s[y].axis(0), block_x);
  s[twice].compute_at(s[y].axis(0));
  const Array want = tabulate(f32, {9, 5}, [&](const Sizes& i) {
    return 2 * table.get(static_cast<int64_t>(picks.get(i[0])) * 5 + i[1]);
  });
  EXPECT_TRUE(same_bits(built(s, {x, index, y}).run({table, picks})[0], want));
}

TEST_P(Indexing, RankZeroCountsAsOneElement) {
  const Tensor x = placeholder("x", {}, f32), index = placeholder("index", {}, i64),
               source = placeholder("source", {}, f32);
  const Array three = Array::of(f32, {}, {3}), zero(i64, {});
  const Module add = built({x, index, source, scatter_add(x, 0, index, source)});
  EXPECT_THAT(add.run({three, zero, three})[0].values(), ElementsAre(6));
  EXPECT_THAT([&] { add.run({three, Array::of(i64, {}, {1}), three}); },
              refuses("index holds 1 at position 0, outside [0, 1)"));
  EXPECT_THAT(built({x, index, source, index_add(x, -1, index, source, 2, Sum::fp32_atomic)})
                  .run({three, zero, three})[0]
                  .values(),
              ElementsAre(9));
  EXPECT_TRUE(same_bits(built({x, index, index_select(x, 0, index)}).run({three, zero})[0], three));
  EXPECT_TRUE(same_bits(built({x, index, gather(x, 0, index)}).run({three, zero})[0], three));
}

TEST(IndexingWorkspace, GrowsWithTheIndicesAndNotWithTheOutput) {
  const auto bytes = [](int rows, int count, int width) {
    const Tensor x = placeholder("x", {rows, width}, bf16),
                 index = placeholder("index", {count}, i64),
                 source = placeholder("source", {count, width}, bf16);
    const auto hollow = [](Type type, const Sizes& shape) {
      return Array(type, {1}).view(shape, Sizes(shape.size(), 0));
    };
    const Tensor y = index_add(x, 0, index, source);
    return build(default_schedule(y), {x, index, source, y}, Target::sim())
        .workspace_bytes(
            {hollow(bf16, {rows, width}), hollow(i64, {count}), hollow(bf16, {count, width})});
  };
  for (const int count : {100, 2049, 1'000'000}) {
    const int64_t partials = int64_t{count} * 128 * 4 / 29;
    for (const int rows : {10, 10'000'000}) {
      EXPECT_LE(bytes(rows, count, 1), 32 * count);
      EXPECT_LE(bytes(rows, count, 128), int64_t{32} * count + partials);
    }
  }
}

TEST(IndexingErrors, NameTheTensorAndTheValue) {
  const Tensor x = placeholder("x", {4, 3}, bf16), list = placeholder("index", {5}, i64),
               wide = placeholder("index", {2, 4}, i32);
  EXPECT_THAT([&] { index_select(x, 2, list); }, refuses("dim 2 is out of range for rank 2"));
  EXPECT_THAT([&] { index_select(x, 0, wide); }, refuses("index must have rank 0 or 1, not 2"));
  EXPECT_THAT([&] { gather(x, 0, x); }, refuses("must have dtype i32 or i64, not bf16"));
  EXPECT_THAT([&] { gather(x, 0, wide); },
              refuses("index has size 4 on axis 1, more than the 3 of x"));
  EXPECT_THAT([&] { index_add(x, 0, list, placeholder("source", {4, 3}, bf16)); },
              refuses("source must have size 5 on axis 0, not 4"));
  EXPECT_THAT([&] { scatter(x, 1, wide, placeholder("source", {2, 3}, bf16)); },
              refuses("more than the 3 of source"));
  EXPECT_THAT([&] { scatter_add(x, 1, wide, placeholder("source", {2, 4}, f32)); },
              refuses("source has dtype f32, but x has bf16"));
}

class GpuIndexing : public OnGpu {};

TEST_F(GpuIndexing, RowsPastTwoToThe31AreSelectedAndAddedTo) {
  const Array table(bf16, {70'000, 32'768}), places = Array::of(i32, {3}, {69'999, 1, 69'999});
  const Array terms = eighths(bf16, {3, 32'768});
  const Tensor x = like("x", table), index = like("index", places), source = like("source", terms);
  const Tensor y = index_add(x, 0, index, source), rows = index_select(y, 0, index);
  const Array got =
      build(default_schedule({y, rows}), {index, source, in_place(x, y), rows}, Target::gpu())
          .run({places, terms, table})[1];
  EXPECT_EQ(got.get(32'767), terms.get(32'767) + terms.get(3 * 32'768 - 1));
  EXPECT_EQ(table.get(table.count() - 1), got.get(32'767));
}

}  // namespace
}  // namespace heddle::test
