// The greatest or least of 16-bit floats is the same whether they are widened before or after, and
// packed they take a quarter of the instructions.
#pragma once

#include "dsl/graph/traced_reducer.h"

namespace heddle::lower {

class PackedExtreme {
 public:
  /// Nothing unless the reducer is a plain max or min, and the term a widened 16-bit float or its
  /// magnitude. All three are sealed.
  static std::optional<PackedExtreme> of(const graph::TracedReducer& reducer,
                                         const Reducer::State& identity,
                                         const Reducer::State& term);

  Expr identity() const;
  Expr combine(const Expr& state, const Expr& wide_term) const;
  /// The wide state, from those of the lanes.
  Expr total(const std::vector<Reducer::State>& lanes) const;

 private:
  Expr extreme(const Expr& a, const Expr& b) const;

  Type type_;
  bool is_max_ = true;
};

}  // namespace heddle::lower
