#include <cmath>

#include "dsl/module/compile.h"
#include "tests/support/indices.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

// Both passes, a bag and a column at a time.
struct Reference {
  Reference(const Array& table, const Array& index, std::vector<double> starts, const Array& grad,
            BagMode mode, int64_t padding = -1, const Array* weights = nullptr)
      : pooled(f64, grad.shape()), gradient(f64, table.shape()) {
    const int64_t width = table.shape()[1];
    starts.push_back(static_cast<double>(index.count()));
    for (int64_t p = 0; p < pooled.count(); ++p) {
      std::vector<std::pair<int64_t, double>> shares;  // of elements of the table
      for (auto e = static_cast<int64_t>(starts[p / width]);
           static_cast<double>(e) < starts[p / width + 1]; ++e) {
        const auto row = static_cast<int64_t>(index.get(e));
        if (row != padding)
          shares.emplace_back(row * width + p % width, weights != nullptr ? weights->get(e) : 1);
      }
      const auto is_less = [&](const auto& a, const auto& b) {
        return table.get(a.first) < table.get(b.first);
      };
      if (mode == BagMode::max && !shares.empty())
        shares = {*std::max_element(shares.begin(), shares.end(), is_less)};
      for (auto [element, share] : shares) {
        if (mode == BagMode::mean) share /= static_cast<double>(shares.size());
        pooled.set(p, pooled.get(p) + share * table.get(element));
        gradient.set(element, gradient.get(element) + share * grad.get(p));
      }
    }
  }

  Array pooled, gradient;
};

HEDDLE_TEST_ON_EACH_TARGET(EmbeddingBags);

TEST_P(EmbeddingBags, EveryModePoolsEmptyShortAndLongBagsAndGivesTheirGradient) {
  const std::vector<double> starts{0, 0, 1, 9, 12, 76, 1300, 1333, 1400};
  const Array offsets = Array::of(i32, {9}, starts), rows = random_index(i64, {1400}, 60, 30),
              scales = random_values(bf16, {1400});
  for (const int64_t e : {9, 10, 11}) rows.set(e, 58);
  for (const auto& [mode, width] :
       {std::pair{BagMode::sum, 24}, {BagMode::mean, 3}, {BagMode::max, 1}}) {
    const Array values = random_values(bf16, {60, width}), grads = random_values(bf16, {9, width});
    const Tensor table = like("table", values), grad = like("grad", grads);
    Bags bags{like("index", rows), like("offsets", offsets), {}, false, -2};
    std::vector<Argument> arguments{table, bags.index, *bags.offsets, grad};
    std::vector<Value> inputs{values, rows, offsets, grads};
    if (mode == BagMode::sum) {
      arguments.emplace_back(bags.weights.emplace(like("weights", scales)));
      inputs.emplace_back(scales);
    }
    const std::vector outputs{embedding_bag(table, bags, mode),
                              embedding_bag_backward(table, bags, grad, mode)};
    arguments.insert(arguments.end(), outputs.begin(), outputs.end());
    const std::vector<Array> got = built(default_schedule(outputs), arguments).run(inputs);
    const Reference want(values, rows, starts, grads, mode, 58, bags.weights ? &scales : nullptr);
    EXPECT_TRUE(close_to(got[0], want.pooled, kOneRounding, 1e-4));
    EXPECT_TRUE(close_to(got[1], want.gradient, kOneRounding, 1e-4));
  }
}

TEST_P(EmbeddingBags, OneModuleTakesAnyWidthAndAnIndexOfRankTwo) {
  const Tensor table = placeholder("table", {Size("rows"), Size("width")}, f32),
               index = placeholder("index", {Size("bags"), Size("length")}, i32);
  const Module module = built({table, index, embedding_bag(table, {index})});
  for (const auto& [width, length] : {std::pair{128, 5}, {1028, 2}, {3, 700}, {16, 0}}) {
    const Array values = random_values(f32, {9, width}), rows = random_index(i32, {3, length}, 9);
    const Reference want(values, rows, {0, 1.0 * length, 2.0 * length}, Array(f32, {3, width}),
                         BagMode::mean);
    EXPECT_TRUE(close_to(module.run({values, rows})[0], want.pooled, 1e-5, 1e-6));
  }
}

