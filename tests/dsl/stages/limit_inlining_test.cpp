// Pipelines whose work would multiply if all of it were inlined. bench/build_time.cpp times them.
#include <numeric>
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using Numbers = std::vector<double>;

constexpr int kLength = 64;

Numbers numbers() {
  Numbers all;
  for (int i = 0; i < kLength; ++i) all.push_back((i * 37 + 11) % kLength);
  return all;
}

int kernels_of(const Schedule& schedule) {
  return count_of(schedule.loops(), "kernel ");
}

// A step on a tensor, and the same on numbers. All stay in [0, kLength).
struct Chain {
  const char* name;
  std::function<Expr(const Tensor& y, const Expr& i, int step)> define;
  std::function<int(const std::function<int(int)>& y, int i, int step)> compute;
};

std::vector<Chain> chains() {
  constexpr int kLast = kLength - 1;
  return {{"stencil",
           [](const Tensor& y, const Expr& i, int) {
             return (y(max(i - 1, 0)) + y(i) + y(min(i + 1, kLast))) % kLength;
           },
           [](const auto& y, int i, int) {
             return (y(std::max(i - 1, 0)) + y(i) + y(std::min(i + 1, +kLast))) % kLength;
           }},
          {"gather", [](const Tensor& y, const Expr& i, int) { return y.read_or({y(i) + 1}, 5); },
           [](const auto& y, int i, int) { return y(i) < kLast ? y(y(i) + 1) : 5; }},
          {"butterfly",
           [](const Tensor& y, const Expr& i, int step) {
             return (y(i) + 3 * y((i ^ (1 << step % 6)) % kLength)) % kLength;
           },
           [](const auto& y, int i, int step) {
             return (y(i) + 3 * y(i ^ (1 << step % 6))) % kLength;
           }},
          {"two branches",
           [](const Tensor& y, const Expr& i, int step) {
             return if_then_else(i < 3 * step, (y(i) + 1) % kLength, y(i) * 5 % kLength);
           },
           [](const auto& y, int i, int step) {
             return (i < 3 * step ? y(i) + 1 : y(i) * 5) % kLength;
           }}};
}

HEDDLE_TEST_ON_EACH_TARGET(Inlining);

TEST_P(Inlining, StopsWhereWorkWouldMultiplyAndKeepsTheValues) {
  constexpr int kSteps = 8;
  for (const Chain& chain : chains()) {
    const Tensor x = placeholder("x", {kLength}, i32);
    Tensor y = x;
    Numbers want = numbers();
    for (int step = 0; step < kSteps; ++step) {
      y = compute("y", {kLength}, [&](const Expr& i) { return chain.define(y, i, step); });
      const Numbers old = want;
      for (int i = 0; i < kLength; ++i)
        want[i] = chain.compute([&](int at) { return static_cast<int>(old[at]); }, i, step);
    }
    const Schedule schedule = default_schedule(y);
    EXPECT_GT(kernels_of(schedule), 1) << chain.name;
    EXPECT_LE(kernels_of(schedule), kSteps / 2) << chain.name;
    const Target target = GetParam() == Target::Kind::cuda ? tested_gpu() : Target{GetParam()};
    EXPECT_EQ(
        build(schedule, {x, y}, target).run({Array::of(i32, {kLength}, numbers())})[0].values(),
        want)
        << chain.name;
  }
}

TEST(InliningLimits, LeaveAResidualChainInOneKernel) {
  const Tensor x = placeholder("x", {kLength}, f32);
  Tensor y = x;
  for (int step = 0; step < 40; ++step) {
    const Tensor wave = map("wave", y, [](const Expr& v) { return sin(v); });
    y = compute("y", {kLength}, [&](const Expr& i) { return y(i) + wave(i); });
  }
  const Module module = build(default_schedule(y), {x, y}, Target::sim());
  EXPECT_EQ(count_of(module.loops(), "kernel "), 1);
  EXPECT_LE(count_of(first_variant(module), "sin("), 2 * 40);
}

TEST_P(Inlining, KeepsTheValueOfALongHash) {
  const auto check = [](Type type, auto seed) {
    const auto hash = [](auto h) {
      for (int round = 0; round < 40; ++round) h = (h >> 7) + h * 31;
      return h % 1000;
    };
    const Tensor x = placeholder("x", {kLength}, type);
    Numbers want = numbers();
    for (double& each : want) each = static_cast<double>(hash(static_cast<decltype(seed)>(each)));
    EXPECT_EQ(
        built({x, map("y", x, hash)}).run({Array::of(type, {kLength}, numbers())})[0].values(),
        want);
  };
  check(u32, uint32_t{});
  check(u64, uint64_t{});
}

