#include <cmath>

#include "bench/user_operators.h"
#include "dsl/codegen/nvrtc.h"
#include "tests/support/indices.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::array kSums{Sum::deterministic, Sum::fp32_atomic, Sum::bf16_atomic};

Expr always() {
  return Halide::cast(boolean, 1);
}

HEDDLE_TEST_ON_EACH_TARGET(Accumulate);

TEST_P(Accumulate, IndexPutTakesSeveralIndexTensorsAroundARow) {
  const Array start = eighths(bf16, {5, 8, 7}), values = eighths(bf16, {4, 10, 8});
  const Array rows = random_index(i32, {4}, 5), columns = random_index(i64, {4, 10}, 7);
  std::vector<double> sums = start.values();
  for (int64_t p = 0; p < values.count(); ++p)
    sums[static_cast<size_t>(rows.get(p / 80) * 56 + columns.get(p / 8)) + p % 8 * 7] +=
        values.get(p);
  const Tensor x = like("x", start), v = like("v", values), r = like("r", rows),
               c = like("c", columns);
  const auto entry = [&](const Expr& a, const Expr& b, const Expr& j) {
    return Placed{always(), {r(a), j, c(a, b)}, v(a, b, j)};
  };
  for (const Sum sum : kSums) {
    const Module module = built({x, v, r, c, accumulate("put", x, {v.shape(), entry}, sum)});
    EXPECT_TRUE(same_values(module.run({start, values, rows, columns})[0],
                            Array::of(bf16, start.shape(), sums)));
  }
}

TEST_P(Accumulate, DroppedEntriesAndThosePastTheCountAreNeitherReadNorReported) {
  const Tensor x = placeholder("x", {3, 8}, bf16), source = placeholder("source", {2, 8}, bf16);
  const Tensor token = placeholder("token", {6}, i64), from = placeholder("from", {6}, i64),
               count = placeholder("count", {}, i32);
  const Tensor rows = index_select(source, 0, from);
  const auto entry = [&](const Expr& e, const Expr& j) {
    return Placed{token(e) != -1, {token(e), j}, rows(e, j)};
  };
  const Array values =
      tabulate(bf16, {2, 8}, [](const Sizes& i) { return 1.0 + 9.0 * static_cast<double>(i[0]); });
  const Array want = tabulate(bf16, {3, 8}, [](const Sizes& i) {
    return i[0] == 2 ? 11 : i[0] == 0 ? 10 : 0;
  });
  for (const Sum sum : kSums) {
    const Module module = built(
        {x, source, token, from, count, accumulate("y", x, {rows.shape(), entry, count()}, sum)});
    EXPECT_TRUE(same_bits(
        module.run({Array(bf16, {3, 8}), values, Array::of(i64, {6}, {2, -1, 0, 2, 77, 1}),
                    Array::of(i64, {6}, {0, 1e9, 1, 1, 0, -5}), Array::of(i32, {}, {4})})[0],
        want));
  }
}

TEST_P(Accumulate, AFusedProductReachesTheSumUnroundedAndIsNeverStored) {
  const Array nodes = random_values(bf16, {20, 16}), weights = random_values(bf16, {60});
  const Array tails = random_index(i64, {60}, 20), heads = random_index(i64, {60}, 20);
  std::vector<double> sums(320);
  for (int64_t p = 0; p < 960; ++p)
    sums[static_cast<size_t>(heads.get(p / 16)) * 16 + p % 16] +=
        nodes.get(static_cast<int64_t>(tails.get(p / 16)) * 16 + p % 16) * weights.get(p / 16);
  const Tensor x = like("x", nodes), w = like("w", weights), tail = like("tail", tails),
               head = like("head", heads);
  const Module module = built({x, w, tail, head, user::message_passing(x, w, tail, head)});
  EXPECT_TRUE(close_to(module.run({nodes, weights, tails, heads})[0],
                       Array::of(f64, {20, 16}, sums), kOneRounding, 1e-6));
  EXPECT_LE(module.workspace_bytes({nodes, weights, tails, heads}),
            60 * (runs_kernels() ? 32 : 40));
}

