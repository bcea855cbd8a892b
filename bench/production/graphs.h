// Attention on a graph: a softmax of [edge, head] scores over the edges that enter each node.
#pragma once

#include <heddle/heddle.h>

namespace heddle::production {

/// Edge e enters node(e). `edge_at` lists the edges in order of node, and `nodes` marks off each
/// node's part of that list.
inline Tensor softmax_by_node(const Tensor& score, const Tensor& node, const Segments& nodes,
                              const Tensor& edge_at) {
  const auto over_node = [&](const Tensor& x, const Reducer& reducer) {
    const Tensor listed = index_select(x, 0, edge_at);
    return index_select(reduce_segments(nodes, {x.size(1)}, reducer, listed), 0, node);
  };
  // Any shift gives the same result, so the backward pass can skip this one.
  const Tensor power = exp(score.to(f32) - stop_gradient(over_node(score, Reducer::max())));
  return (power / over_node(power, Reducer::sum())).to(score.type());
}

/// For edges in any order, where edge e enters the node head(e).
inline Tensor edge_softmax(const Tensor& score, const Tensor& head, const Expr& node_count) {
  const Grouping sorted = group_by(head, node_count);
  const Segments nodes = segments_of(sorted.offsets(), score.size(0), /*includes_last=*/true);
  return softmax_by_node(score, head, nodes, sorted.order);
}

/// For edges that are sorted by node, with each node's offset.
inline Tensor edge_softmax_csr(const Tensor& score, const Tensor& offsets) {
  const Segments nodes = segments_of(offsets, score.size(0), /*includes_last=*/true);
  const Tensor owner = compute({score.size(0)}, [&](Expr e) { return nodes.owner(e); });
  return softmax_by_node(score, owner, nodes, Tensor::arange(score.size(0), i32));
}

}  // namespace heddle::production
