#include <cmath>
#include <cstring>

#include "runtime/text.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;

// `step` takes what came before, or `start`, and the element's position.
Array running(const Sizes& shape, int axis, double start,
              const std::function<double(double, int64_t)>& step) {
  Array results(f64, shape);
  const int64_t stride = results.strides()[axis];
  for (int64_t i = 0; i < results.count(); ++i) {
    results.set(i, step(i / stride % shape[axis] == 0 ? start : results.get(i - stride), i));
  }
  return results;
}

Array running_sum(const Array& x, int axis) {
  return running(x.shape(), axis, 0, [&](double sum, int64_t i) { return sum + x.get(i); });
}

HEDDLE_TEST_ON_EACH_TARGET(Scan);

// A thread, a warp with idle lanes, sub-warp groups, a block as warps and lanes, and the grid.
std::vector<std::function<void(Stage)>> every_reach() {
  return {[](Stage y) {
            y.bind(y.split(y.axis(0), 4).inner, thread_x).vectorize(y.split(y.axis(1), 2).inner);
          },
          [](Stage y) { y.bind(y.axis(0), block_x).bind(y.split(y.axis(1), 20).inner, lane); },
          [](Stage y) {
            const auto [rest, vector] = y.split(y.axis(1), 3);
            y.bind(y.split(y.axis(0), 4).inner, warp)
                .bind(y.split(rest, 8).inner, lane)
                .vectorize(vector);
          },
          [](Stage y) {
            const auto [rest, thread] = y.split(y.axis(1), 32);
            y.bind(y.axis(0), block_x).bind(y.split(rest, 3).inner, warp).bind(thread, lane);
          },
          [](Stage y) {
            const auto [rest, vector] = y.split(y.axis(1), 2);
            const auto [steps, thread] = y.split(rest, 70);
            y.bind(y.axis(0), block_y)
                .bind(y.split(steps, 2).outer, block_x)
                .bind(thread, thread_x)
                .vectorize(vector);
          }};
}

TEST_P(Scan, AnOperatorThatDoesNotCommuteAcrossAThreadAWarpABlockAndTheGrid) {
  // h = a * h + b modulo 2^32, with a and b drawn from the term.
  using State = Reducer::State;
  const Reducer recurrence{
      [](const Expr& term, const Expr&) { return State{2 * term + 3, term}; },
      [](const std::vector<Type>&) { return State{Expr(1U), Expr(0U)}; },
      [](const State& p, const State& q) { return State{p[0] * q[0], q[0] * p[1] + q[1]}; },
      [](const State& state) { return state[1]; }, false};
  const Tensor x = placeholder("x", {Size("n"), Size("d")}, u32);
  const Tensor y = scan("y", x, 1, recurrence);
  for (const auto& directives : every_reach()) {
    Schedule s(y);
    directives(s[y]);
    const Module module = built(s, {x, y});
    for (const int64_t length : {1, 279, 280, 281, 1000}) {
      const Array input = random_bits(u32, {5, length});
      const Array want = running(input.shape(), 1, 0, [&](double h, int64_t i) {
        const auto term = static_cast<uint32_t>(input.get(i));
        return (2 * term + 3) * static_cast<uint32_t>(h) + term;
      });
      EXPECT_TRUE(close_to(module.run({input})[0], want, 0, 0)) << module.loops();
    }
    if (!runs_kernels()) break;
  }
  EXPECT_THAT([&] { reduce("r", x, 1, recurrence); }, refuses("must commute"));
}

TEST_P(Scan, AnExclusiveOneWithItsProducerConsumerAndTotalFused) {
  const Tensor x = placeholder("x", {Size("n"), Size("d")}, i16);
  const Tensor before = scan("before", map("square", x, [](const Expr& v) { return v * v; }), -1,
                             Reducer::sum(), ScanKind::exclusive);
  const Tensor total = scan_total("total", before);
  const Tensor y = compute("y", x.shape(),
                           [&](const Expr& i, const Expr& j) { return total(i) - before(i, j); });
  const Array input = random_values(i16, {3, 600});
  const Array want = tabulate(i32, input.shape(), [&](const Sizes& i) {
    double rest = 0;
    for (int64_t k = i[1]; k < 600; ++k) rest += std::pow(input.get(i[0] * 600 + k), 2);
    return rest;
  });
  for (const auto& directives : every_reach()) {
    Schedule s(y);
    s[before].compute_inline();
    directives(s[y]);
    const Module module = built(s, {x, y});
    EXPECT_TRUE(same_bits(module.run({input})[0], want)) << module.loops();
    EXPECT_LT(module.workspace_bytes({input}), 200);
    if (!runs_kernels()) break;
  }
}

