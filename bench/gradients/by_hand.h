// Operators whose backward pass is also written by hand, to compare the derived one with.
#pragma once

#include <map>

#include "bench/production/activations.h"
#include "bench/production/norms.h"
#include "bench/production/signature.h"
#include "bench/user_operators.h"

namespace heddle::production {

inline std::vector<Tensor> moe_combine_backward(const Tensor& source, const Tensor& weight,
                                                const Tensor& token, const Tensor& grad) {
  const auto times_grad = [&](const Expr& factor, const Expr& r, const Expr& j) {
    const Expr arrived = cast(f32, grad.read_or({token(r), j}, 0));
    return select(token(r) != -1, cast(f32, factor) * arrived, 0.0F);
  };
  const Tensor grad_source =
      compute(source.shape(), [&](Expr r, Expr j) { return times_grad(weight(r), r, j); });
  const Tensor grad_weight = reduce({source.size(0)}, {source.size(1)}, Reducer::sum(),
                                    [&](Expr r, Expr j) { return times_grad(source(r, j), r, j); });
  return {grad_source.to(source.type()), grad_weight.to(weight.type())};
}

/// `log_total` is each row's logsumexp, from the forward pass.
inline Tensor cross_entropy_backward(const Tensor& x, const Tensor& target, const Tensor& log_total,
                                     const Tensor& grad) {
  const Tensor column = target.unsqueeze(1);
  const Tensor dx = exp(x - log_total.unsqueeze(1)) - Tensor::arange(x.size(1)).eq(column).to(f32);
  return where(column == kIgnoredTarget, 0, dx * grad.unsqueeze(1)).to(x.type());
}

/// The arguments of `by_hand` have the names of those of the derived pass.
struct WithBackward {
  Signature forward, by_hand;
};

inline std::map<std::string, WithBackward> operators_with_a_backward() {
  const Size n("n"), m("m");
  const auto in = [](const char* name, const Shape& shape) {
    return placeholder(name, shape, bf16);
  };
  const auto indices = [](const char* name, const Expr& size) {
    return placeholder(name, {size}, i64);
  };
  std::map<std::string, WithBackward> all;

  const auto add_pad = [&](const std::string& name, PadMode mode, int by) {
    const std::vector<Expr> pads(4, by);
    const Tensor x = in("x", {n, 64, 256, 256}), y = pad(x, pads, mode);
    const Tensor grad = in("grad_y", y.shape());
    all[name] = {{{x, {"y", y}}, {}}, {{grad, {"grad_x", pad_backward(grad, pads, mode)}}, {}}};
  };
  add_pad("pad_constant", PadMode::constant, 1);
  add_pad("pad_replicate", PadMode::replicate, 1);
  add_pad("pad_reflect", PadMode::reflect, 3);
  add_pad("pad_circular", PadMode::circular, 2);

  const auto add_masked_scatter = [&](const std::string& name, const Shape& shape,
                                      const Shape& mask_shape) {
    const Tensor x = in("x", shape), source = in("source", {m}), grad = in("grad_y", shape);
    const Tensor mask = placeholder("mask", mask_shape, boolean);
    const MaskedScatterGradients both = masked_scatter_backward(grad, mask, m);
    all[name] = {{{x, mask, source, {"y", masked_scatter(x, mask, source)}}, {}},
                 {{mask, source, grad, both.grad_x, both.grad_source}, {}}};
  };
  add_masked_scatter("masked_scatter_flat", {n}, {n});
  add_masked_scatter("masked_scatter_tokens", {n, 4096}, {n, 1});

  const Tensor index = indices("index", Size("entries")), offsets = indices("offsets", n);
  const Tensor table = in("table", {m, 128}), of_bags = in("grad_y", {n, 128});
  const Tensor grad_table = embedding_bag_backward(table, {index, offsets}, of_bags, BagMode::sum);
  all["embedding_bag"] = {
      {{index, table, offsets, {"y", embedding_bag(table, {index, offsets}, BagMode::sum)}}, {}},
      {{index, table, offsets, of_bags, {"grad_table", grad_table}}, {}}};

  const Tensor source = in("source", {n, 2048}), weight = in("weight", {n});
  const Tensor token = indices("token", n);
  all["moe_combine"] = {
      signature_of(user::moe_combine, {"y"}, source, weight, token, Scalar("tokens", i32)),
      signature_of(moe_combine_backward, {"grad_source", "grad_weight"}, source, weight, token,
                   in("grad_y", {m, 2048}))};

  const auto each_row = [&](const char* name) { return placeholder(name, {n}, f32); };
  const Tensor x = in("x", {n, 4096}), w = in("w", {4096});
  all["rms_norm"] = {signature_of(rms_norm, {"y"}, x, w),
                     signature_of(rms_norm_backward, {"grad_x", "grad_w"}, in("grad_y", x.shape()),
                                  x, w, each_row("rstd"))};

  const Tensor logits = in("x", {n, 128256}), target = indices("target", n);
  all["cross_entropy"] = {signature_of(cross_entropy, {"loss"}, logits, target),
                          signature_of(cross_entropy_backward, {"grad_x"}, logits, target,
                                       each_row("log_total"), each_row("grad_loss"))};
  return all;
}

}  // namespace heddle::production
