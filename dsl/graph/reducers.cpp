// The built-in reducers.
#include <heddle/math.h>
#include <heddle/reduce.h>

#include <cmath>

#include "dsl/graph/checks.h"

namespace heddle {
namespace {

using State = Reducer::State;

Expr widened(const Expr& term) {
  if (term.type().bits() >= 32) return term;
  return Halide::cast(term.type().is_float() ? f32 : i32, term);
}

Expr infinity(Type type, double sign) {
  return heddle::cast(type, sign * std::numeric_limits<double>::infinity());
}

Expr lowest(Type type) {
  return type.is_float() ? infinity(type, -1) : type.min();
}

Expr highest(Type type) {
  return type.is_float() ? infinity(type, 1) : type.max();
}

template <typename Enter, typename Identity, typename Combine>
Reducer of_one_value(Enter enter, Identity identity, Combine combine) {
  return {[=](const Expr& term, const Expr&) { return State{enter(term)}; },
          [=](const std::vector<Type>& types) { return State{identity(types[0])}; },
          [=](const State& a, const State& b) { return State{combine(a[0], b[0])}; },
          [](const State& state) { return state[0]; }};
}

Expr unchanged(const Expr& term) {
  return term;
}

const Expr& only_term(const Values& terms) {
  if (terms.size() != 1) refuse("this reducer takes one term, not ", terms.size());
  return terms[0];
}

}  // namespace

Reducer Reducer::sum() {
  return of_one_value(widened, [](Type type) { return Halide::cast(type, 0); }, std::plus<>());
}

Reducer Reducer::prod() {
  return of_one_value(
      widened, [](Type type) { return Halide::cast(type, 1); }, std::multiplies<>());
}

Reducer Reducer::max() {
  return of_one_value(unchanged, lowest, [](const Expr& a, const Expr& b) {
    return a.type().is_bool() ? a || b : Halide::max(a, b);
  });
}

Reducer Reducer::min() {
  return of_one_value(unchanged, highest, [](const Expr& a, const Expr& b) {
    return a.type().is_bool() ? a && b : Halide::min(a, b);
  });
}

Reducer Reducer::argmax() {
  return {[](const Expr& term, const Expr& position) { return State{widened(term), position}; },
          [](const std::vector<Type>& types) { return State{lowest(types[0]), types[1].max()}; },
          [](const State& a, const State& b) {
            const Expr a_is_nan = a[0] != a[0];  // NOLINT(misc-redundant-expression)
            const Expr b_is_nan = b[0] != b[0];  // NOLINT(misc-redundant-expression)
            const Expr tie = a[0] == b[0] || (a_is_nan && b_is_nan);
            const Expr a_wins = Halide::select(tie, a[1] < b[1], a_is_nan || a[0] > b[0]);
            return State{Halide::select(a_wins, a[0], b[0]), Halide::select(a_wins, a[1], b[1])};
          },
          [](const State& state) { return state[1]; }};
}

TupleReducer TupleReducer::of(const Reducer& reducer) {
  return {[=](const Values& terms, const Expr& at) { return reducer.enter(only_term(terms), at); },
          reducer.identity, reducer.combine,
          [=](const State& state) { return Values{reducer.result(state)}; },
          reducer.is_commutative};
}

TupleReducer TupleReducer::max_and_position() {
  TupleReducer both = of(Reducer::argmax());
  both.result = {};
  return both;
}

// A state is a count, a mean, and the sum of the squared distances from that mean.
TupleReducer TupleReducer::mean_and_variance() {
  const auto enter = [](const Values& terms, const Expr&) {
    const Type type = only_term(terms).type() == f64 ? f64 : f32;
    return State{heddle::cast(type, 1), heddle::cast(type, terms[0]), heddle::cast(type, 0)};
  };
  const auto identity = [](const std::vector<Type>& types) {
    return State(types.size(), heddle::cast(types[0], 0));
  };
  // All that depends on the counts alone is shared by a vector's lanes, or known when compiling.
  const auto combine = [](const State& a, const State& b) {
    const Expr count = a[0] + b[0], gap = b[1] - a[1];
    const Expr inverse = count.type() == f32 ? Halide::fast_inverse(count) : 1 / count;
    // The inverse may be an ulp off, which must not change the mean of a part that stands alone.
    const Expr of_a = Halide::select(a[0] == 0, 0, a[0] * inverse);
    const Expr of_b = Halide::select(a[0] == 0, 1, b[0] * inverse);
    const Expr mean =
        Halide::select(Halide::is_finite(gap), fma(gap, of_b, a[1]), fma(b[1], of_b, a[1] * of_a));
    return State{count, mean, fma(gap, gap * (of_a * b[0]), a[2] + b[2])};
  };
  const auto result = [](const State& s) {
    const Expr mean = Halide::select(s[0] > 0, s[1], NAN);
    return Values{mean, Halide::select(Halide::is_finite(mean), s[2] / s[0], NAN)};
  };
  return {enter, identity, combine, result};
}

}  // namespace heddle