TEST_P(Accumulate, AFaultInAFusedProducerStopsAnInPlaceCallToo) {
  const Tensor x = placeholder("x", {50, 8}, f32), table = placeholder("table", {4, 8}, f32);
  const Tensor from = placeholder("from", {50}, i32), to = placeholder("to", {50}, i32);
  const Tensor y = index_add(x, 0, to, index_select(table, 0, from));
  const Module module = built({table, from, to, in_place(x, y)});
  const Array start = eighths(f32, {50, 8}), state = start.copy(), rows = eighths(f32, {4, 8});
  const Array sources = tabulate(i32, {50}, [](const Sizes& i) { return i[0] == 49 ? 4 : 1; });
  const Array places =
      tabulate(i32, {50}, [](const Sizes& i) { return static_cast<double>(i[0]); });
  EXPECT_THAT([&] { module.run({rows, sources, places, state}); },
              refuses("from holds 4 at position 49, outside [0, 4)"));
  EXPECT_TRUE(same_bits(state, start));
  sources.set(49, 1);
  module.run({rows, sources, places, state});
  EXPECT_EQ(state.get(399), start.get(399) + rows.get(15));
}

TEST_P(Accumulate, AHistogramIsTheSameUnderEverySchedule) {
  const Array input = random_index(i32, {5001}, 300, 40);
  std::vector<double> counts(100);
  for (const double value : input.values()) ++counts[static_cast<size_t>(value) / 3];
  const Tensor x = like("x", input);
  const Entries ones{x.shape(), [&](const Expr& e) { return Placed{always(), {x(e) / 3}, 1}; }};
  EXPECT_EQ(built({x, accumulate("y", user::zeros({100}, i64), ones)}).run({input})[0].values(),
            counts);
  for (const Type type : {i32, f32}) {
    const Tensor y = accumulate("y", user::zeros({100}, type), ones, Sum::fp32_atomic);
    for (const int choice : {0, 1, 2, 3}) {
      const Module module =
          built(default_schedule(y, {{"combine_in_warps", choice % 2}, {"privatize", choice / 2}}),
                {x, y});
      EXPECT_EQ(module.run({input})[0].values(), counts) << "with choice " << choice;
      if (!runs_kernels()) break;
      EXPECT_EQ(count_of(first_variant(module),
                         "shared_at<" + std::string(type == f32 ? "float" : "int") + ">("),
                choice / 2);
      EXPECT_EQ(count_of(module.loops(), "combined in warps"), choice % 2);
    }
  }
}

TEST_P(Accumulate, CombinedAddsReachAViewThatRunsBackwards) {
  const Tensor x = placeholder("x", {Size("n")}, f32),
               index = placeholder("index", {Size("e")}, i32);
  const auto entry = [&](const Expr& e) { return Placed{index(e) >= 0, {index(e)}, 1.0F}; };
  const Tensor y = accumulate("y", x, {index.shape(), entry}, Sum::fp32_atomic);
  const Array reversed = backwards(Array(f32, {40}));
  const Array places = tabulate(i32, {64}, [](const Sizes& e) { return e[0] < 16 ? -1 : 1; });
  built(default_schedule(y, {{"combine_in_warps", 1}}), {in_place(x, y), index})
      .run({reversed, places});
  EXPECT_EQ(reversed.get(1), 48);
}

TEST_P(Accumulate, AtomicAddsOfEveryWidthLeaveTheirNeighboursBits) {
  for (const int width : {1, 2, 4, 8, 11}) {
    const Array start = random_bits(bf16, {5, width});
    const Array want = start.copy();
    for (int64_t j = 0; j < width; ++j) {
      start.set(j, -0.0);
      want.set(j, -0.0);
      start.set(width + j, 1);
      want.set(width + j, 201);
    }
    const Array ones = tabulate(bf16, {200, width}, [](const Sizes&) { return 1; });
    const Array places = tabulate(i32, {200}, [](const Sizes&) { return 1; });
    const Tensor x = like("x", start), index = like("index", places), source = like("source", ones);
    const Tensor y = index_add(x, 0, index, source, 1, Sum::bf16_atomic);
    std::vector modules{built({index, source, in_place(x, y)})};
    if (GetParam() == Target::Kind::cuda)
      modules.push_back(
          build(default_schedule(y), {index, source, in_place(x, y)}, Target::cuda(80)));
    for (const Module& module : modules) {
      for (const Array& state : {start.copy(), misaligned(start)})
        EXPECT_TRUE(same_bits(module.run({places, ones, state})[0], want)) << "at width " << width;
    }
  }
}

