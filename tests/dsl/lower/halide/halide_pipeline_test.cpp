#include "tests/support/pad_reference.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using Halide::Func;
using Halide::ImageParam;
using Halide::RDom;
using Halide::TailStrategy;
using Halide::Var;

HEDDLE_TEST_ON_EACH_TARGET(HandWritten);

TEST_P(HandWritten, ATiledBlurWithSharedMemoryVectorsAndAParam) {
  ImageParam image(bf16, 2, "image");
  const Halide::Param<float> gain("gain");
  const Var x("x"), y("y"), xo("xo"), yo("yo"), xi("xi"), yi("yi"), v("v");
  Func across("across"), blur("blur");
  const Func edges = Halide::BoundaryConditions::repeat_edge(image);
  across(x, y) = Halide::cast<float>(edges(x - 1, y)) + edges(x + 1, y);
  blur(x, y) = Halide::cast(bf16, (across(x, y - 1) + across(x, y + 1)) * gain);
  blur.tile(x, y, xo, yo, xi, yi, 32, 8, TailStrategy::GuardWithIf)
      .split(xi, xi, v, 4)
      .gpu_blocks(xo, yo)
      .gpu_threads(xi, yi)
      .vectorize(v);
  across.compute_at(blur, xo).gpu_threads(x, y);

  const Tensor input = placeholder("input", {Size("h"), Size("w")}, bf16);
  const Module module = built(
      {input, Scalar("gain", f32), from_halide("out", blur, input.shape(), {{image, input}})});
  for (const Sizes& shape : {Sizes{19, 70}, Sizes{16, 64}, Sizes{1, 1}}) {
    const Array values = random_values(bf16, shape);
    const Array padded = reference_pad(values, {1, 1, 1, 1}, PadMode::replicate);
    const Array want = tabulate(f64, shape, [&](const Sizes& i) {
      double sum = 0;
      for (const int corner : {0, 1, 2, 3})
        sum +=
            padded.get(position_of({i[0] + corner / 2 * 2, i[1] + corner % 2 * 2}, padded.shape()));
      return sum / 4;
    });
    EXPECT_TRUE(close_to(module.run({values, 0.25})[0], want, kOneRounding, 1e-6));
  }
}

TEST_P(HandWritten, LanesShuffleAndRootStagesUseTheWorkspace) {
  const Tensor x = placeholder("x", {Size("n"), 32}, bf16);
  const Var i("i"), row("row");
  Func doubled("doubled"), held("held"), share("share");
  doubled(i, row) = x.func()(i, row) * 2;
  held(i, row) = doubled(i, row);
  share(i, row) =
      Halide::select(held((i + 1) % 32, row) < held(3, row), held(31 - i, row), held(i, row));
  doubled.compute_root().bound(i, 0, 32).gpu_blocks(row).gpu_threads(i);
  share.bound(i, 0, 32).gpu_blocks(row).gpu_lanes(i);
  held.compute_at(share, row).gpu_lanes(i);

  const Tensor y = silu(from_halide("shared", share, x.shape()));
  const Module through_shared_memory = built({x, y});
  held.store_in(Halide::MemoryType::Register);
  const Module module = built({x, y});
  if (runs_kernels()) EXPECT_GT(count_of(first_variant(module), "shuffle<"), 0);
  const Array input = random_values(bf16, {5, 32});
  const Array want = tabulate(f64, {5, 32}, [&](const Sizes& at) {
    const auto held_at = [&](int64_t lane) { return 2 * input.get(at[0] * 32 + lane); };
    const double picked =
        held_at((at[1] + 1) % 32) < held_at(3) ? held_at(31 - at[1]) : held_at(at[1]);
    return picked / (1 + std::exp(-picked));
  });
  EXPECT_TRUE(close_to(module.run({input})[0], want, kOneRounding, 0));
  EXPECT_TRUE(close_to(through_shared_memory.run({input})[0], want, kOneRounding, 0));
  EXPECT_TRUE(close_to(module.run({with_gaps(input)})[0], want, kOneRounding, 0));
}