TEST_P(Inlining, BuildsAChainOnASingleNumber) {
  const Tensor x = placeholder("x", {}, i32);
  const auto step = [](auto v) { return (v / 2 + v * 3) % 1000; };
  Tensor y = x;
  int want = 7;
  for (int i = 0; i < 40; ++i) {
    y = map("y", y, step);
    want = step(want);
  }
  EXPECT_EQ(built({x, y}).run({Array::of(i32, {}, {7})})[0].get(0), want);
}

TEST(InliningLimits, KeepAChainOfNormalizationsLinear) {
  const auto sines = [](int steps) {
    const Tensor x = placeholder("x", {kLength, 256}, f32);
    Tensor y = x;
    for (int step = 0; step < steps; ++step) {
      const Tensor most = reduce("most", y, 1, Reducer::max());
      y = compute("y", y.shape(),
                  [&](const Expr& i, const Expr& j) { return sin(y(i, j)) / most(i); });
    }
    return count_of(first_variant(build(default_schedule(y), {x, y}, Target::sim())), "sin(");
  };
  EXPECT_LT(sines(32), 2.5 * sines(16));
}

TEST(InliningLimits, AreWiderForAScheduleWrittenByHand) {
  const auto kernels = [](int steps, bool by_hand) {
    const Tensor x = placeholder("x", {kLength}, i32);
    Tensor y = x;
    for (int step = 0; step < steps; ++step)
      y = compute("y", {kLength}, [&](const Expr& i) { return chains()[0].define(y, i, step); });
    return count_of(
        build(by_hand ? Schedule(y) : default_schedule(y), {x, y}, Target::sim()).loops(),
        "kernel ");
  };
  EXPECT_EQ(kernels(5, false), 2);
  EXPECT_EQ(kernels(5, true), 1);
}

TEST_P(Inlining, DoesNotCheckElementsThatNothingReads) {
  const Tensor x = placeholder("x", {kLength}, i32);
  Tensor y = compute("checked", {kLength}, [&](const Expr& i) {
    return select(check_data(x(i) >= 0, "negative"), x(i), 0);
  });
  for (int step = 0; step < 4; ++step)
    y = compute("y", {y.size(0) - 2},
                [&](const Expr& i) { return max(y(i), y(min(i + 1, 40)), y(min(i + 2, 41))); });
  const Tensor first = compute("first", {1}, [&](const Expr& i) { return y(i); });
  Numbers values(kLength, -1);
  std::iota(values.begin(), values.begin() + 9, 0);
  EXPECT_EQ(built({x, first}).run({Array::of(i32, {kLength}, values)})[0].get(0), 8);
}

TEST_P(Inlining, WritesOutOnlyAFewPoolingsInsideEachOther) {
  const Tensor x = placeholder("x", {kLength, kLength}, i32);
  Tensor y = x;
  for (int step = 0; step < 6; ++step) {
    y = reduce("y", {y.size(0) / 2, y.size(1) / 2}, {2, 2}, Reducer::sum(),
               [&](const Index& i) { return y(2 * i[0] + i[2], 2 * i[1] + i[3]); });
  }
  Numbers values(kLength * kLength);
  std::iota(values.begin(), values.end(), 0);
  EXPECT_EQ(kernels_of(default_schedule(y)), 2);
  EXPECT_EQ(built({x, y}).run({Array::of(i32, {kLength, kLength}, values)})[0].get(0),
            4095 * 4096 / 2);
}

TEST(InliningLimits, ShareALongArgmaxAmongThreadsButWriteOutAShortOne) {
  const auto loops = [](int terms) {
    return default_schedule(reduce("y", placeholder("x", {4096, terms}, f32), 1, Reducer::argmax()))
        .loops();
  };
  EXPECT_THAT(loops(64), ::testing::HasSubstr("y[...] += ..."));
  EXPECT_THAT(loops(8), ::testing::HasSubstr("y[...] = ..."));
}

TEST_P(Inlining, ConcatFindsEachOfManyParts) {
  const Tensor x = placeholder("x", {Size("n")}, i32);
  std::vector<Tensor> parts;
  Numbers want;
  for (int part = 0; part < 13; ++part) {
    const int extra = part % 3 - 1;
    parts.push_back(compute("part", {x.size(0) + extra},
                            [&](const Expr& i) { return x.read_or({i}, 9) + 10 * part; }));
    for (int i = 0; i < 1 + extra; ++i) want.push_back((i == 0 ? 4 : 9) + 10 * part);
  }
  EXPECT_EQ(built({x, concat(parts, 0)}).run({Array::of(i32, {1}, {4})})[0].values(), want);
}

}  // namespace
}  // namespace heddle::test
