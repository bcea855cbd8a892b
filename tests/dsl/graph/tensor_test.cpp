#include <numeric>

#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;

Tensor plus_one(const Tensor& x) {
  return map("y", x, [](const Expr& v) { return v + 1; });
}

Module on_sim(const Tensor& y, const std::vector<Argument>& arguments) {
  return build(default_schedule(y), arguments, Target::sim());
}

TEST(TensorDefinition, RefusesMistakesByName) {
  const Tensor x = placeholder("x", {4, 5}, f32);
  EXPECT_THAT([] { placeholder("2x", {1}, f32); }, refuses("'2x' is not a name"));
  EXPECT_THAT([] { return Size("__user_context"); }, refuses("start with __ are Halide's own"));
  EXPECT_THAT([] { placeholder("x", {-1}, f32); }, refuses("x would have size -1 on axis 0"));
  EXPECT_THAT([] { placeholder("x", {Expr(int64_t{1} << 31)}, f32); }, refuses("size 2147483648"));
  EXPECT_THAT([] { placeholder("x", Shape(9, 1), f32); }, refuses("rank 9"));
  EXPECT_THAT([] { placeholder("x", {1, 2}, f32, {0, 0}); }, refuses("layout 0,0"));
  EXPECT_THAT([] { Scalar("s", bf16); }, refuses("not bf16"));
  EXPECT_THAT([&] { x(0); }, refuses("x has rank 2, but is read with 1"));
  EXPECT_THAT([&] { x(0, 1.5F); }, refuses("coordinate 1 must be an int32"));
  EXPECT_THAT([&] { compute("y", {4}, [&](Expr i, Expr j) { return x(i, j); }); },
              refuses("y has 1 axes", "takes 2"));
  EXPECT_THAT([&] { compute("y", {4}, [&](Expr i) { return x(i, Halide::Var("j")); }); },
              refuses("y uses j"));
  EXPECT_THAT([&] { compute("y", {4}, [&](Expr i) { return x(i, 0) && i; }); }, refuses("y: "));
}

TEST(TensorDefinition, MessagesSpeakAsTheUserWrote) {
  const Tensor x = placeholder("x", {4, 5}, bf16);
  const auto mixed = [&](Expr i, Expr j) { return Halide::select(i > 0, x(i, j + 1), i * 0.5F); };
  EXPECT_THAT([&] { compute("y", {4, 4}, mixed); },
              refuses("y: The second", "x(i0, i1 + 1) has type"));
  Expr stray;
  compute("first", {4}, [&](Expr i) { return stray = i; });
  EXPECT_THAT([&] { compute("y", {4}, [&](Expr) { return stray; }); },
              refuses("y uses a coordinate of first,"));
}

TEST(Signature, MustNameEveryInputOutputAndScalarOnce) {
  const Tensor x = placeholder("x", {4}, f32);
  const Scalar shift("shift", f32);
  const Tensor y = map("y", x, [&](const Expr& v) { return v + shift; });
  EXPECT_THAT([&] { on_sim(y, {shift, y}); }, refuses("x is missing from the arguments"));
  EXPECT_THAT([&] { on_sim(y, {x, y}); }, refuses("y uses shift"));
  EXPECT_THAT([&] { on_sim(y, {x, shift, {"x", y}}); }, refuses("two arguments are named x"));
  EXPECT_THAT([&] { on_sim(y, {x, Scalar("shift", i32), y}); }, refuses("both i32 and f32"));
  const Tensor ramp = compute("ramp", {Size("k")}, [](Expr i) { return i; });
  EXPECT_THAT([&] { on_sim(ramp, {ramp}); }, refuses("uses k", "neither the size of an input"));
}

TEST(TensorDefinition, HandsOutAFuncThatHalideItselfCanRealize) {
  const Tensor table = compute("table", {2, 3}, [](Expr i, Expr j) { return 10 * i + j; });
  const Halide::Buffer<int> sums = reduce("sums", table, 1, Reducer::sum()).func().realize({2});
  EXPECT_EQ(sums(0), 3);
  EXPECT_EQ(sums(1), 33);
}

HEDDLE_TEST_ON_EACH_TARGET(Pipeline);

TEST_P(Pipeline, KeepsRootIntermediatesInTheWorkspace) {
  const Tensor x = placeholder("x", {Size("n")}, f32);
  const Tensor padded = pad(plus_one(x), {1, 1}, PadMode::replicate);
  const Tensor y = compute("y", x.shape(), [&](Expr i) { return padded(i) + padded(i + 2); });
  Schedule s(y);
  s[padded].compute_root();
  const Module module = built(s, {x, y});
  const Array input = Array::of(f32, {3}, {1, 2, 4});
  EXPECT_THAT(module.run({input})[0].values(), ElementsAre(5, 7, 8));
  if (runs_kernels()) EXPECT_EQ(module.workspace_bytes({Array(f32, {62})}), 256);
}

