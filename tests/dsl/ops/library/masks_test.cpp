#include <cmath>
#include <cstring>
#include <random>

#include "runtime/text.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// True places hold any byte but 0.
Array random_mask(Type type, const Sizes& shape, double density) {
  static std::mt19937 random(GTEST_FLAG_GET(random_seed));
  Array mask(type, shape);
  for (int64_t i = 0; i < mask.count(); ++i)
    mask.set(i, std::bernoulli_distribution(density)(random) ? 1 + random() % 255 : 0);
  return mask;
}

Array expanded(const Array& array, const Sizes& shape) {
  Sizes strides(shape.size());
  for (size_t back = 1; back <= array.shape().size(); ++back) {
    if (array.shape().end()[-back] != 1) strides.end()[-back] = array.strides().end()[-back];
  }
  return array.view(shape, strides);
}

void copy_element(const Array& to, int64_t i, const Array& from, int64_t j) {
  std::memcpy(to.address(i), from.address(j), to.type().bytes());
}

// All four operators, by one walk in row-major order.
struct Reference {
  Reference(const Array& given_x, const Array& given_mask, const Sizes& shape, int surplus = 0)
      : scattered(expanded(given_x, shape).copy()),
        zeroed(scattered.copy()),
        source(random_bits(given_x.type(), {scattered.count() + surplus})),
        selected(given_x.type(), source.shape()) {
    const Array mask = expanded(given_mask, shape);
    for (int64_t i = 0; i < mask.count(); ++i) {
      if (mask.get(i) == 0) continue;
      copy_element(selected, count, scattered, i);
      copy_element(scattered, i, source, count++);
      zeroed.set(i, 0);
    }
    source = source.view({count + surplus}, {1});
    selected = selected.view({count + surplus}, {1});
  }

  int64_t count = 0;
  Array scattered, zeroed, source, selected;
};

class Masks : public OnEachTarget {
 protected:
  struct Modules {
    Module scatter, select, backward;
  };

  static Modules modules(const Tensor& x, const Tensor& mask) {
    const Tensor source = placeholder("source", {Size("available")}, x.type());
    const Scalar size("size", i32);
    const auto [values, count] = masked_select(x, mask, size);
    const auto [grad_x, grad_source] = masked_scatter_backward(x, mask, size);
    return {built({x, mask, source, masked_scatter(x, mask, source)}),
            built(default_schedule({values, count}), {x, mask, size, values, count}),
            built(default_schedule({grad_x, grad_source}), {x, mask, size, grad_x, grad_source})};
  }

  static void check(const Modules& m, const Array& x, const Array& mask, const Sizes& shape,
                    int surplus = 0) {
    SCOPED_TRACE(cat("x [", join(x.shape(), ","), "], mask [", join(mask.shape(), ","), "]"));
    const Reference want(x, mask, shape, surplus);
    EXPECT_TRUE(same_bits(m.scatter.run({x, mask, want.source})[0], want.scattered));
    const std::vector<Array> selection = m.select.run({x, mask, want.count + surplus});
    EXPECT_EQ(selection[1].get(0), want.count);
    EXPECT_TRUE(
        same_bits(selection[0].view({want.count}, {1}), want.selected.view({want.count}, {1})));
    const Array grad_x = poisoned(x.type(), shape);
    const Array grad_source = poisoned(x.type(), {want.count + surplus});
    m.backward.call({x, mask, want.count + surplus, grad_x, grad_source});
    EXPECT_TRUE(same_bits(grad_x, want.zeroed));
    EXPECT_TRUE(same_bits(grad_source, want.selected));
  }
};
INSTANTIATE_TEST_SUITE_P(, Masks,
                         ::testing::Values(Target::Kind::cpu, Target::Kind::sim,
                                           Target::Kind::cuda),
                         target_label);

