// The expected types and values are PyTorch's.
#include <cmath>

#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;

Tensor vector_of(Type type) {
  return placeholder({3}, type);
}

Sizes sizes_of(const Tensor& x) {
  Sizes sizes;
  for (const Expr& size : x.shape()) sizes.push_back(known_value(size).value_or(-1));
  return sizes;
}

TEST(AlgebraTypes, ArePromotedAsInPyTorch) {
  for (const auto& [a, b, both] : std::vector<std::array<Type, 3>>{{bf16, f16, f32},
                                                                   {bf16, f32, f32},
                                                                   {i64, f16, f16},
                                                                   {u8, i8, i16},
                                                                   {u8, i32, i32},
                                                                   {boolean, u8, u8},
                                                                   {boolean, boolean, boolean},
                                                                   {f32, f64, f64},
                                                                   {i32, i64, i64}}) {
    EXPECT_EQ((vector_of(a) + vector_of(b)).type(), both);
    EXPECT_EQ(where(vector_of(boolean), vector_of(b), vector_of(a)).type(), both);
  }
  EXPECT_EQ((vector_of(bf16) * 0.5F).type(), bf16);
  EXPECT_EQ((Scalar("gain", f64) * vector_of(bf16)).type(), bf16);
  EXPECT_EQ((vector_of(bf16) * placeholder({}, f64)).type(), bf16);
  EXPECT_EQ((vector_of(i8) + placeholder({}, i64)).type(), i8);
  EXPECT_EQ((vector_of(i8) + placeholder({}, f64)).type(), f64);
  EXPECT_EQ((vector_of(i64) * 0.5).type(), f32);
  EXPECT_EQ((vector_of(boolean) + 1).type(), i64);
  EXPECT_EQ((vector_of(i32) / vector_of(i32)).type(), f32);
  EXPECT_EQ(exp(vector_of(i32)).type(), f32);
  EXPECT_EQ(exp(vector_of(bf16)).type(), bf16);
  EXPECT_EQ(floor(vector_of(i32)).type(), i32);
  EXPECT_EQ(vector_of(u8).sum().type(), i64);
  EXPECT_EQ(vector_of(bf16).sum().type(), bf16);
  EXPECT_EQ(vector_of(bf16).argmin().type(), i64);
  EXPECT_EQ(where(vector_of(boolean), 1, 0.5).type(), f32);
  EXPECT_EQ(Tensor::where(vector_of(boolean), true, vector_of(boolean)).type(), boolean);
  EXPECT_EQ(sigmoid(map(vector_of(f16), gelu)).type(), f16);
  EXPECT_EQ(Tensor::arange(1, 4, f64).type(), f64);
}

TEST(AlgebraShapes, FollowPyTorch) {
  const Tensor x = placeholder({2, 3, 4}, f32, {0, 2, 1});
  EXPECT_EQ(sizes_of(placeholder({3, 1}, f32) + placeholder({2, 1, 4}, f32)), (Sizes{2, 3, 4}));
  EXPECT_EQ((placeholder({3, 1}, f32) * x).layout(), x.layout());
  EXPECT_EQ(sizes_of(x.sum({0, -1})), (Sizes{3}));
  EXPECT_EQ(sizes_of(x.var({0, -1}, true)), (Sizes{1, 3, 1}));
  EXPECT_EQ(sizes_of(x.max()), Sizes());
  EXPECT_EQ(sizes_of(permute(x, {-1, 0, 1})), (Sizes{4, 2, 3}));
  EXPECT_NE(x.to(f32), x);  // or it could be no output
  EXPECT_EQ(sizes_of(x.reshape({-1, 8})), (Sizes{3, 8}));
  EXPECT_EQ(sizes_of(x.slice(2, -3, 99, 2)), (Sizes{2, 3, 2}));
  EXPECT_EQ(sizes_of(x.slice(2, 3, 1)), (Sizes{2, 3, 0}));
  EXPECT_EQ(sizes_of(x.split(3, -1).at(1)), (Sizes{2, 3, 1}));
  EXPECT_EQ(sizes_of(x.unsqueeze(1).expand({5, -1, 7, 3, -1})), (Sizes{5, 2, 7, 3, 4}));
  EXPECT_EQ(sizes_of(Tensor::stack({x, x}, -1)), (Sizes{2, 3, 4, 2}));
  EXPECT_EQ(sizes_of(Tensor::arange(9, 0, -4)), (Sizes{3}));
  EXPECT_EQ(reduce(x.shape(), {5}, Reducer::sum(), [](const Index& i) { return i[3]; }).rank(), 3);
  EXPECT_EQ(Tensor::full(x.shape(), 0, bf16, x.layout()).layout(), x.layout());
  const Size n("n");
  EXPECT_TRUE(placeholder({n, 8}, f32).reshape({-1, 2, 4}).size(0).same_as(n));
}

