// Several tensors from one kernel, and several reductions in one pass.
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;

// Small whole numbers, so that sums are exact in any order.
Array whole_numbers(const Sizes& shape) {
  return tabulate(f32, shape, [&](const Sizes& i) { return position_of(i, shape) * 7 % 11 - 5.0; });
}

Array sums_along(const Array& x, int axis) {
  return tabulate(f32, {x.shape()[1 - axis]}, [&](const Sizes& i) {
    double sum = 0;
    for (int64_t k = 0; k < x.shape()[axis]; ++k)
      sum += x.get(position_of(axis == 1 ? Sizes{i[0], k} : Sizes{k, i[0]}, x.shape()));
    return sum;
  });
}

Array each(const Array& x, const std::function<double(double, const Sizes&)>& function) {
  return tabulate(f32, x.shape(),
                  [&](const Sizes& i) { return function(x.get(position_of(i, x.shape())), i); });
}

int kernels_of(const Module& module) {
  return count_of(first_variant(module), "HEDDLE_KERNEL");
}

HEDDLE_TEST_ON_SIM_AND_GPU(StoreWith);

TEST_P(StoreWith, AKernelStoresItsInputsSumAndAValueOfEachRow) {
  const Tensor x = placeholder("x", {Size("n"), Size("d")}, f32);
  const Tensor h = x * 2, total = h.sum(1), y = h - total.unsqueeze(1);
  Schedule s({y, h, total});
  s.store_with(h, y);
  const Tensor work = s.store_with(total, y);
  const Loop row = s[y].axis(0);
  s[y].bind(row, block_x).bind(s[y].split(s[y].axis(1), 32).inner, thread_x);
  s[work].compute_at(row).reduce_across(s[work].reduce_axis(), thread_x, 32);
  const Module module = built(s, {x, {"y", y}, {"h", h}, {"total", total}});
  EXPECT_EQ(kernels_of(module), 1);

  const Array input = whole_numbers({5, 75}),
              twice = each(input, [](double v, auto&) { return 2 * v; });
  const Array sums = sums_along(twice, 1);
  const Arrays got = module.run({input});
  EXPECT_TRUE(
      same_values(got[0], each(twice, [&](double v, auto& i) { return v - sums.get(i[0]); })));
  EXPECT_TRUE(same_values(got[1], twice));
  EXPECT_TRUE(same_values(got[2], sums));
  EXPECT_THAT([&] { module.run({Array(f32, {5, 0})}); }, refuses("axis 1 of", "is not empty"));
}

TEST_P(StoreWith, AGuestMayReadItsHostAndLieAlongOtherAxes) {
  const Tensor x = placeholder("x", {3, 5}, f32), y = x + 1;
  const Tensor turned =
      compute("turned", {5, 3}, [&](Expr j, Expr i) { return y(i, j) * y(i, 4 - j); });
  Schedule s({y, turned});
  s.store_with(turned, y, {1, 0});
  const Module module = built(s, {x, {"y", y}, turned});
  EXPECT_EQ(kernels_of(module), 1);
  const Array input = whole_numbers({3, 5});
  EXPECT_TRUE(same_values(module.run({input})[1], tabulate(f32, {5, 3}, [&](const Sizes& i) {
                            return (input.get(i[1] * 5 + i[0]) + 1) *
                                   (input.get(i[1] * 5 + 4 - i[0]) + 1);
                          })));
}

