#include <heddle/ops.h>

#include "dsl/graph/checks.h"

namespace heddle {

Tensor permute(const Tensor& x, const std::vector<int>& order) {
  Shape shape;
  Layout axes = order;
  for (int& axis : axes) axis += axis < 0 && axis >= -x.rank() ? x.rank() : 0;
  axes = checked_layout(axes, x.rank(), "permute");
  for (const int axis : axes) shape.push_back(x.size(axis));
  return detail::unnamed(compute("permute", shape, [&](const Index& i) {
    Index source(i.size());
    for (size_t axis = 0; axis < i.size(); ++axis) source[axes[axis]] = i[axis];
    return x(source);
  }));
}

Tensor concat(const std::vector<Tensor>& parts, int axis) {
  if (parts.empty()) refuse("concat needs at least one tensor");
  const Tensor& first = parts[0];
  axis = checked_axis(axis, first.rank(), "concat");
  std::vector<Requirement> requirements;
  std::vector<Expr> starts{0};
  for (const Tensor& part : parts) {
    if (part.type() != first.type() || part.rank() != first.rank()) {
      refuse("concat: ", part.name(), " and ", first.name(), " differ in type or rank");
    }
    for (int other = 0; other < first.rank(); ++other) {
      if (other == axis) continue;
      requirements.push_back({part.size(other) == first.size(other),
                              cat("concat: ", part.name(), " has size {} on axis ", other, ", but ",
                                  first.name(), " has {}"),
                              {part.size(other), first.size(other)}});
    }
    starts.push_back(starts.size() == 1 ? part.size(axis) : starts.back() + part.size(axis));
  }
  Shape shape = first.shape();
  shape[axis] = starts.back();
  // Many parts are searched by halves, since a part's mask has a test for each choice above it.
  constexpr size_t kMostInARow = 4;
  const std::function<Expr(const Index&, size_t, size_t)> among = [&](const Index& i, size_t begin,
                                                                      size_t end) {
    if (end - begin == 1) {
      Index source = i;
      if (begin > 0) source[axis] -= starts[begin];
      return parts[begin](source);
    }
    const size_t middle = end - begin <= kMostInARow ? begin + 1 : (begin + end) / 2;
    return if_then_else(i[axis] < starts[middle], among(i, begin, middle), among(i, middle, end));
  };
  const auto element = [&](const Index& i) { return among(i, 0, parts.size()); };
  return detail::unnamed(compute("concat", shape, element, first.layout(), requirements));
}

}  // namespace heddle
