// Reductions: many terms into one value, in an order that the schedule fixes.
#pragma once

#include <heddle/tensor.h>

namespace heddle {

/// A way to combine terms. Its state is one value or several.
struct Reducer {
  using State = std::vector<Expr>;

  /// The state of one term. `position` counts the terms in row-major order.
  std::function<State(const Expr& term, const Expr& position)> enter;
  /// The state of no terms, given the types of a state.
  std::function<State(const std::vector<Type>& types)> identity;
  /// Must be associative.
  std::function<State(const State& earlier, const State& later)> combine;
  std::function<Expr(const State& state)> result;
  /// Only a scan takes a reducer whose terms must stay in order.
  bool is_commutative = true;

  /// Sums and products of bf16 and f16 are kept in f32 and have that type; those of narrow
  /// integers and bools are i32.
  static Reducer sum();
  static Reducer prod();
  /// NaN wins.
  static Reducer max();
  static Reducer min();
  /// The i32 position of the first greatest term. NaN is greatest.
  static Reducer argmax();
};

/// A Reducer that takes several terms at each position, or gives several results.
struct TupleReducer {
  using State = Reducer::State;

  /// If it is left empty, the terms are the state.
  std::function<State(const Values& terms, const Expr& position)> enter;
  std::function<State(const std::vector<Type>& types)> identity;
  std::function<State(const State& earlier, const State& later)> combine;
  /// If it is left empty, the state is the results.
  std::function<Values(const State& state)> result;
  bool is_commutative = true;

  static TupleReducer of(const Reducer& reducer);
  /// Of one term: the greatest, in fp32 or wider for floats, and its first i32 position.
  static TupleReducer max_and_position();
  /// Of one term, by Welford's method in fp32 or wider. The variance is divided by the count.
  static TupleReducer mean_and_variance();
};

/// Each element combines `term` over the axes `over`, whose coordinates follow the element's.
Tensor reduce(const std::string& name, const Shape& shape, const Shape& over,
              const Reducer& reducer, const IndexFunction<Expr>& term, const Layout& layout = {});

/// Reduces one axis of `x` away.
Tensor reduce(const std::string& name, const Tensor& x, int axis, const Reducer& reducer);

/// The same two, with a tensor for each result. One pass over the terms gives them all.
std::vector<Tensor> reduce(const std::string& name, const Shape& shape, const Shape& over,
                           const TupleReducer& reducer, const IndexFunction<Values>& terms,
                           const Layout& layout = {});
std::vector<Tensor> reduce(const std::string& name, const std::vector<Tensor>& terms, int axis,
                           const TupleReducer& reducer);

}  // namespace heddle
