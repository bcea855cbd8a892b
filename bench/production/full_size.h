// The gallery's operators at the sizes of real models, with a symbolic batch, token or edge count.
#pragma once

#include <map>

#include "bench/production/activations.h"
#include "bench/production/caches.h"
#include "bench/production/convolutions.h"
#include "bench/production/graphs.h"
#include "bench/production/jagged.h"
#include "bench/production/norms.h"
#include "bench/production/optimizers.h"
#include "bench/production/quantization.h"
#include "bench/production/recurrences.h"
#include "bench/production/resampling.h"
#include "bench/production/rotary.h"
#include "bench/production/routing.h"
#include "bench/production/signature.h"

namespace heddle::production {

inline std::map<std::string, Signature> full_size_operators() {
  const Size n("n"), time("time");
  const Layout nlc{0, 2, 1}, nhwc{0, 2, 3, 1};
  const auto in = [](const char* name, const Shape& shape, const Layout& layout = {}) {
    return placeholder(name, shape, bf16, layout);
  };
  const auto indices = [](const char* name, const Expr& size) {
    return placeholder(name, {size}, i64);
  };
  const auto wide = [&](const char* name) { return placeholder(name, {n}, f32); };
  const Tensor x = in("x", {n, 4096}), w = in("w", {4096}), b = in("b", {4096});
  const Tensor q = in("q", {n, 32, 128}), k = in("k", {n, 8, 128}), v = in("v", {n, 8, 128});
  const Tensor position = indices("position", n), table = in("table", {Size("context"), 128});
  const Tensor target = indices("target", n), offsets = indices("offsets", Size("bounds"));
  const Shape cache{Size("pages"), 16, 8, 128};

  std::map<std::string, Signature> all;
  const auto add = [&](const std::string& name, auto function,
                       const std::vector<std::string>& outputs, const auto&... inputs) {
    all[name] = signature_of(function, outputs, inputs...);
  };
  add("add_rms_norm", add_rms_norm, {"y", "h"}, x, in("residual", x.shape()), w);
  add("rms_norm_backward", rms_norm_backward, {"dx", "dw"}, in("dy", x.shape()), x, w,
      wide("rstd"));
  add("layer_norm", layer_norm, {"y"}, x, w, b);
  add("layer_norm_768", layer_norm, {"y"}, in("x", {n, 768}), in("w", {768}), in("b", {768}));
  add("layer_norm_training", layer_norm_training, {"y", "mean", "rstd"}, x, w, b);
  add("layer_norm_backward", layer_norm_backward, {"dx", "dw", "db"}, in("dy", x.shape()), x, w,
      wide("mean"), wide("rstd"));
  add("l2_normalize", l2_normalize, {"y"}, q);
  add("softmax_backward", softmax_backward, {"dx"}, in("dy", x.shape()), in("y", x.shape()));
  add("quantize_blocks", quantize_blocks, {"q", "scale"}, x, 128);
  add("adamw", adamw, {"w", "m", "v", "rounded"}, wide("w"), wide("m"), wide("v"), in("grad", {n}));
  add("sum_to_go", sum_to_go, {"y"}, in("x", {n, time, 1024}));
  add("sum_to_go_rows", sum_to_go, {"y"}, in("x", {n, time}));
  const Tensor rows = in("x", {n, Size("width")});
  add("any_softmax", softmax, {"y"}, rows);
  add("any_rms_norm", rms_norm, {"y"}, rows, in("w", {rows.size(1)}));
  add("any_cross_entropy", cross_entropy, {"loss"}, rows, target);
  for (const std::string name : {"any_softmax", "any_rms_norm", "any_cross_entropy"})
    (all[name + "_invariant"] = all[name]).knobs.emplace("batch_invariant", 1);
  add("column_sum", column_sum, {"y"}, x);
  add("rope", rope, {"q_out", "k_out"}, q, k, position, table);
  add("rope_in_place", rope, {"q", "k"}, q, k, position, table);
  add("rope_interleaved", rope_interleaved, {"q_out", "k_out"}, q, k, position, table);
  add("swiglu", swiglu, {"y"}, in("x", {n, 2 * 14336}));
  add("cross_entropy_50257", cross_entropy, {"loss"}, in("x", {n, 50257}), target);
  add("cross_entropy_128256", cross_entropy, {"loss"}, in("x", {n, 128256}), target);
  add("cross_entropy_gradient", cross_entropy_gradient, {"loss", "dx"}, in("x", {n, 128256}),
      target);
  add("kv_cache_write", kv_cache_write, {"k_cache", "v_cache"}, k, v, indices("slot", n),
      in("k_cache", cache), in("v_cache", cache));
  add("quantize_fp8", quantize_fp8, {"q", "scale"}, x);
  add("quantize_int8", quantize_int8, {"q", "scale"}, x);
  add("moe_route_permute", moe_route_permute, {"expert", "weight", "order", "starts", "rows"},
      in("logits", {n, 64}), in("x", {n, 2048}), 8);
  add("jagged_to_padded", jagged_to_padded, {"padded"}, in("values", {n, 128}), offsets, 256);
  add("padded_to_jagged", padded_to_jagged, {"values"}, in("padded", {n, 256, 128}),
      indices("offsets", n + 1), Scalar("total", i32));
  add("segment_max", segment_max, {"y"}, in("x", {n, 128}), offsets);
  add("linear_recurrence", linear_recurrence, {"h"}, in("a", {n, time, 2048}),
      in("b", {n, time, 2048}));
  add("upsample_backward", upsample_backward, {"dx"}, in("grad", {n, 64, 256, 256}));
  add("edge_softmax", edge_softmax, {"y"}, in("score", {n, 8}), indices("head", n),
      Scalar("nodes", i32));
  add("edge_softmax_csr", edge_softmax_csr, {"y"}, in("score", {n, 8}), offsets);
  add("nhwc_pad", nhwc_pad, {"y"}, in("x", {n, 64, 224, 224}));
  for (const auto& [suffix, layout] : std::map<std::string, Layout>{{"", {}}, {"_nlc", nlc}}) {
    add("causal_conv1d" + suffix, causal_conv1d, {"y"}, in("x", {n, 4096, time}, layout),
        in("w", {4096, 4}), in("bias", {4096}));
  }
  for (const auto& [suffix, layout] : std::map<std::string, Layout>{{"", {}}, {"_nhwc", nhwc}}) {
    add("group_norm_silu_pad" + suffix, group_norm_silu_pad, {"y"},
        in("x", {n, 128, 256, 256}, layout), in("w", {128}), in("bias", {128}), 32);
    const Tensor images = in("x", {n, 128, 112, 112}, layout);
    add("channel_moments" + suffix, channel_moments, {"mean", "square"}, images);
    add("max_pool2d" + suffix, max_pool2d, {"y"}, images);
    add("box_blur" + suffix, box_blur, {"y"}, images);
    add("depthwise_conv2d" + suffix, depthwise_conv2d, {"y"}, images, in("w", {128, 3, 3}));
    add("grid_sample_backward" + suffix, grid_sample_backward, {"dx"},
        in("grad", {n, 64, 128, 128}, layout), placeholder("grid", {n, 128, 128, 2}, f32));
  }
  return all;
}

}  // namespace heddle::production
