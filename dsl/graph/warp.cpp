#include <heddle/warp.h>

#include "dsl/graph/reads.h"
#include "dsl/ir/narrow_floats.h"

namespace heddle {

using namespace graph;

namespace {

int lanes_of(const Tensor& x, int axis, const char* name) {
  const std::optional<int64_t> lanes = known_value(x.size(axis));
  if (!lanes || *lanes < 1 || *lanes > 32) {
    refuse(name, ": axis ", axis, " of ", x.name(), " must have a constant size of 1 to 32, not ",
           x.size(axis));
  }
  return static_cast<int>(*lanes);
}

Index with_lane(Index index, int axis, const Expr& lane) {
  index[axis] = lane;
  return index;
}

Expr is_set(const Expr& value) {
  return Halide::cast(boolean, value);
}

// `source` gives a lane of the axis.
Tensor exchange(const char* name, const Tensor& x, int axis,
                const std::function<Expr(const Index&, int)>& source) {
  const int lanes = lanes_of(x, axis, name);
  axis = checked_axis(axis, x.rank(), name);
  const auto node = start_node(make_output(name, x.shape(), x.layout()), x.shape());
  node->outputs[0].type = x.type();
  define_body(*node, [&](const Index& i) {
    const Expr lane = Halide::cast(i32, source(i, lanes));
    node->payload = Map{false, LaneExchange{axis, read_of(x, i), ir::without_fp8(lane)}};
    return Values{x(with_lane(i, axis, Halide::unsafe_promise_clamped(lane, 0, lanes - 1)))};
  });
  return tensor_of(node);
}

Tensor shift(const char* name, const Tensor& x, int axis,
             const std::function<Expr(const Expr&)>& target) {
  return exchange(name, x, axis, [&](const Index& i, int lanes) {
    const Expr& own = i[checked_axis(axis, x.rank(), name)];
    return Halide::select(target(own) >= 0 && target(own) < lanes, target(own), own);
  });
}

}  // namespace

Tensor shuffle(const Tensor& x, int axis, const IndexFunction<Expr>& source) {
  check_arity(source.arity(), x.rank(), "shuffle: " + x.name());
  return exchange("shuffle", x, axis, [&](const Index& i, int lanes) { return source(i) % lanes; });
}

Tensor broadcast(const Tensor& x, int axis, const Expr& source) {
  return exchange("broadcast", x, axis, [&](const Index&, int lanes) { return source % lanes; });
}

Tensor shuffle_up(const Tensor& x, int axis, const Expr& distance) {
  return shift("shuffle_up", x, axis, [&](const Expr& own) { return own - distance; });
}

Tensor shuffle_down(const Tensor& x, int axis, const Expr& distance) {
  return shift("shuffle_down", x, axis, [&](const Expr& own) { return own + distance; });
}

Tensor shuffle_xor(const Tensor& x, int axis, const Expr& mask) {
  return shift("shuffle_xor", x, axis, [&](const Expr& own) { return own ^ mask; });
}

Tensor ballot(const Tensor& x, int axis) {
  const int lanes = lanes_of(x, axis, "ballot");
  axis = checked_axis(axis, x.rank(), "ballot");
  const auto node = start_node(make_output("ballot", x.shape(), x.layout()), x.shape());
  node->outputs[0].type = u32;
  define_body(*node, [&](const Index& i) {
    node->payload = Map{false, LaneExchange{axis, ir::without_fp8(is_set(x(i))), {}}};
    Expr votes = Halide::cast(u32, 0);
    for (int lane = 0; lane < lanes; ++lane) {
      votes = votes | Halide::cast(u32, is_set(x(with_lane(i, axis, lane)))) << lane;
    }
    return Values{votes};
  });
  return tensor_of(node);
}

Tensor any(const Tensor& x, int axis) {
  const Tensor votes = ballot(x, axis);
  return compute("any", x.shape(), [&](const Index& i) { return votes(i) != 0; }, x.layout());
}

Tensor all(const Tensor& x, int axis) {
  const uint32_t everyone = ~0U >> (32 - lanes_of(x, axis, "all"));
  const Tensor votes = ballot(x, axis);
  return compute(
      "all", x.shape(), [&](const Index& i) { return votes(i) == Expr(everyone); }, x.layout());
}

}  // namespace heddle
