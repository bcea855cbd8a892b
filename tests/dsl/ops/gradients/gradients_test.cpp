// Rules of a user's own, refusals, and the split into two modules.
#include <cmath>

#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

Tensor gradient_of_sum(const Tensor& y, const Tensor& x) {
  return gradients({y}, {Tensor::full(y.shape(), 1)}, {x})[0];
}

std::vector<double> on_cpu(const Tensor& x, const Tensor& y, const std::vector<double>& values) {
  const Array given = Array::of(f32, {static_cast<int64_t>(values.size())}, values);
  return build(default_schedule(y), {x, y}, Target::cpu()).run({given})[0].values();
}

Tensor cubed_by_a_fold(const Tensor& x) {
  return compute("power", x.shape(), [&](const Expr& i) {
    return fold(3, {1.0F}, [&](const Values& v, const Expr&) { return Values{v[0] * x(i)}; })[0];
  });
}

TEST(Gradients, HaveTheNameShapeTypeAndLayoutOfTheirInput) {
  const Tensor x = placeholder("x", {Size("n"), 4}, f16, {1, 0});
  const Tensor g = gradient_of_sum(x.to(f64).sum(1), x);
  EXPECT_EQ(g.name(), "grad_x");
  EXPECT_EQ(g.type(), f16);
  EXPECT_EQ(join(g.shape(), ","), "n,4");
  EXPECT_THAT(g.layout(), ElementsAre(1, 0));
}

TEST(Gradients, TakeAnyTensorAsAnInput) {
  const Tensor x = placeholder("x", {2}, f32), inner = x * 3, unused = x + 1;
  const std::vector<Tensor> g = gradients({inner * inner, x}, {x, x}, {inner, x, unused});
  EXPECT_THAT(on_cpu(x, concat(g, 0), {1, 2}), ElementsAre(6, 24, 19, 74, 0, 0));
}

TEST(Gradients, StopWhereTheyAreTold) {
  const Tensor x = placeholder("x", {2}, f32);
  EXPECT_THAT(on_cpu(x, gradient_of_sum(x * stop_gradient(cubed_by_a_fold(x)), x), {2, 3}),
              ElementsAre(8, 27));
}

TEST(Gradients, FollowACustomRuleThatIsCalledOnceAndCanBeDifferentiated) {
  const Tensor x = placeholder("x", {2}, f32);
  int calls = 0;
  const Tensor y = custom_gradient(cubed_by_a_fold(x), {x}, [&](const Tensor& g) {
    ++calls;
    const Tensor terms = g * x * x * 3;
    const auto entry = [&](const Expr& e) { return Placed{e >= 0, {e}, terms(e)}; };
    return std::vector{accumulate(Tensor::full({2}, 0), {{2}, entry})};
  });
  const Tensor first = gradient_of_sum(y * 2, x), second = gradient_of_sum(first, x);
  EXPECT_THAT(on_cpu(x, concat({y, first, second}, 0), {2, 3}), ElementsAre(8, 27, 24, 54, 24, 36));
  EXPECT_EQ(calls, 1);
}

TEST(Gradients, RefuseWhatHasNoRuleByName) {
  const Tensor x = placeholder("x", {4}, f32);
  const auto expect_refusal = [&](const Tensor& y, const std::string& cause) {
    EXPECT_THAT([&] { gradient_of_sum(y + 1, x); },
                refuses(cause + ", which has no rule; give it one with custom_gradient"));
  };
  expect_refusal(cubed_by_a_fold(x), "gradients: power is computed by a fold");

  Halide::Var i, outer, inner;
  Halide::Func twice;
  twice(i) = x.func()(i) * 2;
  twice.gpu_tile(i, outer, inner, 4);
  expect_refusal(from_halide("doubled", twice, {4}), "doubled is computed by hand-written Halide");

  Reducer length = Reducer::sum();
  length.combine = [](const Values& a, const Values& b) { return Values{hypot(a[0], b[0])}; };
  const Segments segments = segments_of(placeholder("offsets", {2}, i32), 4);
  expect_refusal(
      reduce_segments("lengths", segments, {}, length, [&](const Expr& p) { return x(p); }),
      "lengths is computed by an opaque reducer");

  const auto chop = [](const Expr& v) {
    return Halide::reinterpret(f32, Halide::reinterpret(u32, v) >> 8 << 8);
  };
  expect_refusal(map("chopped", x, chop),
                 "chopped is computed by arithmetic on the bits of a float");
}

