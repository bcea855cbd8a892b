#include "dsl/lower/block_shape.h"

#include <algorithm>
#include <numeric>

#include "dsl/ir/intrinsics.h"
#include "runtime/integers.h"

namespace heddle::lower {
namespace {

// Innermost first.
std::vector<Binding> family_of(Binding axis) {
  if (axis >= Binding::warp) return {Binding::lane, Binding::warp};
  return {Binding::thread_x, Binding::thread_y, Binding::thread_z};
}

bool has(const std::vector<Binding>& axes, Binding axis) {
  return std::count(axes.begin(), axes.end(), axis) > 0;
}

}  // namespace

void BlockShape::use(Binding axis, int64_t extent, bool exchanges) {
  const auto at = static_cast<int>(axis);
  extents_[at] = std::max({extents_[at], extent, int64_t{1}});
  exchanges_[at] = exchanges_[at] || exchanges;
}

int64_t BlockShape::size(Binding axis) const {
  const int64_t extent = extents_[static_cast<int>(axis)];
  if (axis == Binding::lane && extent == 0) {
    return extents_[static_cast<int>(Binding::warp)] > 0 ? kWarpSize : 1;
  }
  const bool fills_warps =
      axis == Binding::lane || (axis == Binding::thread_x && exchanges_[static_cast<int>(axis)]);
  if (!fills_warps) return std::max<int64_t>(extent, 1);
  return extent <= kWarpSize ? next_power_of_two(extent)
                             : (extent + kWarpSize - 1) / kWarpSize * kWarpSize;
}

int64_t BlockShape::family_threads(Binding axis) const {
  int64_t count = 1;
  for (const Binding member : family_of(axis)) count = rt::saturating_mul(count, size(member));
  return count;
}

int64_t BlockShape::threads() const {
  const int64_t a = family_threads(Binding::thread_x);
  const int64_t b = family_threads(Binding::lane);
  return std::max(a, b) > kWholeBlock ? std::max(a, b) : std::lcm(a, b);
}

ThreadGroup BlockShape::group(Binding axis) const {
  ThreadGroup found{1, size(axis)};
  for (const Binding inner : family_of(axis)) {
    if (inner == axis) break;
    found.stride *= size(inner);
  }
  return found;
}

std::vector<ThreadGroup> BlockShape::groups(std::vector<Binding> axes) const {
  std::sort(axes.begin(), axes.end(),
            [&](Binding a, Binding b) { return group(a).span() < group(b).span(); });
  std::vector<ThreadGroup> joined;
  for (const Binding axis : axes) {
    if (!joined.empty() && joined.back().span() == group(axis).stride) {
      joined.back().size *= size(axis);
    } else {
      joined.push_back(group(axis));
    }
  }
  return joined;
}

std::vector<Binding> BlockShape::used_axes() const {
  std::vector<Binding> axes;
  for (const Binding family : {Binding::thread_x, Binding::lane}) {
    for (const Binding axis : family_of(family)) {
      if (size(axis) > 1 || extents_[static_cast<int>(axis)] > 0) axes.push_back(axis);
    }
  }
  return axes;
}

std::string BlockShape::text() const {
  if (used_axes().empty()) return "one thread";
  return join(used_axes(), ", ",
              [&](Binding axis) { return cat(binding_name(axis), " ", size(axis)); });
}

Expr BlockShape::index(Binding axis) {
  return variable(cat("index.", binding_name(axis)));
}

Expr BlockShape::index_value(Binding axis) const {
  return position_in(group(axis));
}

Expr BlockShape::position_in(ThreadGroup group) const {
  if (group.size == 1) return 0;
  Expr position = variable(kThreadIndex);
  if (group.stride > 1) position /= static_cast<int>(group.stride);
  return group.span() < threads() ? position % static_cast<int>(group.size) : position;
}

Expr BlockShape::is_first_of(const std::vector<Binding>& axes) const {
  if (axes.empty()) return threads() == 1 ? const_true() : variable(kThreadIndex) == 0;
  Expr is_first = const_true();
  for (const Binding other : family_of(axes[0])) {
    if (!has(axes, other) && size(other) > 1) is_first = both(is_first, index(other) == 0);
  }
  const int64_t counted = family_threads(axes[0]);
  if (counted == threads()) return is_first;
  return both(is_first, variable(kThreadIndex) < static_cast<int>(counted));
}

int64_t BlockShape::span_of(const std::vector<Binding>& axes) const {
  if (axes.empty() || family_threads(axes[0]) < threads()) return threads();
  int64_t span = 1;
  for (const Binding other : family_of(axes[0])) {
    if (!has(axes, other) && size(other) > 1) span = group(other).span();
  }
  return span;
}

}  // namespace heddle::lower