TEST(AlgebraMistakes, AreRefusedByName) {
  const Tensor x = placeholder("x", {2, 3}, f32), k = placeholder("k", {2}, i32);
  EXPECT_THAT([&] { return x + k; }, refuses("add: k has size 2 on axis -1", "broadcast with 3"));
  EXPECT_THAT([&] { return x & x; }, refuses("bit_and does not take f32"));
  EXPECT_THAT([&] { return -(k > 0); }, refuses("negate does not take bool"));
  EXPECT_THAT([&] { return k + k.to(u64); }, refuses("no type holds both u64 and i32"));
  EXPECT_THAT([&] { where(k, 1, 2); }, refuses("where: the condition k must be bool"));
  EXPECT_THAT([&] { pow(k, -1); }, refuses("negative power -1"));
  EXPECT_THAT([&] { Tensor::full({2}, 300, u8); }, refuses("full: 300 does not fit u8"));
  EXPECT_THAT([&] { k.mean(); }, refuses("mean: k must be a float"));
  EXPECT_THAT([&] { x.sum({1, -1}); }, refuses("sum: axis 1 is given twice"));
  EXPECT_THAT([&] { x.sum(2); }, refuses("sum: axis 2 is out of range"));
  EXPECT_THAT([&] { x.slice(1, 0, 0).argmax(1); }, refuses("argmax: slice is empty"));
  EXPECT_THAT([&] { x.reshape({4, -1}); }, refuses("x has 6 elements", "shape [4, -1]"));
  EXPECT_THAT([&] { x.reshape({-1, -1}); }, refuses("only one size may be -1"));
  EXPECT_THAT([&] { x.slice(0, 0, 2, -1); }, refuses("step must be positive"));
  EXPECT_THAT([&] { x.split({1, 1}, 1); }, refuses("add up to 2", "has 3 elements"));
  EXPECT_THAT([&] { x.expand({4, 3}); }, refuses("x has size 2 on axis -2, which cannot become 4"));
  EXPECT_THAT([&] { Tensor::stack({x, k}); }, refuses("stack: k has rank 1, but x has 2"));
}

class Algebra : public OnEachTarget {
 protected:
  static Module module_of(std::vector<Argument> arguments, const std::vector<Tensor>& outputs) {
    arguments.insert(arguments.end(), outputs.begin(), outputs.end());
    return built(default_schedule(outputs), arguments);
  }

  /// Each tensor's elements in turn, as f64, from one kernel or few.
  static std::vector<double> flat(const std::vector<Argument>& arguments,
                                  const std::vector<Value>& values, std::vector<Tensor> outputs) {
    for (Tensor& output : outputs) output = output.to(f64).reshape({-1});
    return module_of(arguments, {concat(outputs, 0)}).run(values)[0].values();
  }
};
INSTANTIATE_TEST_SUITE_P(, Algebra,
                         ::testing::Values(Target::Kind::cpu, Target::Kind::sim,
                                           Target::Kind::cuda),
                         target_label);

TEST_P(Algebra, RmsNormIsTwoLinesAndOneKernel) {
  const Tensor x = placeholder({Size("n"), 96}, bf16), w = placeholder({96}, bf16);
  const Tensor f = x.to(f32);
  const Tensor y = (f * rsqrt((f * f).mean(-1, true) + 1e-6) * w).to(bf16);
  const Module module = built({x, w, y});
  const Array values = random_values(bf16, {5, 96}), weights = random_values(bf16, {96});
  const Array want = tabulate(f64, {5, 96}, [&](const Sizes& i) {
    double squares = 0;
    for (int k = 0; k < 96; ++k) squares += std::pow(values.get(i[0] * 96 + k), 2);
    return values.get(i[0] * 96 + i[1]) / std::sqrt(squares / 96 + 1e-6) * weights.get(i[1]);
  });
  EXPECT_TRUE(close_to(module.run({values, weights})[0], want, kOneRounding, 0));
  EXPECT_STREQ(module.parameters()[1].name, "input_2");
  if (runs_kernels()) EXPECT_EQ(count_of(module.loops(), "kernel "), 1);
}

TEST_P(Algebra, DivisionsRoundAsInPython) {
  for (const Type type : std::vector<Type>{i32, f32}) {
    const Tensor a = placeholder({4}, type), b = placeholder({4}, type);
    EXPECT_THAT(
        flat({a, b}, {Array::of(type, {4}, {7, -7, 7, -7}), Array::of(type, {4}, {2, 2, -2, -2})},
             {a / b, a.floor_divide(b), a % b, fmod(a, b)}),
        ElementsAre(3.5, -3.5, -3.5, 3.5, 3, -4, -4, 3, 1, 1, -1, -1, 1, -1, 1, -1));
  }
}

TEST_P(Algebra, NumbersKeepTheirValuesBesideNarrowTypes) {
  const Tensor k = placeholder({2}, u8), h = placeholder({2}, bf16);
  const Scalar limit("limit", i32);
  EXPECT_THAT(
      flat({k, h, limit}, {Array::of(u8, {2}, {3, 200}), Array::of(bf16, {2}, {243, 0.1}), 256},
           {k < limit, k.clamp(-1, limit), k + 100, pow(k, k - 1), (h * 0.1).slice(0, 0, 1),
            h == 0.1, 1 / -(h - h)}),
      ElementsAre(1, 1, 3, 200, 103, 44, 9, 0, 24.25, 0, 1, -HUGE_VAL, -HUGE_VAL));
}