TEST_P(Masks, SizesAroundEveryTileBoundaryAtEveryDensity) {
  const Size n("n");
  const Modules m = modules(placeholder("x", {n}, bf16), placeholder("mask", {n}, boolean));
  const std::vector<double> densities{0.5, 0, 1, 0.02, 0.98};
  size_t turn = 0;
  check(m, Array(bf16, {0}), Array(boolean, {0}), {0}, 2);
  // A vector, a warp, a step of a block, and each tile that the knobs allow.
  for (const int64_t boundary : {8, 256, 2048, 4096, 8192, 16'384}) {
    for (const int64_t size : {boundary - 1, boundary, boundary + 1}) {
      check(m, random_bits(bf16, {size}), random_mask(boolean, {size}, densities[turn % 5]), {size},
            turn % 2 == 0 ? 0 : 5);
      ++turn;
    }
  }
}

TEST_P(Masks, ALargeScatterIsRightInDenseAndSparseStretches) {
  const int64_t count = (1 << 21) + 8200;
  const Array input = random_bits(bf16, {count}), places(boolean, {count});
  const std::vector<double> densities{1, 0.99, 0.94, 0.5, 0};
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  for (int64_t i = 0; i < count; ++i)
    places.set(i, std::bernoulli_distribution(densities[i / 3001 % 5])(random));
  const Reference want(input, places, {count});
  const Tensor x = placeholder("x", {Size("n")}, bf16),
               source = placeholder("source", {Size("m")}, bf16),
               mask = placeholder("mask", x.shape(), boolean);
  const Module module = built({x, mask, source, masked_scatter(x, mask, source)});
  EXPECT_TRUE(same_bits(module.run({input, places, want.source})[0], want.scattered));
  if (!runs_kernels()) return;
  const Array few(bf16, {100});
  EXPECT_THAT(module.describe_call({input, places, want.source}), Not(HasSubstr("ranks_tiles")));
  EXPECT_THAT(module.describe_call({few, Array(boolean, {100}), few}), HasSubstr("ranks_tiles"));
}

TEST_P(Masks, OrderIsRowMajorWhateverTheStrides) {
  const Shape shape{Size("h"), Size("w")};
  const Modules m = modules(placeholder("x", shape, f32), placeholder("mask", shape, u8));
  const Array x = random_bits(f32, {70, 61});
  const Array mask = random_mask(u8, {70, 61}, 0.4);
  check(m, x, mask, {70, 61});
  check(m, column_major(x), mask, {70, 61}, 3);
  check(m, misaligned(x), column_major(mask), {70, 61});
  check(m, x.view({70, 61}, {0, 1}), mask.view({70, 61}, {1, 0}), {70, 61});
}

TEST_P(Masks, XAndTheMaskBroadcastAgainstEachOther) {
  const std::vector<std::array<Sizes, 3>> cases{{{{3, 7, 40}, {3, 7, 1}, {3, 7, 40}}},
                                                {{{5, 1}, {2, 1, 9}, {2, 5, 9}}},
                                                {{{6, 3}, {6, 1}, {6, 3}}},
                                                {{{2, 33}, {}, {2, 33}}},
                                                {{{3}, {1}, {3}}},
                                                {{{}, {}, {}}}};
  for (const auto& [x, mask, shape] : cases) {
    const Modules m =
        modules(placeholder("x", shape_of(x), bf16), placeholder("mask", shape_of(mask), boolean));
    for (const double density : {0.0, 0.5, 1.0})
      check(m, random_bits(bf16, x), random_mask(boolean, mask, density), shape, 1);
  }
}

TEST_P(Masks, AMaskOfRowsIsScannedOnceARowAndMovesWholeVectors) {
  const Tensor x = placeholder("x", {Size("n"), 64}, bf16);
  const Tensor mask = placeholder("mask", {x.size(0), 1}, boolean);
  const Tensor source = placeholder("source", {Size("rows"), 2, 32}, bf16);
  const Module module = built({x, mask, source, masked_scatter(x, mask, source)});
  const Array input = random_bits(bf16, {4100, 64});
  const Array rows = random_mask(boolean, {4100, 1}, 0.4);
  const Reference want(input, rows, input.shape());
  const std::vector<Value> values{input, rows,
                                  want.source.view({want.count / 64, 2, 32}, {64, 32, 1})};
  EXPECT_TRUE(same_bits(module.run(values)[0], want.scattered));
  EXPECT_LE(module.workspace_bytes(values), 0.15 * 4100 * 64);
  if (runs_kernels()) EXPECT_THAT(first_variant(module), HasSubstr("load<8, 8>(source"));
}

TEST_P(Masks, AShortSourceOrBufferIsNamedChangesNothingAndTheNextCallWorks) {
  const Tensor x = placeholder("x", {Size("n")}, bf16);
  const Tensor mask = placeholder("mask", x.shape(), boolean);
  const Tensor source = placeholder("source", {Size("available")}, bf16);
  const Modules m = modules(x, mask);
  const Module overwrite = built({mask, source, in_place(x, masked_scatter(x, mask, source))});
  const Array input = random_bits(bf16, {9001});
  const Array before = input.copy();
  const Array places = random_mask(boolean, {9001}, 0.5);
  const Reference want(input, places, {9001});
  const Array too_short = want.source.view({want.count - 1}, {1});
  const std::string needed = cat("mask has ", want.count, " true places");

  EXPECT_THAT([&] { m.scatter.run({input, places, too_short}); },
              refuses(cat("source has ", want.count - 1), needed));
  EXPECT_THAT([&] { m.scatter.run({input, places, Array(bf16, {0})}); },
              refuses("source has 0 elements"));
  EXPECT_THAT([&] { m.backward.run({input, places, 0}); }, refuses("source_size is 0", needed));
  EXPECT_THAT([&] { overwrite.run({places, too_short, input}); }, refuses(needed));
  EXPECT_TRUE(same_bits(input, before));
  const Array room = poisoned(bf16, {9001});
  EXPECT_THAT([&] { m.select.call({input, places, 1000, room.view({1000}, {1}), Array(i64, {})}); },
              refuses(needed, "capacity is 1000"));
  EXPECT_TRUE(same_bits(room.view({8001}, {1}, 1000), poisoned(bf16, {8001})));

  check(m, input, places, {9001});
  EXPECT_LE(m.select.workspace_bytes({input, places, 0}), 0.15 * 9001);
  overwrite.run({places, want.source, input});
  EXPECT_TRUE(same_bits(input, want.scattered));
  if (!runs_kernels()) return;
  // In place, no size class loads x.
  for (const char* kernel : {"masked_scatter_case1_dense", "masked_scatter_dense"}) {
    EXPECT_THAT(kernel_in(overwrite, kernel), ::testing::ContainsRegex("store<[0-9, ]+>\\(x \\+"));
    EXPECT_THAT(kernel_in(overwrite, kernel), Not(HasSubstr("old(x)")));
  }
}

TEST_P(Masks, FillIsASelectionSoNaNDoesNotLeak) {
  const Tensor x = placeholder("x", {2, Size("w")}, bf16);
  const Tensor mask = placeholder("mask", {Size("m")}, u8);
  const Module module = built({x, mask, masked_fill(x, mask, -HUGE_VAL)});
  const Array input = Array::of(bf16, {2, 2}, {NAN, 1, 2, 3});
  EXPECT_THAT(module.run({input, Array::of(u8, {2}, {128, 0})})[0].values(),
              ElementsAre(-HUGE_VAL, 1, -HUGE_VAL, 3));
  EXPECT_THAT([&] { module.run({input, Array(u8, {3})}); },
              refuses("mask has size 3 on axis -1", "does not broadcast with the 2 of x"));
}

TEST(MaskDefinition, RefusesWrongTypes) {
  const Tensor x = placeholder("x", {4}, bf16);
  EXPECT_THAT([&] { masked_fill(x, x, 0); }, refuses("must have dtype bool or u8, not bf16"));
  EXPECT_THAT(
      [&] {
        masked_scatter(x, placeholder("mask", {4}, boolean), placeholder("source", {4}, f32));
      },
      refuses("source has dtype f32, but x has bf16"));
}

using GpuMasks = OnGpu;

TEST_F(GpuMasks, RanksPastTwoToThe31AreRight) {
  const Sizes shape{66'000, 32'771};
  const Array input(u8, shape);
  const Array places(boolean, shape);
  const Array taken(u8, shape);
  std::memset(places.data(), 3, places.count());
  places.set(0, 0);
  auto* from = static_cast<uint8_t*>(taken.data());
  for (int64_t i = 0; i < taken.count(); i += 61) from[i] = static_cast<uint8_t>(i % 251);
  const Shape sizes{Size("h"), Size("w")};
  const Tensor x = placeholder("x", sizes, u8), mask = placeholder("mask", sizes, boolean),
               source = placeholder("source", sizes, u8);
  const Tensor y = masked_scatter(x, mask, source);
  const Array output = build(default_schedule(y), {x, mask, source, y}, Target::gpu())
                           .run({input, places, taken})[0];
  EXPECT_EQ(std::memcmp(output.address(1), from, output.count() - 1), 0);
}

}  // namespace
}  // namespace heddle::test