TEST_P(EmbeddingBags, AnyNumberOfBagsTakesTheFastestVariant) {
  const Tensor table = placeholder("table", {Size("rows"), Size("width")}, bf16);
  const Bags bags{placeholder("index", {Size("n")}, i64),
                  placeholder("offsets", {Size("bags")}, i64)};
  const Module module = built({table, bags.index, *bags.offsets, embedding_bag(table, bags)});
  for (const std::vector<double>& starts : {std::vector<double>{0, 3}, {0, 2, 5}}) {
    const auto count = static_cast<int64_t>(starts.size());
    const Array values = random_values(bf16, {9, 32}), rows = random_index(i64, {count + 4}, 9);
    const Array got = poisoned(bf16, {count, 32});
    EXPECT_EQ(module.call({values, rows, Array::of(i64, {count}, starts), got}),
              GetParam() == Target::Kind::cpu ? "dense" : "case1_dense");
    const Reference want(values, rows, starts, Array(f32, {count, 32}), BagMode::mean);
    EXPECT_TRUE(close_to(got, want.pooled, kOneRounding, 1e-6));
  }
}

TEST_P(EmbeddingBags, FaultsNameTheTensorThePositionAndTheValue) {
  const Tensor table = placeholder("table", {3, 2}, bf16), index = placeholder("index", {4}, i64),
               offsets = placeholder("offsets", {3}, i64);
  const Module module = built(
      {table, index, offsets, embedding_bag(table, {index, offsets, {}, true}, BagMode::max)});
  const auto run = [&](const std::vector<double>& rows, const std::vector<double>& starts) {
    return module.run({Array::of(bf16, {3, 2}, {1, 2, 3, NAN, -5, -6}), Array::of(i64, {4}, rows),
                       Array::of(i64, {3}, starts)})[0];
  };
  EXPECT_THAT([&] { run({0, -1, 0, 0}, {0, 2, 4}); },
              refuses("index holds -1 at position 1, outside [0, 3)"));
  EXPECT_THAT([&] { run({0, 0, 0, 0}, {0, 3, 2}); },
              refuses("offsets holds 2 at position 2, which runs backwards from 3"));
  EXPECT_THAT([&] { run({0, 0, 0, 0}, {-1, 0, 2}); }, refuses("offsets holds -1 at position 0"));
  EXPECT_THAT([&] { run({0, 0, 0, 0}, {0, 1, 0x1p32 + 2}); },
              refuses("offsets holds 4294967298 at position 2, past the end, 4"));
  EXPECT_TRUE(
      same_values(run({0, 1, 2, 99}, {0, 2, 3}), Array::of(bf16, {2, 2}, {3, NAN, -5, -6})));
}

TEST(EmbeddingErrors, NameTheirCause) {
  const Tensor table = placeholder("table", {3, 2}, bf16), index = placeholder("index", {4}, i64),
               offsets = placeholder("offsets", {2}, i64);
  EXPECT_THAT([&] { embedding_bag(table, {index}); },
              refuses("index must have rank 1 with offsets, or rank 2 without"));
  EXPECT_THAT([&] { embedding_bag(table, {index, offsets, placeholder("w", {4}, f32)}); },
              refuses("weights go with the mode sum only, not mean"));
  EXPECT_THAT([&] { embedding_bag(table, {index, offsets, {}, false, 3}); },
              refuses("padding_idx 3 is outside the 3 rows of table"));
  EXPECT_THAT(
      [&] { embedding_bag_backward(table, {index, offsets}, placeholder("grad", {3, 2}, bf16)); },
      refuses("grad must have size 2 on axis 0, not 3"));
}

TEST(EmbeddingBagVariants, ManyBagsOfManyEntriesTakeTheFastest) {
  const Tensor table = placeholder("table", {Size("rows"), Size("d")}, bf16);
  const Bags bags{placeholder("index", {Size("e")}, i32), placeholder("offsets", {Size("b")}, i32)};
  const Tensor y = embedding_bag(table, bags, BagMode::sum);
  const Module module =
      build(default_schedule(y), {table, bags.index, *bags.offsets, y}, Target::sim());
  const std::vector<Value> inputs{Array(bf16, {4, 16}), Array(i32, {1 << 21}),
                                  Array(i32, {1 << 16})};
  EXPECT_EQ(module.variants()[variant_taken(module, with_outputs(module, inputs))], "dense");
}

}  // namespace
}  // namespace heddle::test
