// The gradients of the library's operators and of the gallery's, with the default schedule.
#include "bench/gradients/passes.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

int kernels_of(const std::vector<Tensor>& outputs) {
  return count_of(default_schedule(outputs).explain(), "kernel ");
}

Tensor gradient_for(const Tensor& y) {
  return placeholder(y.shape(), y.type(), y.layout());
}

std::vector<Tensor> derived(const Tensor& y, const std::vector<Tensor>& inputs) {
  return split_gradients({y}, {gradient_for(y)}, inputs).gradients;
}

TEST(GradientsOfOperators, TakeNoMoreKernelsThanThoseWrittenByHand) {
  const Size n("n"), m("m");
  const Tensor x = placeholder("x", {n, 4096}, bf16), w = placeholder("w", {4096}, bf16);
  const Tensor index = placeholder("index", {n}, i64), each_row = placeholder("each_row", {n}, f32);
  for (const PadMode mode :
       {PadMode::constant, PadMode::replicate, PadMode::reflect, PadMode::circular}) {
    const Tensor y = pad(x, {8, 8, 1, 1}, mode);
    EXPECT_LE(kernels_of(derived(y, {x})),
              kernels_of({pad_backward(gradient_for(y), {8, 8, 1, 1}, mode)}));
  }

  const Tensor mask = placeholder("mask", x.shape(), boolean),
               source = placeholder("source", {m}, bf16);
  const MaskedScatterGradients by_hand = masked_scatter_backward(x, mask, m);
  EXPECT_LE(kernels_of(derived(masked_scatter(x, mask, source), {x, source})),
            kernels_of({by_hand.grad_x, by_hand.grad_source}));

  const Tensor table = placeholder("table", {m, 128}, bf16);
  const Bags bags{index, placeholder("offsets", {Size("bags")}, i64)};
  for (const BagMode mode : {BagMode::sum, BagMode::mean, BagMode::max}) {
    const Tensor y = embedding_bag(table, bags, mode);
    EXPECT_LE(kernels_of(derived(y, {table})),
              kernels_of({embedding_bag_backward(table, bags, gradient_for(y), mode)}));
  }

  const auto share = [&](const Expr& r, const Expr& j) {
    return Placed{index(r) != -1, {index(r), j}, x(r, j) * each_row(r)};
  };
  const Tensor combined = accumulate(Tensor::full({m, 4096}, 0, bf16), {x.shape(), share});
  EXPECT_LE(kernels_of(derived(combined, {x, each_row})), 2);
  EXPECT_LE(kernels_of(derived(production::rms_norm(x, w), {x, w})),
            kernels_of(production::rms_norm_backward(gradient_for(x), x, w, each_row)));
  EXPECT_EQ(kernels_of(derived(production::cross_entropy(x, index), {x})), 1);
}

// All are derived and scheduled. Building them takes minutes, so it waits for HEDDLE_BUILD_GALLERY.
TEST(GradientsOfOperators, OfTheGalleryAreScheduled) {
  const bool builds =
      std::getenv("HEDDLE_BUILD_GALLERY") != nullptr;  // NOLINT(concurrency-mt-unsafe)
  for (const auto& [name, signature] : production::full_size_operators()) {
    const auto [forward, backward] = production::passes_of(signature);
    const Schedule schedule = backward.schedule();
    EXPECT_THAT(schedule.explain(), HasSubstr("grad_")) << name;
    if (!builds) continue;
    EXPECT_NO_THROW(build(forward.schedule(), forward.arguments, Target::sim())) << name;
    EXPECT_NO_THROW(build(schedule, backward.arguments, Target::sim())) << name;
  }
}

registry::Entry gradient_named(const std::string& name) {
  return registry::gradient_of(registry::find(registry::library(), name));
}

TEST(GradientsOfOperators, OfTheLibraryBuild) {
  const auto floats = [](const char* name, const Shape& shape) {
    return placeholder(name, shape, bf16);
  };
  const Tensor x = floats("x", {24, 8}), source = floats("source", {24, 8}),
               grad = floats("grad", {24, 8});
  const Tensor table = floats("table", {24, 8}), same = floats("grad_out", {24, 8});
  const Tensor list = placeholder("index", {24}, i64), index = placeholder("index", {24, 8}, i64);
  const Tensor mask = placeholder("mask", {24, 8}, boolean);
  const std::vector<std::tuple<std::string, std::vector<Tensor>, std::vector<std::string>>> all{
      {"pad", {x, same}, {"pads=2,-2", "mode=circular"}},
      {"pad_backward", {grad, same}, {"pads=2,-2", "mode=replicate"}},
      {"cumsum", {x, same}, {"dim=1"}},
      {"masked_fill", {x, mask, same}, {}},
      {"masked_scatter", {x, mask, source, same}, {}},
      {"masked_select", {x, mask, floats("grad_out", {192})}, {}},
      {"masked_scatter_backward", {grad, mask, same, floats("grad_out_2", {9})}, {"source_size=9"}},
      {"index_select", {x, list, same}, {"dim=0"}},
      {"gather", {x, index, same}, {"dim=1"}},
      {"index_add", {x, list, source, same}, {"dim=0", "alpha=a", "sum=bf16_atomic"}},
      {"scatter", {x, index, source, same}, {"dim=0"}},
      {"scatter_add", {x, index, source, same}, {"dim=0"}},
      {"scatter_reduce", {x, index, source, same}, {"dim=0", "reduce=mean"}},
      {"embedding_bag", {table, index, floats("weights", {24, 8}), same}, {"mode=sum"}},
      {"embedding_bag_backward", {table, index, grad, same}, {}}};
  for (const auto& [name, tensors, options] : all) {
    const Module module =
        build(tunable(gradient_named(name), registry::Options(options)), tensors, Target::sim());
    EXPECT_THAT(module.describe(), HasSubstr("grad_" + tensors[0].name())) << name;
  }
}

TEST(GradientsOfOperators, AreOperatorsOfTheRegistry) {
  const registry::Entry entry = gradient_named("pad");
  const registry::Options options({"pads=left,1", "mode=replicate"});
  const Tensor x = placeholder("x", {2}, f32), grad = placeholder("grad_out", {Size("n")}, f32);
  const Module module = build(tunable(entry, options), {x, grad}, Target::cpu());
  EXPECT_EQ(entry.name, "pad_gradient");
  EXPECT_THAT(module.run({Array(f32, {2}), Array::of(f32, {5}, {1, 2, 4, 8, 16}), 2})[0].values(),
              ElementsAre(7, 24));
  const std::vector integers{placeholder("x", {2}, i32), grad};
  EXPECT_THAT([&] { entry.apply(integers, options); }, refuses("pad has no gradient"));
  const std::vector too_many{x, grad, placeholder("grad_out_2", {5}, f32)};
  EXPECT_THAT([&] { entry.apply(too_many, options); },
              refuses("the gradient of pad takes one tensor for each float output: grad_out"));
}

}  // namespace
}  // namespace heddle::test
