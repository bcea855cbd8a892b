#include <heddle/reduce.h>

#include "dsl/graph/node.h"

namespace heddle {

using namespace graph;

namespace {

using State = Reducer::State;

Expr widened(const Expr& term) {
  if (term.type().bits() >= 32) return term;
  return Halide::cast(term.type().is_float() ? f32 : i32, term);
}

Expr infinity(Type type, double sign) {
  return Halide::cast(type, Expr(sign * std::numeric_limits<double>::infinity()));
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

Tensor reduce(const std::string& name, const Shape& shape, const Shape& over,
              const Reducer& reducer, const IndexFunction<Expr>& term, const Layout& layout) {
  if (over.empty()) refuse(name, " reduces over no axis; use compute");
  if (!reducer.is_commutative)
    refuse(name, ": a reduction reorders its terms, so its reducer must commute");
  Shape domain = shape;
  domain.insert(domain.end(), over.begin(), over.end());
  const auto node = start_node(make_output(name, shape, layout), domain);
  define_body(*node, term);
  define_reduction(*node, reducer);
  return tensor_of(node);
}

Tensor reduce(const std::string& name, const Tensor& x, int axis, const Reducer& reducer) {
  axis = checked_axis(axis, x.rank(), name);
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  Layout layout;
  for (const int kept : x.layout()) {
    if (kept != axis) layout.push_back(kept < axis ? kept : kept - 1);
  }
  const auto term = [&](const Index& index) {
    Index source(index.begin(), index.end() - 1);
    source.insert(source.begin() + axis, index.back());
    return x(source);
  };
  return reduce(name, shape, {x.size(axis)}, reducer, term, layout);
}

}  // namespace heddle
