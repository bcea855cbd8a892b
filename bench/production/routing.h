// Routing in a mixture of experts.
#pragma once

#include <heddle/heddle.h>

namespace heddle::production {

/// Sends each token of `x` to its `top` experts. It gives those experts, their weights, the (token,
/// choice) pairs in order of expert, where each expert's pairs start, and each pair's row of `x`.
inline std::vector<Tensor> moe_route_permute(const Tensor& logits, const Tensor& x, int top) {
  const auto [best, expert] = logits.topk(top);
  const Grouping pairs = group_by(expert, logits.size(1));
  const Tensor rows = index_select(x, 0, pairs.order.floor_divide(top));
  return {expert, best.to(f32).softmax(1), pairs.order, pairs.offsets(), rows};
}

}  // namespace heddle::production
