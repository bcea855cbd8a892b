// What a kernel does at the points of its domain, whatever the order of its loops.
#pragma once

#include "dsl/lower/cpu/points.h"
#include "dsl/lower/variant.h"

namespace heddle::lower {

/// The i32 that stands for an axis in a Work.
Expr axis_variable(int axis);
/// An i64: where in its arrays the state of the present element lies.
constexpr const char* kSlot = "cpu.slot";

struct Work {
  Shape domain;  // as i64
  /// Axes, the outermost first. For each element, the steps along the sequence share a state.
  std::vector<int> elements, sequence;
  int innermost = -1;  // the last of either, unless both are empty
  /// The axis of `elements` along which a tensor lies that is read across the innermost.
  int across = -1;
  bool is_ordered = false;  // its steps must be taken in order
  bool is_serial = false;   // and so must its elements

  /// Each write of `start` has an array of the state for its buffer.
  Point start, step, finish;
  std::vector<Type> state_types;
  std::optional<TracedReducer> reducer;  // of a reduction

  Values state_at(const Expr& slot) const;
  /// Combines `later` into the state.
  Point combining(const Values& later) const;
};

Work work_of(Variant& variant, const Variant::Step& step);

/// For each axis of the stage, the number of reads that lie side by side along it.
std::vector<int> dense_reads_along(const StageGraph& graph, const Stage& stage);

}  // namespace heddle::lower