TEST_P(Scan, AcrossTheLanesOfAWarpItTakesEveryType) {
  for (const Type type :
       std::vector<Type>{boolean, i8, u8, i16, u16, i32, u32, i64, u64, bf16, f16, f32, f64}) {
    const Tensor x = placeholder("x", {3, 64, 2}, type);
    const Tensor y = scan("y", x, 1, Reducer::max());
    Schedule s(y);
    s[y].bind(s[y].axis(0), warp)
        .bind(s[y].split(s[y].axis(1), 32).inner, lane)
        .vectorize(s[y].axis(2));
    const Array input = tabulate(type, {3, 64, 2}, [&](const Sizes& i) {
      const int64_t value = i[1] * (7 + i[0] + i[2]) % (i[1] + 9);
      return type.is_bool() ? value / 20 % 2 : value;
    });
    const Array want = running(
        input.shape(), 1, 0, [&](double most, int64_t i) { return std::max(most, input.get(i)); });
    EXPECT_TRUE(close_to(built(s, {x, y}).run({input})[0], want, 0, 0)) << type;
  }
}

TEST_P(Scan, CumsumAlongEveryAxisRoundsOnceAndRepeats) {
  const Tensor x = placeholder("x", {Size("a"), Size("b"), Size("c")}, bf16);
  for (const int dim : {0, 1, -1}) {
    const Module module = built({x, cumsum(x, dim)});
    const int axis = (dim + 3) % 3;
    for (const int64_t length : {0, 1, 127, 128, 129, 1025, 4096, 4097, 16'385}) {
      if (dim != -1 && length > 2000) continue;
      Sizes shape{2, 1, 3};
      shape[axis] = length;
      const Array input = random_values(bf16, shape);
      const Array output = module.run({length == 129 ? column_major(input) : input})[0];
      EXPECT_TRUE(close_to(output, running_sum(input, axis), kOneRounding, 2e-4)) << "dim " << dim;
      EXPECT_TRUE(same_bits(module.run({length == 129 ? column_major(input) : input})[0], output));
    }
  }
}

TEST_P(Scan, CumsumOfOtherTypesRanksAndLayouts) {
  const Tensor counts = placeholder("counts", {3}, i32);
  const Array sums =
      built({counts, cumsum(counts, 0)}).run({Array::of(i32, {3}, {INT32_MAX, 1, -5})})[0];
  EXPECT_TRUE(same_bits(sums, Array::of(i64, {3}, {INT32_MAX, 0x1p31, 0x1p31 - 5})));
  const Tensor one = placeholder("one", {}, f16);
  EXPECT_THAT(built({one, cumsum(one, -1)}).run({Array::of(f16, {}, {7})})[0].values(),
              ElementsAre(7));
  EXPECT_THAT([&] { cumsum(counts, 1); }, refuses("dim 1 is out of range for rank 1"));
  for (const int dim : {0, 1}) {
    const Tensor x = placeholder("x", {300, 5}, f32, {1, 0});
    const Array input = random_values(f32, {300, 5}, {1, 0});
    EXPECT_TRUE(
        close_to(built({x, cumsum(x, dim)}).run({input})[0], running_sum(input, dim), 1e-6, 1e-4));
  }
}

TEST_P(Scan, APadOfItsRowsReadsNoRowThatIsNotThere) {
  const Tensor x = placeholder("x", {1, 2}, f32);
  const Module module = built({x, pad(cumsum(x, 1), {0, 0, 1, 1})});
  EXPECT_THAT(module.run({Array::of(f32, {1, 2}, {1, 2})})[0].values(),
              ElementsAre(0, 0, 1, 3, 0, 0));
}

TEST_P(Scan, CumsumOfOnesPassesTwoToThe24) {
  if (GetParam() == Target::Kind::sim) GTEST_SKIP() << "too long to simulate";
  constexpr int kCount = 3 << 23;
  const Tensor x = placeholder("x", {kCount}, bf16);
  const Array ones = Array::of(bf16, {1}, {1}).view({kCount}, {0});
  EXPECT_EQ(built({x, cumsum(x, 0)}).run({ones})[0].get(kCount - 1), kCount);
}

TEST_P(Scan, PlaceStoresWhereItIsToldAndCheckDataNamesTheFault) {
  const Tensor where = placeholder("where", {Size("n")}, i64);
  const Tensor y = place(
      "y", {4}, where.shape(),
      [&](const Expr& i) {
        return Placed{check_data(where(i) < 100, "where[{}] is {}", {i, where(i)}), {where(i)}, i};
      },
      -1);
  const Module module = built({where, y});
  EXPECT_THAT(module.run({Array::of(i64, {4}, {3, -0x1p32, 0, 4})})[0].values(),
              ElementsAre(2, -1, -1, 0));
  EXPECT_THAT([&] { module.run({Array::of(i64, {3}, {0, 1, 0x1p32})}); },
              refuses("where[2] is 4294967296"));
}

TEST(Entries, ARefusalNamesThePartThatIsWrong) {
  const Expr always = cast(boolean, true);
  const auto placing = [](const Placed& entry) {
    return [entry] { place("y", {4}, {4}, [&](const Expr&) { return entry; }); };
  };
  EXPECT_NO_THROW(placing({always, {0}, 1})());
  EXPECT_THAT(placing({true, {0}, 1}), refuses("y: an entry's condition", "cast(boolean, true)"));
  EXPECT_THAT(placing({always, {0, 0}, 1}), refuses("y has rank 1", "index has length 2"));
  EXPECT_THAT(placing({always, {0.5f}, 1}), refuses("coordinate 0 of an entry must be an i32"));
  EXPECT_THAT(placing({always, {0}, Expr()}), refuses("y: an entry has no value"));
  EXPECT_THAT([] { group_by("g", 4, 4, [](const Expr& e) { return Keyed{true, e}; }); },
              refuses("g: an entry's condition", "cast(boolean, true)"));
}

TEST_P(Scan, SelectsFromRowsThatEachNeedTheirSum) {
  const Tensor x = placeholder("x", {Size("n"), 2}, f32),
               mask = placeholder("mask", x.shape(), boolean);
  const Tensor total = reduce("total", x, 1, Reducer::sum());
  const Tensor rest =
      compute("rest", x.shape(), [&](const Index& i) { return total(i[0]) - x(i); });
  const Array got =
      built({x, mask, masked_select(rest, mask, 3).values})
          .run({Array::of(f32, {2, 2}, {1, 2, 4, 8}), Array::of(boolean, {2, 2}, {1, 0, 1, 1})})[0];
  EXPECT_EQ(got.values(), (std::vector<double>{2, 8, 4}));
}

TEST(ScanSchedule, ANestThatWouldTakeTheTermsOutOfOrderIsRefused) {
  const Tensor x = placeholder("x", {8, 64}, f32);
  const Tensor sums = scan("sums", x, 1, Reducer::sum());
  const auto building = [&](const Tensor& y, const std::function<void(Schedule&)>& directives) {
    Schedule s(y);
    directives(s);
    return [=] { build(s, {x, y}, Target::sim()); };
  };
  EXPECT_THAT(
      building(
          sums,
          [&](Schedule& s) { s[sums].bind(s[sums].split(s[sums].axis(1), 8).outer, thread_x); }),
      refuses("loop i1_i would take its terms out of order", "then threads, then a vector"));
  EXPECT_THAT(building(sums, [&](Schedule& s) { s[sums].fuse_all(); }),
              refuses("fuses one of its loops"));
  EXPECT_THAT(
      building(sums, [&](Schedule& s) { s[sums].reorder({s[sums].axis(1), s[sums].axis(0)}); }),
      refuses("loop i0 lies inside its serial loop"));
  const Tensor reversed =
      compute("reversed", x.shape(), [&](const Expr& i, const Expr& j) { return sums(i, 63 - j); });
  EXPECT_THAT(building(reversed, [&](Schedule& s) { s[sums].compute_inline(); }),
              refuses("own coordinates", "compute_root"));
}

TEST(ScanOfOddRows, StoresFillTheirSectors) {
  const Array values = random_values(i16, {3, 5003});
  for (const Expr& length : std::vector<Expr>{5003, Size("n")}) {
    const Tensor x = placeholder("x", {3, length}, i16);
    const Tensor y = cast(i16, scan("sums", x, 1, Reducer::sum()));
    const Module module = build(default_schedule(y), {x, y}, Target::sim());
    EXPECT_EQ(module.run({values})[0].values(), running_sum(values, 1).values());
    std::vector<int> lanes(32);
    for (const Touch& touch : module.touches({values}, y.name())) {
      if (touch.element >= 5003 && touch.element < 5003 + 32)
        lanes[touch.element - 5003] = touch.thread;
    }
    for (int lane = 0; lane < 32; ++lane) EXPECT_EQ(lanes[lane], lane);
  }
}

TEST(ScanDefinition, ItsFuncHasTheSameMeaningInHalide) {
  const Tensor ramp =
      compute("ramp", {2, 2}, [](const Expr& i, const Expr& j) { return 2 * i + j + 1; });
  const Halide::Buffer<int> sums =
      scan_all("sums", ramp, Reducer::sum(), ScanKind::exclusive).func().realize({2, 2});
  EXPECT_THAT(std::vector<int>(sums.begin(), sums.end()), ElementsAre(0, 1, 3, 6));
}

}  // namespace
}  // namespace heddle::test
