// How the values of a point change from one column of a row to the next.
#pragma once

#include "dsl/lower/cpu/points.h"

namespace heddle::lower {

struct Slope {
  Expr step;            // an i64; undefined unless the value changes by the same at each column
  bool wraps = false;   // it may overflow on the way, which no valid coordinate does
  bool is_far = false;  // a size multiplies it, so it is hardly ever 1

  bool is_flat() const { return step.defined() && is_const_zero(step); }
};

/// A row is taken in pieces, within which no comparison of coordinates changes its result. So a
/// clamped coordinate counts up in one piece and stands still in the next. Each expression here,
/// given or returned, stands for its value at the first column of a piece.
class Slopes {
 public:
  /// `has_strides` says that a size in an offset may be a stride, and so may well be 1.
  Slopes(const Expr& root, bool has_strides);

  const Slope& of(const Expr& e) const { return known_.at(e); }
  /// A piece has no more columns than any of these, which are positive i64.
  const Values& limits() const { return limits_; }

 private:
  const Slope& visit(const Expr& e);
  Slope of_call(const Call& call, const std::vector<Slope>& operands);
  Slope of_arithmetic(const Expr& e, const std::vector<Slope>& operands);
  Slope of_comparison(const Expr& e, const Slope& a, const Slope& b);
  Slope of_division(const Expr& e, const Slope& a, const Slope& b);

  bool has_strides_;
  std::map<Expr, Slope, Halide::ExprCompare> known_;
  std::set<int64_t> varying_folds_;  // by id
  Values limits_;
};

}  // namespace heddle::lower
