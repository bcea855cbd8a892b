#include <cmath>
#include <cstring>
#include <numeric>

#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;

// Few distinct values, so most have equals; both zeros, infinities and NaN among floats.
Array with_ties(Type type, const Sizes& shape) {
  const Array x = random_values(f32, shape);
  const std::array edges{0.0, -0.0, HUGE_VAL, -HUGE_VAL, std::nan(""), -std::nan("")};
  int64_t at = 0;
  return tabulate(type, shape, [&](const Sizes&) {
    const double v = std::round(x.get(at++) * 8);
    if (type.is_float()) return at % 7 == 0 ? edges[at / 7 % edges.size()] : v / 4;
    return type.is_bool() ? double(v > 0) : type.is_uint() ? std::abs(v) : v;
  });
}

::testing::AssertionResult is_sorted(const Arrays& got, const Array& x, int axis, int64_t k,
                                     bool descending) {
  Sizes shape = x.shape();
  shape[axis] = k;
  Array values(x.type(), shape), indices(i64, shape);
  const std::vector<double> all = x.values();
  const int64_t length = x.shape()[axis], stride = Array(u8, x.shape()).strides()[axis];
  for (int64_t first = 0; first < x.count(); ++first) {
    if (first / stride % length != 0) continue;
    std::vector<int64_t> order(length);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int64_t i, int64_t j) {
      const double a = all[first + (descending ? j : i) * stride];
      const double b = all[first + (descending ? i : j) * stride];
      return a < b || (!std::isnan(a) && std::isnan(b));
    });
    Sizes at = coordinates_of(first, x.shape());
    for (at[axis] = 0; at[axis] < k; ++at[axis]) {
      indices.set(position_of(at, shape), static_cast<double>(order[at[axis]]));
      std::memcpy(values.address(position_of(at, shape)),
                  x.address(first + order[at[axis]] * stride), x.type().bytes());
    }
  }
  const auto places = same_bits(got[1], indices);
  return places ? same_values(got[0], values) : places;
}

class RowSort : public OnEachTarget {
 protected:
  static Module sorting(const Tensor& x, const Tensor::Sorted& sorted) {
    return built(default_schedule({sorted.values, sorted.indices}),
                 {x, sorted.values, sorted.indices});
  }

  static void expect_sorts(Type type, const Sizes& shape, int axis, int k, bool descending) {
    const Tensor x = placeholder("x", shape_of(shape), type);
    const Module module =
        sorting(x, k == shape[axis] ? x.sort(axis, descending) : x.topk(k, axis, descending));
    const Array values = with_ties(type, shape);
    EXPECT_TRUE(is_sorted(module.run({values}), values, axis, k, descending))
        << type_name(type) << " of " << shape[axis];
  }
};
INSTANTIATE_TEST_SUITE_P(, RowSort,
                         ::testing::Values(Target::Kind::cpu, Target::Kind::sim,
                                           Target::Kind::cuda),
                         target_label);

TEST_P(RowSort, IsStableInAThreadAWarpAndABlock) {
  expect_sorts(f32, {3, 1}, 1, 1, false);
  expect_sorts(boolean, {130, 7}, 1, 7, true);
  expect_sorts(bf16, {21, 61}, 1, 8, true);
  expect_sorts(i8, {2, 255, 3}, 1, 255, false);
  expect_sorts(f16, {3, 1001}, 1, 1001, true);
  expect_sorts(f64, {3, 333}, 1, 5, false);
  expect_sorts(f32, {8191}, 0, 8191, false);
}

