// What the lanes outside a mask need is not loaded by a thread that has no such lane.
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class CoalesceGathers : public OnEachTarget {
 protected:
  static bool is_set(int64_t i) { return i % 211 != 0; }

  static Array nearly_full(int64_t size) {
    return tabulate(boolean, {size}, [](const Sizes& i) { return is_set(i[0]); });
  }

  // Each element of `source` in turn where the mask is set, and `other(i)` elsewhere.
  static Array scattered(const Array& source, const std::function<double(int64_t)>& other) {
    Array result(source.type(), source.shape());
    for (int64_t i = 0, next = 0; i < result.count(); ++i)
      result.set(i, is_set(i) ? source.get(next++) : other(i));
    return result;
  }

  static auto guards_load_of(const std::string& tensor) {
    return ContainsRegex("load<[0-9, ]+>\\(" + tensor + " [^;]*flags::count");
  }

  const Tensor x_ = placeholder("x", {Size("n")}, f32),
               mask_ = placeholder("mask", x_.shape(), boolean),
               source_ = placeholder("source", {Size("available")}, f32);
};
INSTANTIATE_TEST_SUITE_P(, CoalesceGathers,
                         ::testing::Values(Target::Kind::sim, Target::Kind::cuda), target_label);

TEST_P(CoalesceGathers, AThreadWhoseLanesAreAllTakenLoadsNothingElse) {
  const Tensor z = placeholder("z", x_.shape(), f32);
  const Module module = built({x_, z, mask_, source_, masked_scatter(x_ * z + 1, mask_, source_)});
  EXPECT_THAT(first_variant(module), guards_load_of("x"));
  EXPECT_THAT(first_variant(module), guards_load_of("z"));
  for (const int64_t size : {9984, 9983}) {
    const Array x = tabulate(f32, {size}, [](const Sizes& i) { return i[0] % 50 + 1; }),
                source = random_values(f32, {size});
    EXPECT_TRUE(same_values(module.run({x, x, nearly_full(size), source})[0],
                            scattered(source, [&](int64_t i) { return x.get(i) * x.get(i) + 1; })));
  }
}

TEST_P(CoalesceGathers, WhatTheTakenLanesNeedTooIsAlwaysLoaded) {
  const Module module = built({x_, mask_, source_, masked_scatter(x_, mask_, source_) - x_});
  EXPECT_THAT(first_variant(module), HasSubstr("load_expanded"));
  EXPECT_THAT(first_variant(module), Not(guards_load_of("x")));
  const Array sevens = tabulate(f32, {9984}, [](const Sizes&) { return 7; });
  EXPECT_THAT(module.run({sevens, nearly_full(9984), sevens})[0].values(), ::testing::Each(0));
}

TEST_P(CoalesceGathers, ACheckOfTheOtherLanesSeesEveryElement) {
  const Tensor positive = compute("positive", x_.shape(), [&](const Expr& i) {
    return Halide::select(check_data(x_(i) > 0, "x must be positive", {}), x_(i), 1);
  });
  const Module module = built({x_, mask_, source_, masked_scatter(positive, mask_, source_)});
  const Array x = tabulate(f32, {9984}, [](const Sizes& i) { return i[0] + 1; }),
              source = random_values(f32, {9984});
  EXPECT_TRUE(same_values(module.run({x, nearly_full(9984), source})[0],
                          scattered(source, [&](int64_t i) { return x.get(i); })));
}

}  // namespace
}  // namespace heddle::test
