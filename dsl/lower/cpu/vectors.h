// A point, for a vector of neighbouring columns.
#pragma once

#include "dsl/lower/cpu/lookahead.h"
#include "dsl/lower/cpu/slopes.h"

namespace heddle::lower {

class Vectors {
 public:
  Vectors(Point point, bool has_strides);

  /// Not if its lanes would store apart, loop by themselves, or do little but gather.
  bool pay() const;
  bool has_folds() const { return has_folds_; }
  bool has_gathers() const { return gathers_ > 0; }
  /// Those that differ between the lanes.
  int operations() const { return operations_; }
  /// Whether a column may be taken twice.
  bool may_repeat() const;
  /// The limits of a piece, and the condition under which one can be taken in vectors.
  const Values& limits() const { return slopes_.limits(); }
  const Expr& are_dense() const { return are_dense_; }

  /// Has the loads of gathered rows prefetch later ones.
  void look_ahead(const Surroundings& around);
  /// The point for `lanes` columns, the first of them `step` past the start of the piece. Only
  /// those count for which `is_active` holds.
  Point at(const Expr& step, int lanes, const Expr& is_active);
  /// False where a piece has nothing to do.
  Expr has_work();
  /// `body` after what those two leave to be computed once for a piece.
  Stmt with_flat_values(const Stmt& body) const;

 private:
  class Widening;

  int64_t stride_of(const Expr& offset) const;
  void inspect(const Expr& e);
  void inspect_access(const Expr& offset, const Expr& mask);
  Expr once(const Expr& flat);

  Point point_;
  Slopes slopes_;
  Expr are_dense_ = const_true();
  bool is_possible_ = true;
  bool has_folds_ = false;  // loops whose state differs between the lanes
  std::vector<const Call*> dense_loads_;
  std::map<const Call*, Expr> offsets_ahead_;
  int gathers_ = 0, operations_ = 0;
  std::map<Expr, Expr, Halide::ExprCompare> stand_ins_;
  std::vector<std::string> names_;
  Values flat_values_;
};

}  // namespace heddle::lower
