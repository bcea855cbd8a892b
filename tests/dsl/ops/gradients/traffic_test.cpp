// What derived backward passes read and write, as `sim` counts it.
#include <set>

#include "bench/gradients/passes.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using production::passes_of;
using production::Signature;
using production::signature_of;
using ::testing::HasSubstr;

Module simulated(const Signature& signature) {
  return build(signature.schedule(), signature.arguments, Target::sim());
}

// For a signature of constant shapes, whose masks are set at every third place.
std::vector<Value> inputs_of(const Signature& signature) {
  std::vector<Value> inputs;
  for (const Argument& each : signature.arguments) {
    if (!each.input) continue;
    Sizes sizes;
    for (const Expr& size : each.input->shape()) sizes.push_back(known_value(size).value());
    inputs.emplace_back(each.input->type() == boolean
                            ? tabulate(boolean, sizes, [](const Sizes& i) { return i[0] % 3 == 0; })
                            : random_values(each.input->type(), sizes, each.input->layout()));
  }
  return inputs;
}

int64_t sectors_of(const Signature& signature) {
  int64_t sectors = 0;
  for (const Grade& grade : simulated(signature).grade(inputs_of(signature)))
    sectors += grade.sectors_touched;
  return sectors;
}

// How often the call loads each element of that argument.
double loads_of(const Signature& signature, const std::string& name) {
  const std::vector<Value> inputs = inputs_of(signature);
  size_t at = 0;
  while (signature.arguments.at(at).name != name) ++at;
  return static_cast<double>(simulated(signature).touches(inputs, name).size()) /
         static_cast<double>(inputs[at].array->count());
}

TEST(TrafficOfGradients, ThroughTheRanksOfAMaskIsThatOfThePassWrittenByHand) {
  for (const auto& [shape, mask_shape] :
       {std::pair<Shape, Shape>{{24'000}, {24'000}}, {{24, 1000}, {24, 1}}}) {
    const Tensor x = placeholder("x", shape, bf16), source = placeholder("source", {8000}, bf16);
    const Tensor mask = placeholder("mask", mask_shape, boolean);
    const MaskedScatterGradients by_hand = masked_scatter_backward(x, mask, 8000);
    EXPECT_LE(sectors_of(passes_of(signature_of(masked_scatter, {"y"}, x, mask, source)).backward),
              sectors_of({{x, mask, by_hand.grad_x, by_hand.grad_source}, {}}));
  }
}

TEST(TrafficOfGradients, SeveralRowGradientsShareAPassWithTheColumnSums) {
  const Tensor x = placeholder("x", {70, 256}, bf16), w = placeholder("w", {256}, bf16);
  const Tensor residual = placeholder("residual", x.shape(), bf16);
  const Signature backward =
      passes_of(signature_of(production::add_rms_norm, {"y", "h"}, x, residual, w)).backward;
  EXPECT_EQ(loads_of(backward, "grad_y"), 1);
}

TEST(TrafficOfGradients, TheTapsOfAFilterShareOnePass) {
  for (const Layout& layout : {Layout{}, Layout{0, 2, 3, 1}}) {
    const Tensor x = placeholder("x", {1, 8, 4, 8}, bf16, layout);
    const Tensor w = placeholder("w", {8, 3, 3}, bf16);
    const Signature forward = signature_of(production::depthwise_conv2d, {"y"}, x, w);
    EXPECT_EQ(loads_of(passes_of(forward, "x").backward, "grad_y"), 1);
  }
}

TEST(TrafficOfGradients, NoWiderCopyOfAGradientIsStored) {
  const Tensor x = placeholder("x", {1, 8, 64, 64}, bf16), w = placeholder("w", {8}, bf16);
  const Tensor bias = placeholder("bias", {8}, bf16);
  const Signature backward =
      passes_of(signature_of(production::group_norm_silu_pad, {"y"}, x, w, bias, 2)).backward;
  // The sums of the borders take a few rows.
  EXPECT_LT(simulated(backward).workspace_bytes(inputs_of(backward)), 8 * 64 * 64 * 2)
      << backward.schedule().explain();
}

TEST(TrafficOfGradients, TheWeightsOfANormShareAPassWithEachSamplesStatistics) {
  for (const Layout& layout : {Layout{}, Layout{0, 2, 3, 1}}) {
    const Tensor x = placeholder("x", {2, 8, 32, 32}, bf16, layout);
    const Tensor w = placeholder("w", {8}, bf16), bias = placeholder("bias", {8}, bf16);
    const Signature forward = signature_of(production::group_norm_silu_pad, {"y"}, x, w, bias, 2);
    const Signature backward = passes_of(forward).backward;
    std::set<std::string> readers;
    for (const Touch& touch : simulated(backward).touches(inputs_of(backward), "x"))
      readers.insert(touch.kernel);
    EXPECT_EQ(readers.size(), 2);
  }
}

TEST(TrafficOfGradients, AnOutputIsReadInPlaceOfTheInputsThatItSums) {
  const Tensor x = placeholder("x", {70, 256}, bf16), w = placeholder("w", {256}, bf16);
  const Tensor residual = placeholder("residual", x.shape(), bf16);
  const Signature backward =
      passes_of(signature_of(production::add_rms_norm, {"y", "h"}, x, residual, w)).backward;
  EXPECT_EQ(loads_of(backward, "x") + loads_of(backward, "residual"), 0);
  EXPECT_EQ(loads_of(backward, "h"), 1);
}

TEST(TrafficOfGradients, SoftmaxOverEdgesTakesOneSumOfEachNode) {
  const std::string kernels =
      production::signature_named("edge_softmax_csr.backward").schedule().explain();
  EXPECT_THAT(kernels, HasSubstr("kernel grad_segments_sum:"));
  EXPECT_EQ(count_of(kernels, "grad_segments_sum_2") + count_of(kernels, "_ties"), 0) << kernels;
}

}  // namespace
}  // namespace heddle::test