TEST_P(Accumulate, ManyThreadsLoseNoAtomicAdd) {
  // Each element gets 256 ones, the most that bf16 counts, from all over the source.
  constexpr int kBins = 301;
  const Tensor y =
      accumulate("y", user::zeros({kBins}, bf16),
                 {{256 * kBins}, [](const Expr& e) { return Placed{always(), {e % kBins}, 1.0F}; }},
                 Sum::bf16_atomic);
  const Module module = built({y});
  for (int run = 0; run < (GetParam() == Target::Kind::sim ? 1 : 50); ++run)
    ASSERT_THAT(module.run({})[0].values(), ::testing::Each(256));
}

TEST_P(Accumulate, HalidesOwnAtomicUpdateAddsInBf16) {
  const Tensor bins = placeholder("bins", {6000}, i32);
  Halide::Func histogram("histogram");
  const Halide::Var x("x"), block("block"), thread("thread");
  const Halide::RDom r(0, 6000);
  const Halide::RVar outer("outer"), inner("inner");
  histogram(x) = Halide::cast(bf16, 0);
  histogram(Halide::clamp(bins.func()(r), 0, 31)) += Halide::cast(bf16, 1);
  histogram.gpu_tile(x, block, thread, 32);
  histogram.update().atomic().gpu_tile(r, outer, inner, 128, Halide::TailStrategy::GuardWithIf);
  const Array input =
      tabulate(i32, {6000}, [](const Sizes& i) { return static_cast<double>(i[0] % 30); });
  const Module module = built({bins, from_halide("y", histogram, {32})});
  EXPECT_TRUE(same_bits(module.run({input})[0],
                        tabulate(bf16, {32}, [](const Sizes& i) { return i[0] < 30 ? 200 : 0; })));
  if (runs_kernels()) EXPECT_THAT(module.cuda_source(), HasSubstr("add_to("));
}

TEST(AccumulatePtx, HopperAddsVectorsAndAmpereSwaps) {
  const auto ptx = [](int width, int arch) {
    const Tensor x = placeholder("x", {9, width}, bf16), index = placeholder("index", {64}, i32),
                 source = placeholder("source", {64, width}, bf16);
    const Tensor y = index_add(x, 0, index, source, 1, Sum::bf16_atomic);
    const std::string text =
        build(default_schedule(y), {index, source, in_place(x, y)}, Target::cuda(arch)).ptx();
    expect_assembles(text, arch);
    return text;
  };
  EXPECT_THAT(ptx(1, 90), HasSubstr("red.add.noftz.bf16 "));
  EXPECT_THAT(ptx(2, 90), HasSubstr("red.global.add.noftz.bf16x2"));
  EXPECT_THAT(ptx(64, 90), HasSubstr("red.global.add.noftz.v4.bf16x2"));
  EXPECT_THAT(ptx(1, 80), HasSubstr("cas.b16"));
  EXPECT_THAT(ptx(64, 80), Not(HasSubstr("red.")));
}

TEST(AccumulateErrors, NameTheirCause) {
  const Tensor x = placeholder("x", {4}, f32), half = placeholder("half", {4}, bf16),
               index = placeholder("index", {9}, i32);
  const Entries ones{{9}, [&](const Expr& e) { return Placed{always(), {index(e)}, 1.0F}; }};
  EXPECT_THAT([&] { accumulate("y", x, ones, Sum::bf16_atomic); },
              refuses("bf16_atomic needs bf16, but x is f32"));
  EXPECT_THAT(
      [&] { accumulate("y", x, {{9}, ones.entry, {}, group_by("g", index, 5)}); },
      refuses("the grouping is of 9 entries by 5 keys, but there are 9 entries and 4 keys"));
  const Tensor rounds = accumulate("y", half, ones, Sum::bf16_atomic);
  EXPECT_THAT([&] { Schedule(rounds)[rounds].privatize(); },
              refuses("privatize takes the atomic adds of Sum::fp32_atomic"));
  const Tensor other = placeholder("other", {4}, f32), sums = accumulate("y", x, ones);
  EXPECT_THAT(
      [&] { build(default_schedule(sums), {x, index, in_place(other, sums)}, Target::sim()); },
      refuses("cannot overwrite other in place"));

  Halide::Func peak("peak");
  const Halide::RDom r(0, 9);
  peak(Halide::Var()) = 0;
  peak(0) = Halide::max(peak(0), index.func()(r));
  peak.gpu_single_thread().update().atomic().gpu_blocks(r);
  const Tensor y = from_halide("y", peak, {1});
  EXPECT_THAT([&] { build(Schedule(y), {index, y}, Target::sim()); },
              refuses("an atomic() update must add", "peak"));
}

}  // namespace
}  // namespace heddle::test