TEST_P(HandWritten, UpdatesSpecializationsAndAComputedInput) {
  ImageParam image(i32, 2, "terms");
  const Halide::Param<bool> negate("negate");
  const Var i("i"), io("io"), ii("ii");
  const RDom k(0, image.dim(0).extent());
  Func total("total"), result("result");
  total(i) = 0;
  total(i) += image(k, i);
  result(i) = Halide::select(negate, -total(i), total(i));
  total.compute_root().gpu_tile(i, io, ii, 16, TailStrategy::GuardWithIf);
  total.update().gpu_tile(i, io, ii, 16, TailStrategy::GuardWithIf);
  result.specialize(negate).gpu_tile(i, io, ii, 4, TailStrategy::GuardWithIf);
  result.gpu_tile(i, io, ii, 8, TailStrategy::GuardWithIf);

  const Tensor x = placeholder("x", {Size("n"), 2}, i32);
  const Tensor y =
      from_halide("y", result, {x.size(0)}, {{image, pad(x, {0, 1}, PadMode::constant, 10)}});
  const Module module = built({x, Scalar("negate", boolean), y});
  const Array input = Array::of(i32, {2, 2}, {1, 2, 3, 4});
  EXPECT_THAT(module.run({input, false})[0].values(), ::testing::ElementsAre(13, 17));
  EXPECT_THAT(module.run({input, true})[0].values(), ::testing::ElementsAre(-13, -17));
}

TEST_P(HandWritten, HalidesOwnChecksRefuseSizesThatItsTailCannotTake) {
  const Tensor x = placeholder("x", {Size("n")}, f32);
  const Var i("i"), io("io"), ii("ii");
  Func copy("copy");
  copy(i) = x.func()(i);
  copy.gpu_tile(i, io, ii, 32, TailStrategy::ShiftInwards);
  const Module module = built({x, from_halide("y", copy, x.shape())});
  const Array input = random_bits(f32, {45});
  EXPECT_TRUE(same_bits(module.run({input})[0], input));
  EXPECT_THAT([&] { module.run({Array(f32, {31})}); }, refuses("access out of bounds"));
}

class HandWrittenRefusal : public ::testing::Test {
 protected:
  auto building(const Func& output) const {
    return [output, x = x] {
      const Tensor y = from_halide("y", output, x.shape());
      build(Schedule(y), {x, y}, Target::sim());
    };
  }

  Tensor x = placeholder("x", {64, 32}, i32);
  Var i{"i"}, row{"row"}, block{"block"}, thread{"thread"};
  Func inner{"inner"}, outer{"outer"};
};

TEST_F(HandWrittenRefusal, AStageOnTheHost) {
  outer(i, row) = x.func()(i, row);
  EXPECT_THAT(building(outer), refuses("outer would be computed on the host", "gpu_blocks"));
}

TEST_F(HandWrittenRefusal, AHostBranchOnDeviceData) {
  inner(i, row) = x.func()(i, row) * 2;
  outer(i, row) = Halide::select(x.func()(0, 0) > 0, inner(i, row), 0);
  for (Func stage : {inner, outer}) stage.compute_root().gpu_blocks(row).gpu_threads(i);
  EXPECT_THAT(building(outer), refuses("on the host depends on data", "RDom::where"));
}

TEST_F(HandWrittenRefusal, AStageBetweenTwoThreadLoops) {
  inner(i, row) = x.func()(i, row) * 2;
  outer(i, row) = inner(31 - i, row);
  outer.split(row, block, thread, 4).gpu_blocks(block).gpu_threads(i, thread);
  inner.compute_at(outer, thread).gpu_threads(i);
  EXPECT_THAT(building(outer), refuses("inner has gpu_threads", "without a barrier"));
}

TEST_F(HandWrittenRefusal, AnImageWithNoFeed) {
  const ImageParam image(i32, 2, "stranger");
  outer(i, row) = image(i, row);
  EXPECT_THAT(building(outer), refuses("stranger", "no feed"));
}

}  // namespace
}  // namespace heddle::test
