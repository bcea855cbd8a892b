#include <heddle/reduce.h>

#include "dsl/graph/node.h"

namespace heddle {

using namespace graph;

std::vector<Tensor> reduce(const std::string& name, const Shape& shape, const Shape& over,
                           const TupleReducer& reducer, const IndexFunction<Values>& terms,
                           const Layout& layout) {
  return reduce_all(make_output(name, shape, layout), shape, over, reducer, terms);
}

std::vector<Tensor> graph::reduce_all(Output first, Shape domain, const Shape& over,
                                      const TupleReducer& reducer,
                                      const IndexFunction<Values>& terms) {
  const std::string name = first.name;
  if (over.empty()) refuse(name, " reduces over no axis; use compute");
  if (!reducer.is_commutative)
    refuse(name, ": a reduction reorders its terms, so its reducer must commute");
  domain.insert(domain.end(), over.begin(), over.end());
  const auto node = start_node(std::move(first), domain);
  define_combination(*node, Reduction{{name, reducer, define_body(*node, terms)}});
  return tensors_of(node);
}

std::vector<Tensor> reduce(const std::string& name, const std::vector<Tensor>& terms, int axis,
                           const TupleReducer& reducer) {
  const std::vector<Requirement> alike = have_one_shape(name, terms);
  const Tensor& x = terms[0];
  axis = checked_axis(axis, x.rank(), name);
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  Layout layout;
  for (const int kept : x.layout()) {
    if (kept != axis) layout.push_back(kept < axis ? kept : kept - 1);
  }
  const auto read = [&](const Index& index) {
    Index source(index.begin(), index.end() - 1);
    source.insert(source.begin() + axis, index.back());
    return elements_at(terms, source);
  };
  return reduce_all(make_output(name, shape, layout, alike), shape, {x.size(axis)}, reducer, read);
}

Tensor reduce(const std::string& name, const Shape& shape, const Shape& over,
              const Reducer& reducer, const IndexFunction<Expr>& term, const Layout& layout) {
  return reduce(name, shape, over, as_tuple(reducer, name),
                as_list(term, shape.size() + over.size(), name), layout)[0];
}

Tensor reduce(const std::string& name, const Tensor& x, int axis, const Reducer& reducer) {
  return reduce(name, std::vector{x}, axis, as_tuple(reducer, name))[0];
}

}  // namespace heddle