TEST_P(StoreWith, AGuestMayReadTheTotalOfAScanOfItsHost) {
  const Tensor x = placeholder("x", {Size("n")}, f32), y = x + 1;
  const Tensor sums = scan("sums", y, 0, Reducer::sum()), total = scan_total("total", sums);
  const Tensor rest = total - y;
  Schedule s({sums, rest});
  s.store_with(rest, y);
  const Module module = built(s, {x, sums, {"rest", rest}});
  for (const int64_t count : {1, 20'000}) {
    const Array input = whole_numbers({count});
    std::vector<double> running{input.get(0) + 1};
    for (int64_t at = 1; at < count; ++at) running.push_back(running.back() + input.get(at) + 1);
    const std::vector<Array> got = module.run({input});
    EXPECT_EQ(got[0].values(), running);
    EXPECT_TRUE(same_values(got[1], tabulate(f32, {count}, [&](const Sizes& i) {
                              return running.back() - input.get(i[0]) - 1;
                            })));
  }
}

TEST_P(StoreWith, AGuestOfTheTermsFollowsThemThroughRfactor) {
  const Tensor x = placeholder("x", {11, 6}, f32), y = x * 3, sums = x.sum(0);
  Schedule s({y, sums});
  s.store_with(y, sums, {1, 0});
  const Tensor partial = s.rfactor(s[sums].split(s[sums].reduce_axis(), 4).outer);
  s[partial].bind(s[partial].axis(1), block_x).bind(s[partial].axis(0), thread_x);
  const Module module = built(s, {x, {"y", y}, {"sums", sums}});
  EXPECT_EQ(kernels_of(module), 2);
  const Array input = whole_numbers({11, 6});
  const Arrays got = module.run({input});
  EXPECT_TRUE(same_values(got[0], each(input, [](double v, auto&) { return 3 * v; })));
  EXPECT_TRUE(same_values(got[1], sums_along(input, 0)));
}

TEST_P(StoreWith, ArgumentsInPlaceReadEachOthersOldValuesWithoutACopy) {
  const Tensor a = placeholder("a", {3}, f32), b = placeholder("b", {3}, f32);
  const Tensor sum = a + b, product = a * b;
  Schedule s({sum, product});
  s.store_with(product, sum);
  const Module module = built(s, {in_place(a, sum), in_place(b, product)});
  EXPECT_EQ(kernels_of(module), 1);
  const Arrays got = module.run({Array::of(f32, {3}, {1, 2, 3}), Array::of(f32, {3}, {4, 5, 6})});
  EXPECT_THAT(got[0].values(), ElementsAre(5, 7, 9));
  EXPECT_THAT(got[1].values(), ElementsAre(4, 10, 18));
}

TEST_P(StoreWith, ReductionsTakeOnePassTogether) {
  const Tensor x = placeholder("x", {2, 100}, f32), total = x.sum(1), where = x.argmax(1);
  const Tensor y = total + where.to(f32);
  Schedule s(y);
  s.reduce_together({total, where});
  const Module module = built(s, {x, {"y", y}});
  EXPECT_EQ(kernels_of(module), 2);
  const Array input =
      tabulate(f32, {2, 100}, [](const Sizes& i) { return i[1] == 40 + i[0] ? 9 : 1; });
  EXPECT_THAT(module.run({input})[0].values(), ElementsAre(148, 149));
}

TEST(StoreWithRefusals, NameTheCause) {
  const Tensor x = placeholder("x", {4, 6}, f32);
  const Tensor y = map("y", x, [](const Expr& v) { return v + 1; });
  const Tensor rows = reduce("rows", x, 1, Reducer::sum()),
               columns = reduce("columns", x, 0, Reducer::sum());
  const Tensor half = map("half", rows, [](const Expr& v) { return v / 2; });
  const Tensor running = scan("running", x, 1, Reducer::sum());
  const Tensor spread =
      reduce("spread", {4}, {6}, Reducer::max(), [&](Expr i, Expr k) { return x(i, k) - rows(i); });
  Schedule s({y, rows, columns, half, running, spread});
  EXPECT_THAT([&] { s.store_with(columns, y); }, refuses("axis 0 of columns", "of size 6"));
  EXPECT_THAT([&] { s.store_with(rows, y, {0, 1}); }, refuses("rows has 1 axes, not 2"));
  EXPECT_THAT([&] { s.store_with(running, y); }, refuses("running is neither"));
  EXPECT_THAT([&] { s.store_with(y, y); }, refuses("with itself"));
  EXPECT_THAT([&] { s.store_with(half, rows); }, refuses("needs the result of rows"));
  EXPECT_THAT([&] { s.reduce_together({rows, columns}); }, refuses("differ in their domains"));
  EXPECT_THAT([&] { s.reduce_together({rows, spread}); }, refuses("spread needs rows first"));
  EXPECT_THAT([&] { s.reduce_together({rows, y}); }, refuses("y is no reduction"));
  s.store_with(half, y);
  s[half].bind(s[half].axis(0), thread_x);
  EXPECT_THAT([&] { build(s, {x, y, rows, columns, half, running, spread}, Target::sim()); },
              refuses("half is stored with y", "no loops to schedule"));
}

}  // namespace
}  // namespace heddle::test
