// Operators as a user would write them, with nothing but the public API.
#pragma once

#include <heddle/heddle.h>

namespace heddle::user {

struct RmsNorm {
  Tensor squares, y;
};

inline RmsNorm rms_norm(const Tensor& x, const Tensor& weight) {
  const Expr width = x.size(1);
  const auto wide = [&](const Expr& i, const Expr& j) { return Halide::cast(f32, x(i, j)); };
  const Tensor squares =
      reduce("squares", {x.size(0)}, {width}, Reducer::sum(),
             [&](const Expr& i, const Expr& k) { return wide(i, k) * wide(i, k); });
  const Tensor y = compute("y", x.shape(), [&](const Expr& i, const Expr& j) {
    const Expr scale = Halide::fast_inverse_sqrt(squares(i) / Halide::cast(f32, width) + 1e-6F);
    return Halide::cast(x.type(), wide(i, j) * scale * Halide::cast(f32, weight(j)));
  });
  return {squares, y};
}

/// Some threads to a row. They sum its squares first, in the same kernel or in an earlier one.
inline Schedule rms_norm_schedule(const RmsNorm& norm, const Tensor& x, const Knobs& knobs) {
  Schedule s(norm.y, knobs);
  const int threads = s.knob("threads", {128, 32, 64, 256, 512});
  const int rows = s.knob("rows", {1, 2, 4, 8});
  const int lanes = s.knob("lanes", {8, 1, 2, 4});
  const std::string strategy = s.choice("strategy", {"fused", "unrolled", "two_kernels"});
  const int ahead = s.knob("rows_ahead", {0, 512});
  s.constrain(threads * rows <= 1024, "a block has at most 1024 threads");

  const auto spread_rows = [&](Stage stage) {
    const auto [block, row] = stage.split(stage.axis(0), rows);
    stage.bind(block, block_x).bind(row, thread_y);
    if (ahead > 0) stage.prefetch(x, block, ahead / rows);
    return row;
  };
  Stage y = s[norm.y];
  Stage squares = s[norm.squares];
  const Loop row = spread_rows(y);
  const auto [rest, vector] = y.split(y.axis(1), lanes);
  const auto [rounds, thread] = y.split(rest, threads);
  y.bind(thread, thread_x).vectorize(vector);
  if (strategy == "two_kernels") {
    spread_rows(squares);
  } else {
    squares.compute_at(row);
  }
  const Loop terms = squares.reduce_across(squares.reduce_axis(), thread_x, threads, lanes);
  if (strategy == "unrolled") {
    s.constrain(known_value(y.extent(rounds)).value_or(INT32_MAX) <= 16,
                "a row must fit in registers");
    y.unroll(rounds);
    squares.unroll(terms);
  }
  return s;
}

struct Softmax {
  Tensor peak, total, y;
};

inline Softmax softmax(const Tensor& x) {
  const Tensor peak = reduce("peak", x, 1, Reducer::max());
  const Tensor power = compute("power", x.shape(), [&](const Expr& i, const Expr& j) {
    return approx_exp(Halide::cast(f32, x(i, j)) - Halide::cast(f32, peak(i)));
  });
  const Tensor total = reduce("total", power, 1, Reducer::sum());
  const Tensor y = compute("y", x.shape(), [&](const Expr& i, const Expr& j) {
    return Halide::cast(x.type(), power(i, j) * Halide::fast_inverse(total(i)));
  });
  return {peak, total, y};
}

inline Tensor zeros(const Shape& shape, Type type) {
  return compute("zeros", shape, [&](const Index&) { return constant(type, 0); });
}

/// Each edge brings the row of its tail, scaled, to its head. No message is stored.
inline Tensor message_passing(const Tensor& x, const Tensor& weight, const Tensor& tail,
                              const Tensor& head) {
  const Tensor sent = index_select(x, 0, tail);
  const auto message = [&](const Expr& edge, const Expr& j) {
    return Placed{Halide::cast(boolean, 1), {head(edge), j}, sent(edge, j) * weight(edge)};
  };
  return accumulate("received", zeros(x.shape(), x.type()), {sent.shape(), message});
}

/// A graph's edges in the order of their heads, as a CSR matrix has them.
struct GroupedEdges {
  Tensor offsets;  // for each node and one more, the position of its first edge
  Tensor heads, tails, weights;
};

/// Computed once for a graph, and stored.
inline GroupedEdges group_edges(const Expr& nodes, const Tensor& weight, const Tensor& tail,
                                const Tensor& head) {
  const Grouping by_head = group_by("by_head", head, nodes);
  const Tensor tails = compute("tails", head.shape(), [&](const Expr& position) {
    const Expr edge = by_head.entry(position);
    const Expr is_node = check_index("group_edges: tail", tail(edge), edge, nodes);
    return Halide::cast(i32, Halide::select(is_node, tail(edge), -1));
  });
  const Tensor weights = compute("weights", head.shape(), [&](const Expr& position) {
    return weight(by_head.entry(position));
  });
  return {by_head.offsets(), by_head.keys, tails, weights};
}

/// The same sums in the same order, with no sort and no load that waits for an edge's number.
inline Tensor message_passing(const Tensor& x, const GroupedEdges& edges) {
  Segments nodes{x.size(0), edges.tails.size(0), edges.offsets};
  nodes.keys = edges.heads;
  const auto message = [&](const Expr& position, const Expr& j) {
    const Expr tail = Halide::clamp(edges.tails(position), 0, x.size(0) - 1);
    return Halide::cast(f32, x(tail, j)) * Halide::cast(f32, edges.weights(position));
  };
  return cast(x.type(), reduce_segments("received", nodes, {x.size(1)}, Reducer::sum(), message));
}

/// Sums the experts' weighted outputs for each token. A row whose token is -1 was dropped.
inline Tensor moe_combine(const Tensor& source, const Tensor& weight, const Tensor& token,
                          const Expr& tokens) {
  const auto share = [&](const Expr& row, const Expr& j) {
    return Placed{token(row) != -1, {token(row), j}, source(row, j) * weight(row)};
  };
  return accumulate("combined", zeros({tokens, source.size(1)}, source.type()),
                    {source.shape(), share});
}

}  // namespace heddle::user