TEST_P(Algebra, ReducesAnyAxesInAnyLayout) {
  const Sizes shape{3, 4, 70};
  const Tensor x = placeholder(shape_of(shape), f32, {2, 0, 1});
  const Tensor::Axes axes{0, 2};
  const Arrays got =
      module_of({x}, {x.sum(axes), x.mean(axes, true), x.var(axes), x.max(axes), x.min(axes),
                      x.argmax(axes), x.argmin(axes), x.logsumexp(axes), x.softmax(axes)})
          .run({tabulate(f32, shape,
                         [](const Sizes& i) { return std::sin(position_of(i, {3, 4, 70})); })});
  for (int j = 0; j < 4; ++j) {
    std::vector<double> line;
    double sum = 0, squares = 0, powers = 0;
    for (int at = 0; at < 210; ++at) {
      const double v =
          line.emplace_back(static_cast<float>(std::sin(at / 70 * 280 + j * 70 + at % 70)));
      sum += v;
      squares += v * v;
      powers += std::exp(v);
    }
    const auto most = std::max_element(line.begin(), line.end()),
               least = std::min_element(line.begin(), line.end());
    const std::vector<double> want{sum,
                                   sum / 210,
                                   (squares - sum * sum / 210) / 209,
                                   *most,
                                   *least,
                                   double(most - line.begin()),
                                   double(least - line.begin()),
                                   std::log(powers)};
    for (size_t k = 0; k < want.size(); ++k) EXPECT_NEAR(got[k].get(j), want[k], 1e-5) << k;
    EXPECT_NEAR(got[8].get(280 + j * 70 + 5), std::exp(line[75]) / powers, 1e-8);
  }
}

TEST_P(Algebra, ReductionsMeetEdgesAsInPyTorch) {
  const Tensor x = placeholder({3, 2}, f32), none = x.slice(1, 0, 0);
  const std::vector<double> got =
      flat({x}, {Array::of(f32, {3, 2}, {-HUGE_VAL, -HUGE_VAL, HUGE_VAL, 1, 2, NAN})},
           {x.logsumexp(1), x.argmin(1), none.sum(), none.mean(), none.logsumexp(),
            x.slice(0, 2).slice(1, 0, 1).var(), Tensor::full({10'000}, 1, bf16).sum()});
  EXPECT_TRUE(same_values(
      Array::of(f64, {11}, got),
      Array::of(f64, {11}, {-HUGE_VAL, HUGE_VAL, NAN, 0, 1, 1, 0, NAN, -HUGE_VAL, NAN, 9984})));
}

TEST_P(Algebra, ViewsTakeSizesAndBoundsFromTheCall) {
  const Size n("n");
  const Scalar at("at", i32);
  const Tensor x = placeholder({n, 2}, i32);
  const Module module =
      module_of({x, at}, {x.reshape({2, -1}).flip(1), x.slice(0, at), x.roll(at, 0),
                          Tensor::stack({x.split(1, 1)[1], Tensor::arange(n).unsqueeze(1)}, 1)});
  const Array values = Array::of(i32, {3, 2}, {1, 2, 3, 4, 5, 6});
  const Arrays got = module.run({values, -2});
  EXPECT_THAT(got[0].values(), ElementsAre(3, 2, 1, 6, 5, 4));
  EXPECT_THAT(got[1].values(), ElementsAre(3, 4, 5, 6));
  EXPECT_THAT(got[2].values(), ElementsAre(5, 6, 1, 2, 3, 4));
  EXPECT_THAT(got[3].values(), ElementsAre(2, 0, 4, 1, 6, 2));
  const Arrays far = module.run({values, INT32_MAX});
  EXPECT_EQ(far[1].count(), 0);
  EXPECT_THAT(far[2].values(), ElementsAre(5, 6, 1, 2, 3, 4));
  EXPECT_EQ(module.run({Array(i32, {0, 2}), INT32_MIN})[2].count(), 0);
}

TEST_P(Algebra, SlicesJoinWhereOneTurnsOutEmpty) {
  const auto swapped = [](const Tensor& t) {
    return concat({t.slice(0, t.size(0) / 2), t.slice(0, 0, t.size(0) / 2)}, 0);
  };
  const Tensor x = placeholder({Size("n")}, f32), once = swapped(x);
  const Module module = built({x, once * swapped(once)});
  EXPECT_THAT(module.run({Array::of(f32, {1}, {3})})[0].values(), ElementsAre(9));
  EXPECT_THAT(module.run({Array::of(f32, {3}, {2, 3, 5})})[0].values(), ElementsAre(15, 10, 6));
}

TEST_P(Algebra, SymbolicSizesMustAgreeAtTheCall) {
  const Tensor a = placeholder("a", {Size("n")}, f32), b = placeholder("b", {Size("m")}, f32);
  const Module module = built({a, b, a + b});
  EXPECT_THAT([&] { module.run({Array(f32, {2}), Array(f32, {3})}); },
              refuses("add: b has size 3 on axis -1, which does not broadcast with 2"));
}

}  // namespace
}  // namespace heddle::test
