#pragma once

#include <heddle/reduce.h>

namespace heddle::graph {

/// A Reducer as expressions. Its functions are called once, when it is used, and never later: what
/// they capture may be gone by then.
class TracedReducer {
 public:
  using State = Reducer::State;
  /// The built-in reducer that combines states, and gives its result, in the same way.
  enum class Tag { sum, prod, max, min, argmax, custom };

  /// Refuses, in the name of `user`, a reducer whose parts do not fit together.
  TracedReducer(const std::string& user, const TupleReducer& reducer,
                const std::vector<Type>& term_types);

  /// These give stored types.
  State enter(const Values& terms, const Expr& position) const;
  const State& identity() const { return identity_; }
  State combine(const State& earlier, const State& later) const;
  Values results(const State& state) const;
  /// As the user's function gave them.
  const std::vector<Type>& result_types() const { return result_types_; }

  Tag tag() const { return tag_; }
  const char* name() const;
  bool is_commutative() const { return is_commutative_; }
  /// Whether it plainly gives the same bits in either order, and not only the same up to rounding.
  bool is_symmetric() const;
  bool takes_positions() const;

  /// What `enter` evaluates, and what the other three do, in terms of variables of its own.
  const State& entering() const { return entered_; }
  std::vector<Expr> combining() const;

  TracedReducer with_each(const std::function<Expr(const Expr&)>& change) const;
  /// For terms of the same types.
  TupleReducer as_reducer() const;
  /// It takes states as its terms, and gives one as its results, so states can be stored.
  TupleReducer of_states() const;

 private:
  State entered_, identity_, combined_, results_;
  std::vector<Type> result_types_;
  bool is_commutative_;
  Tag tag_ = Tag::custom;
};

/// Combines neighbours first, as a balanced tree.
template <typename Combine>
Reducer::State combine_all(std::vector<Reducer::State> states, const Combine& combine) {
  for (size_t gap = 1; gap < states.size(); gap *= 2) {
    for (size_t i = 0; i + gap < states.size(); i += 2 * gap)
      states[i] = combine(states[i], states[i + gap]);
  }
  return states[0];
}

}  // namespace heddle::graph
