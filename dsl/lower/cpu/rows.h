// The innermost loop of a nest on the CPU.
#pragma once

#include "dsl/lower/cpu/points.h"
#include "dsl/lower/variant.h"

namespace heddle::lower {

struct Row {
  Expr begin, end;  // i64, and less than 2^31 apart
  /// Of the whole axis. `begin` is a multiple of kMostLanes, and so is `end` unless it is this.
  Expr extent;
  bool is_in_order = false;  // a column needs what the one before it stored
  Expr next_loop;            // the axis of the loop around the row, if there is one
};

constexpr int kMostLanes = 64;

struct RowCode {
  Stmt loop;
  int lanes = 1;
};

/// Performs the point at each column of the row, in vectors where they pay.
RowCode along(const Row& row, const Point& point, const Variant& variant);

/// Performs it at the first `lanes` values of kLane.
Stmt in_lanes(int lanes, const Point& point);

}  // namespace heddle::lower
