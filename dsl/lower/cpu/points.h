// The code of one point of a loop nest, as scalar expressions of its loops.
#pragma once

#include "dsl/ir/intrinsics.h"
#include "dsl/ir/steps.h"

namespace heddle::lower {

using namespace ir;

struct Write {
  std::string buffer;
  Expr offset, mask, value;
};

/// All of its reads come before its writes.
using Point = std::vector<Write>;

/// The offset, mask and value of each write, as one expression, and the way back.
Expr as_expression(const Point& point);
Point with_expression(Point point, const Expr& bundle);

/// The innermost loop, as an i64 and as an i32.
constexpr const char* kColumn = "cpu.column";
constexpr const char* kNarrowColumn = "cpu.narrow_column";
/// An i64 that numbers the lanes of each vector from 0.
constexpr const char* kLane = "cpu.lane";

/// A name that no other has, not even a Size.
std::string fresh_name(const char* hint);

/// Whether a load at this stride is done as a few dense ones.
bool is_short_stride(const Expr& stride);

/// Adds the lets that compute `values`, and returns what stands for each.
Values evaluated(const Values& values, Steps& steps);
Stmt performed(const Point& point);

/// `body` for each i64 from `begin` up to `end`, which lie less than 2^31 apart.
Stmt counted(const Expr& begin, const Expr& end, const std::function<Stmt(const Expr&)>& body);

}  // namespace heddle::lower