TEST(Gradients, RefuseArgumentsThatDoNotFit) {
  const Tensor x = placeholder("x", {4}, f32), k = placeholder("k", {4}, i32), y = x * k;
  const Tensor longer = placeholder("longer", {5}, f32);
  EXPECT_THAT([&] { gradients({y}, {}, {x}); },
              refuses("there are 1 outputs, but 0 output gradients"));
  EXPECT_THAT([&] { gradients({y}, {x}, {k}); },
              refuses("k is i32, but only floats have gradients"));
  EXPECT_THAT([&] { gradients({y}, {k}, {x}); },
              refuses("k is i32, but only floats have gradients"));
  EXPECT_THAT([&] { gradients({y}, {longer}, {x}); },
              refuses("longer has size 5 on axis 0, but mul has 4"));
  const auto giving = [&](const std::vector<Tensor>& all) {
    custom_gradient(y, {x}, [&](const Tensor&) { return all; });
  };
  EXPECT_THAT([&] { giving({}); }, refuses("the rule of mul gives 0 gradients for 1 inputs"));
  EXPECT_THAT([&] { giving({longer}); }, refuses("custom_gradient: longer has size 5 on axis 0"));
}

std::vector<std::string> names_of(const std::vector<Tensor>& tensors) {
  std::vector<std::string> names;
  for (const Tensor& tensor : tensors) names.push_back(tensor.name());
  return names;
}

HEDDLE_TEST_ON_EACH_TARGET(SplitPasses);

TEST_P(SplitPasses, SaveTheRowStatisticOfANorm) {
  const Tensor x = placeholder("x", {3, 64}, bf16), dy = placeholder("dy", {3, 64}, bf16),
               v = x.to(f32);
  const Tensor y = (v * rsqrt((v * v).mean(1, true))).to(bf16);
  const SplitGradients split = split_gradients({y}, {dy}, {x});
  ASSERT_THAT(names_of(split.saved), ElementsAre("mean"));
  const Array a = random_values(bf16, {3, 64}), b = random_values(bf16, {3, 64});
  const Arrays first = built(default_schedule(split.forward), {x, y, split.saved[0]}).run({a});
  const Array got = built({x, dy, split.restored[0], split.gradients[0]}).run({a, b, first[1]})[0];
  const Array want = tabulate(f64, {3, 64}, [&](const Sizes& i) {
    double squares = 0, products = 0;
    for (int64_t at = i[0] * 64; at < (i[0] + 1) * 64; ++at) {
      squares += a.get(at) * a.get(at);
      products += a.get(at) * b.get(at);
    }
    const int64_t at = i[0] * 64 + i[1];
    return (b.get(at) - a.get(at) * products / squares) / std::sqrt(squares / 64);
  });
  EXPECT_TRUE(close_to(got, want, kOneRounding, 1e-6));
}

TEST_P(SplitPasses, SaveAGroupingAndSortNoMore) {
  const Tensor x = placeholder("x", {20}, f32), key = placeholder("key", {20}, i32);
  const Tensor sums = index_add(Tensor::full({3}, 0), 0, group_by("groups", key, 3), x);
  const Tensor y = index_select(sums * sums, 0, key), dy = placeholder("dy", {20}, f32);
  const SplitGradients split = split_gradients({y}, {dy}, {x});
  std::vector<Argument> first{x, key}, second{x, key, dy};
  first.insert(first.end(), split.forward.begin(), split.forward.end());
  second.insert(second.end(), split.restored.begin(), split.restored.end());
  second.emplace_back(split.gradients[0]);
  const Array ones = Array::of(f32, {20}, std::vector<double>(20, 1));
  const Array keys = tabulate(i32, {20}, [](const Sizes& i) { return i[0] % 4 == 0 ? 2 : 0; });
  const Arrays saved = built(default_schedule(split.forward), first).run({ones, keys});
  std::vector<Value> given{ones, keys, ones};
  given.insert(given.end(), saved.begin() + 1, saved.end());
  const Module backward = built(second);
  // A group of c ones gives c outputs of c * c, so each of them has the slope 2 * c * c.
  const Array want = tabulate(f32, {20}, [](const Sizes& i) { return i[0] % 4 == 0 ? 50 : 450; });
  EXPECT_TRUE(same_values(backward.run(given)[0], want));
  EXPECT_EQ(count_of(default_schedule(split.gradients).explain(), "_sort"), 0);
}

TEST(SplitPassesAlone, FollowTheUsersChoice) {
  const Tensor x = placeholder("x", {3, 64}, f32), dy = placeholder("dy", {3, 64}, f32);
  const Tensor power = exp(x), total = power.sum(1), y = power / total.unsqueeze(1);
  const auto saved = [&](const Saving& saving) {
    std::vector<std::string> names = names_of(split_gradients({y}, {dy}, {x}, saving).saved);
    std::sort(names.begin(), names.end());
    return names;
  };
  EXPECT_THAT(saved({}), ElementsAre("sum"));
  EXPECT_THAT(saved({{power}}), ElementsAre("exp", "sum"));
  EXPECT_THAT(saved({{}, {total}}), IsEmpty());
  EXPECT_THAT(saved({{power}, {}, true}), ElementsAre("exp"));
  EXPECT_THAT([&] { saved({{sin(x)}}); }, refuses("sin is not computed by the forward pass"));
  EXPECT_THAT([&] { saved({{total}, {total}}); },
              refuses("sum is to be both saved and recomputed"));
}

}  // namespace
}  // namespace heddle::test
