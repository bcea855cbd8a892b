// The gradient of terms that a reducer combines, be it in a reduction, in segments or by keys.
#pragma once

#include "dsl/ops/gradients/tape.h"

namespace heddle::autodiff {

struct Combination {
  std::string name;
  const graph::TracedReducer& reducer;

  Domain terms;
  Guard guard;             // where a term counts
  Reducer::State entered;  // the state of the term alone
  Expr number;             // no two terms of one result have the same
  Index destination;       // the result that it goes to

  Domain results;
  Layout layout;
  Values outputs;  // of the results' axes and of state_variables

  /// Other values of each term, combined in the same groups by another reducer.
  std::function<std::vector<Tensor>(const std::string& name, const TupleReducer&, const Values&)>
      combined;
  /// For a reducer of no known form. It takes the gradient of each value of the final state.
  std::function<void(const std::vector<std::optional<Gradient>>&)> in_general = {};
  Expr term_count = {};      // if it is the same for each result
  bool has_windows = false;  // whether an element may be a term of several results
};

void pull_back_combination(const Combination& combination, const Outcomes& outcomes, Tape& tape);

/// A variable for each value of the reducer's state.
Values state_variables(const graph::TracedReducer& reducer, const std::string& name = "state");
/// The position of `e` among them, or -1.
int position_among(const Values& variables, const Expr& e);
/// The state variables whose values depend on an active tensor.
Values active_among(const Values& variables, const graph::TracedReducer& reducer,
                    const Reducer::State& entered, const Tape& tape);

}  // namespace heddle::autodiff
