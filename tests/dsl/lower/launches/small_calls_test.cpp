#include "bench/user_operators.h"
#include "tests/support/indices.h"
#include "tests/support/launches.h"

namespace heddle::test {
namespace {

HEDDLE_TEST_ON_SIM_AND_GPU(SmallCalls);

Array on_cpu(const std::vector<Argument>& arguments, const Tensor& y,
             const std::vector<Value>& inputs) {
  return build(default_schedule(y), arguments, Target::cpu()).run(inputs)[0];
}

Array rows_added(const Array& start, const Array& places, const Array& terms) {
  const int64_t width = start.shape()[1];
  std::vector<double> sums = start.values();
  for (int64_t p = 0; p < terms.count(); ++p)
    sums[static_cast<size_t>(places.get(p / width)) * width + p % width] += terms.get(p);
  return Array::of(f64, start.shape(), sums);
}

TEST_P(SmallCalls, OfSumsTakeTwoKernelsAndAddAsTheCpuDoesHoweverLongASegment) {
  for (const auto& [shaped, rows] : {std::pair{&like, 30}, {&like, 9000}, {&symbolic_like, 30}}) {
    const Array start = random_values(f32, {rows, 16}), terms = random_values(f32, {5000, 16});
    const Array places = random_index(i64, {5000}, rows, 90);
    const Tensor x = shaped("x", start), index = shaped("index", places),
                 source = shaped("source", terms);
    const Tensor y = index_add(x, 0, index, source);
    const std::vector<Argument> arguments{index, source, in_place(x, y)};
    const Module module = built(arguments);
    const Array got = module.run({places, terms, start.copy()})[0];
    EXPECT_TRUE(close_to(got, rows_added(start, places, terms), 1e-5, 1e-4));
    EXPECT_TRUE(same_bits(got, on_cpu(arguments, y, {places, terms, start.copy()})));
    EXPECT_EQ(launches_of(module, {places, terms, start}), 2);
    EXPECT_THAT(first_variant(module), ::testing::HasSubstr("share_pieces"));
  }
}

TEST_P(SmallCalls, AddAsTheCpuDoesWhereTheLongSegmentsOfABlockEndInDifferentRounds) {
  const std::vector<int> lengths{70, 3000, 0, 130, 97, 5, 1100, 65, 400, 2999, 64, 700, 250};
  std::vector<double> keys;
  for (size_t row = 0; row < lengths.size(); ++row) keys.insert(keys.end(), lengths[row], row);
  const auto entries = static_cast<int64_t>(keys.size());
  const Array places = Array::of(i64, {entries}, keys);
  for (const auto& [shaped, width] : {std::pair{&like, 64}, {&like, 20}, {&symbolic_like, 32}}) {
    const Array start(f32, {13, width}), terms = random_values(f32, {entries, width});
    const Tensor x = shaped("x", start), index = shaped("index", places),
                 source = shaped("source", terms);
    const Tensor y = index_add(x, 0, index, source);
    const Array got = built({x, index, source, y}).run({start, places, terms})[0];
    EXPECT_TRUE(close_to(got, rows_added(start, places, terms), 1e-5, 1e-4));
    EXPECT_TRUE(same_bits(got, on_cpu({x, index, source, y}, y, {start, places, terms})));
  }
}

TEST_P(SmallCalls, OfBagsTakeOneKernelThatAlsoChecksTheOffsets) {
  const Array rows = eighths(bf16, {50, 8}), places = random_index(i64, {400}, 50);
  const Array starts = Array::of(i64, {4}, {0, 3, 3, 390});
  const Array want = tabulate(bf16, {4, 8}, [&](const Sizes& i) {
    double sum = 0;
    for (auto e = static_cast<int64_t>(starts.get(i[0]));
         e < (i[0] < 3 ? starts.get(i[0] + 1) : 400); ++e)
      sum += rows.get(static_cast<int64_t>(places.get(e)) * 8 + i[1]);
    return sum;
  });
  for (const auto& shaped : {like, symbolic_like}) {
    const Tensor table = shaped("table", rows), index = shaped("index", places),
                 offsets = shaped("offsets", starts);
    const Module module =
        built({table, index, offsets, embedding_bag(table, {index, offsets}, BagMode::sum)});
    EXPECT_TRUE(same_values(module.run({rows, places, starts})[0], want));
    EXPECT_EQ(launches_of(module, {rows, places, starts}), 1);
    EXPECT_THAT([&] { module.run({rows, places, Array::of(i64, {4}, {0, 3, 2, 390})}); },
                refuses("offsets holds 2 at position 2, which runs backwards from 3"));
  }
}

TEST_P(SmallCalls, OfOptimizersTakeTwoKernelsAndStoreNothingAfterBadOffsets) {
  const Array start = eighths(bf16, {5000, 16}), places = random_index(i64, {1600}, 5000, 40);
  const Array gradients = eighths(bf16, {3, 16}), starts = Array::of(i64, {3}, {0, 100, 900});
  const Tensor table = like("table", start), index = like("index", places),
               offsets = like("offsets", starts), grad = like("grad", gradients),
               moment = placeholder("moment", {5000}, f32);
  const std::vector<Tensor> next =
      update_rows("step", {table, moment}, {index, offsets}, grad, rowwise_adagrad());
  const std::vector<Argument> arguments{in_place(table, next[0]), in_place(moment, next[1]), index,
                                        offsets, grad};
  const Module module = built(default_schedule(next), arguments);
  const Array want = build(default_schedule(next), arguments, Target::cpu())
                         .run({start.copy(), Array(f32, {5000}), places, starts, gradients})[0];
  in_several_orders([&] {
    EXPECT_TRUE(
        close_to(module.run({start.copy(), Array(f32, {5000}), places, starts, gradients})[0], want,
                 2 * kOneRounding, 1e-6));
  });
  const Array state = start.copy();
  const std::vector<Value> bad{state, Array(f32, {5000}), places,
                               Array::of(i64, {3}, {0, 100, 1601}), gradients};
  EXPECT_EQ(launches_of(module, bad), 2);
  EXPECT_THAT([&] { module.run(bad); }, refuses("offsets holds 1601 at position 2, past the end"));
  EXPECT_TRUE(same_bits(state, start));
}

TEST(SymbolicSizes, LeaveSmallOptimizerStepsTheirVectorsAndTheirSortNoIdleSearch) {
  const Tensor table = placeholder("table", {Size("rows"), Size("width")}, bf16),
               moment = placeholder("moment", {Size("rows")}, f32),
               index = placeholder("index", {Size("entries")}, i64),
               offsets = placeholder("offsets", {Size("bags")}, i64),
               grad = placeholder("grad", {Size("bags"), Size("width")}, bf16);
  const std::vector<Tensor> next =
      update_rows("step", {table, moment}, {index, offsets}, grad, rowwise_adagrad());
  const Module module = build(
      default_schedule(next),
      {in_place(table, next[0]), in_place(moment, next[1]), index, offsets, grad}, Target::sim());
  EXPECT_THAT(module.describe_call({Array(bf16, {9000, 128}), Array(f32, {9000}), Array(i64, {640}),
                                    Array(i64, {20}), Array(bf16, {20, 128})}),
              ::testing::HasSubstr("kernel step_2_case1_dense:"));
  EXPECT_THAT(kernel_in(module, "step_2_case1_dense"), ::testing::HasSubstr("share_pieces"));
  EXPECT_THAT(kernel_in(module, "step_2_case1_dense"), ::testing::HasSubstr("load<8, 8>(grad"));
  // The one search that is left finds the bags of the block's own entries.
  EXPECT_EQ(count_of(kernel_in(module, "step_sort_few_case1_dense"), "for (int fold_round"), 1);
}

TEST(SymbolicSizes, LeaveGroupsThatDoNotExistNoLoopToWalk) {
  const Tensor x = placeholder("x", {Size("n"), Size("w")}, bf16),
               index = placeholder("index", {Size("k")}, i64),
               source = placeholder("source", {Size("k"), Size("w")}, bf16);
  const Tensor y = index_add(x, 0, index, source);
  const std::string kernel =
      kernel_in(build(default_schedule(y), {index, source, in_place(x, y)}, Target::sim()),
                "index_add_dense");
  EXPECT_THAT(kernel,
              ::testing::ContainsRegex("\n  for \\(.*\n    if \\(.*\n      for \\(int fold_round"));
}

HEDDLE_TEST_ON_EACH_TARGET(CarriedValues);

TEST_P(CarriedValues, TravelThroughEachSortAndKeepTheirChecks) {
  const Size edges("edges");
  const Tensor x = placeholder("x", {Size("nodes"), 2}, f32), w = placeholder("w", {edges}, f32);
  const Tensor tail = placeholder("tail", {edges}, i64), head = placeholder("head", {edges}, i32);
  const Module module = built({x, w, tail, head, user::message_passing(x, w, tail, head)});
  std::vector<std::pair<int64_t, int64_t>> cases{{1500, 700}, {50'000, 700}, {50'000, 4200}};
  if (GetParam() == Target::Kind::cuda)
    cases.insert(cases.end(), {{1 << 22, 200'000}, {99'000, 2'000'000}});
  for (const auto& [count, rows] : cases) {
    const Array nodes = eighths(f32, {rows, 2}), weights = eighths(f32, {count});
    const Array tails = random_index(i64, {count}, rows);
    const Array heads = random_index(i32, {count}, rows, 5);
    std::vector<double> sums(rows * 2);
    for (int64_t p = 0; p < 2 * count; ++p)
      sums[static_cast<size_t>(heads.get(p / 2)) * 2 + p % 2] +=
          nodes.get(static_cast<int64_t>(tails.get(p / 2)) * 2 + p % 2) * weights.get(p / 2);
    EXPECT_EQ(module.run({nodes, weights, tails, heads})[0].values(), sums);
    if (count > 2000) continue;
    tails.set(77, 1e12);
    EXPECT_THAT([&] { module.run({nodes, weights, tails, heads}); },
                refuses("tail holds 1000000000000 at position 77, outside [0, 700)"));
  }
  if (!runs_kernels()) return;
  const std::string source = first_variant(module);
  EXPECT_EQ(count_of(source.substr(source.find("void received_case1_dense")), " tail"), 0);
}

TEST(CarriedValue, StillHasItsReadsChecked) {
  const Tensor x = placeholder("x", {9, 4}, f32), from = placeholder("from", {20}, i32),
               to = placeholder("to", {20}, i32);
  const auto entry = [&](const Expr& e, const Expr& j) {
    return Placed{to(e) >= 0, {to(e), j}, x(from(e), j)};
  };
  EXPECT_THAT(
      [&] {
        const Tensor y = accumulate("y", user::zeros({9, 4}, f32), {{20, 4}, entry});
        build(default_schedule(y), {x, from, to, y}, Target::sim());
      },
      refuses("reads axis 0 of x at a position that nothing bounds"));
}

}  // namespace
}  // namespace heddle::test