TEST_P(RowSort, TakesRowsLongerThanABlock) {
  expect_sorts(bf16, {2, 50'257}, 1, 50, true);
  expect_sorts(f32, {8193, 2}, 0, 8193, true);
}

TEST_P(RowSort, OrdersIntegersByAllTheirBits) {
  for (const int64_t length : {77, 4097}) {
    const Tensor x = placeholder("x", {static_cast<int>(length)}, i64);
    const Array values = random_bits(i64, {length});
    auto* first = static_cast<int64_t*>(values.data());
    for (int64_t i = 0; i < length; i += 2)
      first[i] = (i % 3 == 0 ? INT64_MIN : INT64_MAX - 9) + i % 10;
    std::vector<int64_t> want(first, first + length);
    std::sort(want.begin(), want.end());
    const Array got = sorting(x, x.sort()).run({values})[0];
    EXPECT_TRUE(std::equal(want.begin(), want.end(), static_cast<int64_t*>(got.data())));
  }
}

TEST_P(RowSort, OneModuleServesEveryLength) {
  const Tensor x = placeholder("x", {2, Size("n")}, bf16);
  const Module module = sorting(x, x.topk(3));
  for (const int64_t length : {3, 257, 2049, 8193}) {
    const Array values = with_ties(bf16, {2, length});
    EXPECT_TRUE(is_sorted(module.run({values}), values, 1, 3, true)) << length;
    if (runs_kernels()) EXPECT_EQ(module.workspace_bytes({values}) > 0, length > 8192);
  }
  EXPECT_THAT([&] { module.run({Array(bf16, {2, 2})}); }, refuses("k is 3", "has 2 elements"));
}

TEST_P(RowSort, FusesItsProducerIntoOneKernel) {
  const Tensor x = placeholder("x", {Size("n"), 5}, f32), bias = placeholder("bias", {5}, f32);
  const Tensor best = (abs(x) + bias).topk(2).indices;
  const Module module = built({x, bias, best});
  EXPECT_THAT(
      module
          .run({Array::of(f32, {1, 5}, {1, -9, 3, 4, 5}), Array::of(f32, {5}, {9, 0, 0, 0, 0})})[0]
          .values(),
      ElementsAre(0, 1));
  EXPECT_EQ(module.run({Array(f32, {0, 5}), Array(f32, {5})})[0].count(), 0);
  if (runs_kernels()) EXPECT_EQ(count_of(module.loops(), "kernel "), 1);
}

TEST_P(RowSort, TakesInTheReductionsOfItsRows) {
  const Tensor x = placeholder("x", {2, 100}, f32), best = x.softmax(1).topk(2).values;
  const Module module = built({x, best});
  const Array logits =
      tabulate(f32, {2, 100}, [](const Sizes& i) { return std::log(1 + i[0] + i[1]); });
  const Array want =
      Array::of(f32, {2, 2}, {100 / 5050.0, 99 / 5050.0, 101 / 5150.0, 100 / 5150.0});
  EXPECT_TRUE(close_to(module.run({logits})[0], want, 1e-5, 0));
  if (runs_kernels()) EXPECT_EQ(count_of(module.loops(), "kernel "), 1);
}

TEST(RowSortSchedule, MustHoldAWholeRow) {
  const Tensor x = placeholder("x", {4, 64}, f32), y = x.sort().values;
  const auto with = [&](int lanes, int threads) {
    Schedule s(y);
    const auto [rest, vector] = s[y].split(s[y].axis(1), lanes);
    s[y].bind(s[y].split(rest, threads).inner, lane).vectorize(vector).bind(s[y].axis(0), block_x);
    return build(s, {x, y}, Target::sim());
  };
  const Array values = random_values(f32, {4, 64});
  const std::vector<double> got = with(2, 32).run({values})[0].values();
  EXPECT_TRUE(std::is_sorted(got.begin(), got.begin() + 64));
  EXPECT_TRUE(std::is_permutation(got.begin(), got.end(), values.values().begin()));
  EXPECT_THAT([&] { with(2, 16); }, refuses("at most 32 elements, not 64"));
  EXPECT_THAT([&] { with(3, 32); }, refuses("a block sorts a whole row", "powers of two"));
  EXPECT_THAT([&] { x.topk(65); }, refuses("k is 65", "has 64 elements"));
}

}  // namespace
}  // namespace heddle::test
