#pragma once

#include "dsl/stages/stage_graph.h"

namespace heddle::stages {

struct Factored {
  /// One for each value of the state: the stage's axes, then one for the factored loop.
  std::vector<Tensor> partial;
  Tensor total;  // the first of the stage's results, from those
  /// In the axes of `partial`: where in the stage's domain a term lies, and whether it does.
  Index origin;
  Expr is_term;
};

/// Splits a reduction in two at one of its loops over terms, with no proof asked of its reducer.
Factored rfactor(const Stage& stage, int loop);

/// The state of the term at `index` where `is_term` holds, or is undefined, and else that of no
/// terms.
Reducer::State state_if(const Expr& is_term, const Node& node, const Index& index);

}  // namespace heddle::stages
