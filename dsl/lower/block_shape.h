// How a block's threads are counted along the axes that loops are bound to.
#pragma once

#include <array>

#include "dsl/ir/ir.h"
#include "dsl/stages/stage_graph.h"

namespace heddle::lower {

using namespace ir;
using namespace stages;

/// The threads whose indices differ by multiples of `stride`, `size` of them together.
struct ThreadGroup {
  int64_t stride = 1, size = 1;

  int64_t span() const { return stride * size; }
};

/// Blocks are launched with one dimension, which each family of axes divides up in its own way:
/// thread_x, thread_y and thread_z; or lane and warp.
class BlockShape {
 public:
  /// `exchanges`: its threads take part in a collective, so it must fill or evenly divide warps.
  void use(Binding axis, int64_t extent, bool exchanges);

  int64_t threads() const;
  ThreadGroup group(Binding axis) const;
  /// The axes, joined where they are neighbours, innermost first.
  std::vector<ThreadGroup> groups(std::vector<Binding> axes) const;
  std::string text() const;

  /// The variable that holds a thread's position along an axis, and its value.
  static Expr index(Binding axis);
  Expr index_value(Binding axis) const;
  Expr position_in(ThreadGroup group) const;
  std::vector<Binding> used_axes() const;

  /// True for one of the threads that agree on `axes`.
  Expr is_first_of(const std::vector<Binding>& axes) const;
  /// The length of the aligned runs of threads that hold all those that agree on `axes`.
  int64_t span_of(const std::vector<Binding>& axes) const;

 private:
  int64_t size(Binding axis) const;
  int64_t family_threads(Binding axis) const;

  std::array<int64_t, kGpuAxes> extents_{};  // 0 where unused
  std::array<bool, kGpuAxes> exchanges_{};
};

}  // namespace heddle::lower
