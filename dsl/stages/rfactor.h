#pragma once

#include "dsl/stages/stage_graph.h"

namespace heddle::stages {

/// A reducer's state as one value, so that it can be stored between kernels.
class PackedState {
 public:
  /// Refuses a state of more than 64 bits.
  explicit PackedState(const Node& node);

  Expr pack(const Reducer::State& state) const;
  Reducer::State unpack(const Expr& value) const;
  /// `original`, taking and giving packed states.
  Reducer reducer(const TracedReducer& original) const;

 private:
  std::vector<Type> types_;
};

struct Factored {
  Tensor partial;  // the stage's axes, then one for the factored loop
  Tensor total;    // the stage's values, from those
};

/// Splits a reduction in two at one of its loops over terms, with no proof asked of its reducer.
Factored rfactor(const Stage& stage, int loop);

}  // namespace heddle::stages