TEST_P(Pipeline, ReadOrJudgesACoordinateOnAllItsBits) {
  const Tensor x = placeholder("x", {3}, bf16);
  const Tensor where = placeholder("where", {5}, i64);
  const Tensor y = compute("y", {5}, [&](Expr i) { return x.read_or({where(i)}, -1); });
  const Array picks = Array::of(i64, {5}, {2, -1, 3, 0x1p32 + 1, 0});
  EXPECT_THAT(built({x, where, y}).run({Array::of(bf16, {3}, {7, 8, 9}), picks})[0].values(),
              ElementsAre(9, -1, -1, -1, 7));
}

TEST_P(Pipeline, GivesSeveralOutputsAndReadsATemporaryTensor) {
  const Tensor x = placeholder("x", {2}, i32);
  const Tensor y = plus_one(x);
  const Tensor z = compute("z", {2}, [&](Expr i) { return plus_one(y)(1 - i) * x.func()(i); });
  const std::vector<Array> results =
      built(default_schedule({y, z}), {z, x, y}).run({Array::of(i32, {2}, {3, 5})});
  EXPECT_THAT(results[0].values(), ElementsAre(21, 25));
  EXPECT_THAT(results[1].values(), ElementsAre(4, 6));
}

TEST_P(Pipeline, UpdatesAnArgumentInPlaceUnlessThatIsARace) {
  const Tensor x = placeholder("x", {Size("n")}, bf16);
  const Array values = Array::of(bf16, {3}, {1, 2, 3});
  built({in_place(x, plus_one(x))}).run({values});
  EXPECT_THAT(values.values(), ElementsAre(2, 3, 4));
  const Tensor flipped =
      compute("flipped", x.shape(), [&](Expr i) { return x(x.size(0) - 1 - i); });
  EXPECT_THAT([&] { built({in_place(x, flipped)}); },
              refuses("races with flipped", "compute_root"));
}

TEST_P(Pipeline, RandomNumbersAreTheSameOnEveryTargetAndSchedule) {
  const Tensor noise =
      compute("noise", {64, 64}, [](const Index&) { return Halide::random_float(); });
  const Tensor turned = permute(noise, {1, 0});
  const std::vector<double> values = built({noise}).run({})[0].values();
  EXPECT_EQ(values, build(Schedule(noise), {noise}, Target::cpu()).run({})[0].values());
  EXPECT_EQ(built({turned}).run({})[0].get(3), values[size_t{3} * 64]);
  EXPECT_GT(std::set<double>(values.begin(), values.end()).size(), 4000);
  EXPECT_NEAR(std::accumulate(values.begin(), values.end(), 0.0) / 4096, 0.5, 0.03);
}

TEST(TensorDefinition, PrintsOnTheCpuOnly) {
  const Tensor y = compute("y", {4}, [](const Expr& i) { return Halide::print(i); });
  EXPECT_THAT([&] { on_sim(y, {y}); },
              refuses("stage y: Halide::print is for the cpu target only"));
}

TEST_P(Pipeline, NamesThatCppReservesAreFine) {
  const Tensor x = placeholder("int", {Size("min")}, i32);
  const Scalar scale("load", i32);
  const Tensor y = map("select", x, [&](const Expr& v) { return min(v * scale, x.size(0)); });
  EXPECT_THAT(built({x, scale, y}).run({Array::of(i32, {3}, {-1, 1, 2}), 2})[0].values(),
              ElementsAre(-2, 2, 3));
}

TEST_P(Pipeline, IntegerDivisionIsEuclideanForEveryKindOfDivisor) {
  const Tensor x = placeholder("x", {64}, i32);
  const Tensor each = placeholder("each", {1}, i32);
  const Scalar on_host("on_host", i32);
  const Tensor y =
      compute("y", {6, 64},
              [&](Expr kind, Expr i) {
                return Halide::mux(kind, {x(i) / on_host, x(i) % on_host, x(i) / each(0),
                                          x(i) % each(0), x(i) / 7, x(i) % -8});
              },
              {}, {{on_host < 1 << 30, "it shapes the call"}});
  const Module module = built({x, each, on_host, y});
  const Array input = random_bits(i32, {64});
  for (const int divisor : {1, 3, 641, 1 << 20, (1 << 30) - 1, -1, -5, 0}) {
    const Array want = tabulate(i32, {6, 64}, [&](const Sizes& at) -> double {
      const auto a = static_cast<int64_t>(input.get(at[1]));
      const int64_t b = at[0] < 4 ? divisor : at[0] == 4 ? 7 : -8;
      if (b == 0) return 0;
      const int64_t rest = (a % b + std::abs(b)) % std::abs(b);
      const int64_t quotient = (a - rest) / b;
      return static_cast<double>(at[0] % 2 == 1 ? rest : quotient);
    });
    EXPECT_TRUE(
        same_bits(module.run({input, Array::of(i32, {1}, {1.0 * divisor}), divisor})[0], want))
        << divisor;
  }
}

}  // namespace
}  // namespace heddle::test
