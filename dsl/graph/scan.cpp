#include <heddle/scan.h>

#include "dsl/graph/definitions.h"
#include "dsl/ir/narrow_floats.h"

namespace heddle {

using namespace graph;

namespace {

using State = Reducer::State;

std::vector<Tensor> scan_over(Output first, const Shape& shape, const IndexFunction<Values>& terms,
                              const TupleReducer& reducer, const ScannedAxes& axes) {
  const auto node = start_node(std::move(first), shape);
  define_combination(*node, Scan{{node->name(), reducer, define_body(*node, terms)}, axes});
  return tensors_of(node);
}

// The last term, and the last value of the state, say that nothing before them counts. In an
// exclusive scan that term is the one before a segment, so it does not count either.
TupleReducer restarting(const TracedReducer& traced, bool is_exclusive) {
  const TupleReducer inner = traced.as_reducer();
  const auto own = [](const Values& all) { return Values(all.begin(), all.end() - 1); };
  const auto chosen = [](const Expr& takes_first, State first, const State& second, Expr restarts) {
    for (size_t i = 0; i < first.size(); ++i)
      first[i] = Halide::select(takes_first, first[i], second[i]);
    first.push_back(std::move(restarts));
    return first;
  };
  return {[=](const Values& terms, const Expr& position) {
            State state = inner.enter(own(terms), position);
            if (is_exclusive) return chosen(terms.back(), traced.identity(), state, terms.back());
            // Each segment starts from the identity, as a whole scan does: a sum at +0.
            return chosen(terms.back(), inner.combine(traced.identity(), state), state,
                          terms.back());
          },
          [=](const std::vector<Type>&) {
            State state = traced.identity();
            state.push_back(ir::const_false());
            return state;
          },
          [=](const State& a, const State& b) {
            return chosen(b.back(), own(b), inner.combine(own(a), own(b)), a.back() || b.back());
          },
          [=](const State& state) { return inner.result(own(state)); }, false};
}

// Whether a segment other than the first starts at `index`, or `ahead` places after it.
Expr starts_segment(const Tensor& firsts, const Shape& shape, const ScannedAxes& axes, Index index,
                    int ahead) {
  const Shape scanned(shape.begin() + axes.first, shape.begin() + axes.end);
  const Expr position =
      row_major_position({index.begin() + axes.first, index.begin() + axes.end}, scanned) + ahead;
  const Index along = unravel(position, scanned);
  if (ahead > 0) std::copy(along.begin(), along.end(), index.begin() + axes.first);
  if (firsts.shape().size() < shape.size()) index = {index[axes.first]};
  if (ahead == 0) return firsts(index) && position > 0;
  return if_then_else(position < element_count(scanned), firsts(index), ir::const_false());
}

std::vector<Requirement> fit_of_firsts(const std::string& name, const Tensor& x,
                                       const ScannedAxes& axes, const Tensor& firsts) {
  if (firsts.type() != boolean)
    refuse(name, ": ", firsts.name(), " must be bool, not ", type_name(firsts.type()));
  if (firsts.rank() != 1 || axes.end - axes.first != 1) return have_one_shape(name, {x, firsts});
  return {{firsts.size(0) == x.size(axes.first),
           cat(name, ": ", firsts.name(), " has size {}, but the scanned axis has {}"),
           {firsts.size(0), x.size(axes.first)}}};
}

std::vector<Tensor> scan_tensors(const std::string& name, const std::vector<Tensor>& terms,
                                 std::optional<int> axis, const TupleReducer& reducer,
                                 const ScanOptions& options) {
  std::vector<Requirement> fits = have_one_shape(name, terms);
  const Tensor& x = terms[0];
  const int first = axis ? checked_axis(*axis, x.rank(), name) : 0;
  const ScannedAxes axes{first, axis ? first + 1 : x.rank(), options.kind == ScanKind::exclusive,
                         options.is_reversed};
  const auto read = [&](const Index& i) {
    Values all = elements_at(terms, i);
    const int ahead = axes.is_exclusive != axes.is_reversed ? 1 : 0;
    if (options.firsts) all.push_back(starts_segment(*options.firsts, x.shape(), axes, i, ahead));
    return all;
  };
  TupleReducer whole = reducer;
  if (options.firsts) {
    for (const Requirement& each : fit_of_firsts(name, x, axes, *options.firsts))
      fits.push_back(each);
    std::vector<Type> types;
    for (const Tensor& term : terms) types.push_back(term.type());
    whole = restarting({name, reducer, types}, axes.is_exclusive);
  }
  return scan_over(make_output(name, x.shape(), x.layout(), fits), x.shape(), read, whole, axes);
}

// The scan's reducer, with only the result that gives this tensor.
TupleReducer reducer_of(const Tensor& scanned) {
  TupleReducer reducer = scanned.node().reducer()->as_reducer();
  reducer.result = [all = reducer.result, which = scanned.output()](const State& state) {
    return Values{all(state)[which]};
  };
  return reducer;
}

// A reduction would reorder the terms.
Tensor last_of_scan(const std::string& name, const Tensor& scanned, const Shape& shape) {
  const Node& node = scanned.node();
  ScannedAxes axes = node.scanned();
  const TupleReducer reducer = reducer_of(scanned);
  const auto terms = [&](const Index& i) { return ir::values_of(at_index(node, node.body, i)); };
  const Tensor running = std::exchange(axes.is_exclusive, false)
                             ? scan_over(make_output(name, node.shape(), node.layout()),
                                         node.shape(), terms, reducer, axes)[0]
                             : scanned;
  return compute(name, shape, [&](Index i) {
    for (int axis = axes.first; axis < axes.end; ++axis)
      i.insert(i.begin() + axis, axes.is_reversed ? 0 : node.shape()[axis] - 1);
    return running.read_or(i, reducer.result(identity_state(node))[0]);
  });
}

}  // namespace

ScanOptions ScanOptions::reversed() const {
  ScanOptions options = *this;
  options.is_reversed = true;
  return options;
}

ScanOptions ScanOptions::restarting_at(const Tensor& firsts) const {
  ScanOptions options = *this;
  options.firsts = firsts;
  return options;
}

std::vector<Tensor> scan(const std::string& name, const std::vector<Tensor>& terms, int axis,
                         const TupleReducer& reducer, const ScanOptions& options) {
  return scan_tensors(name, terms, axis, reducer, options);
}

Tensor scan(const std::string& name, const Tensor& x, int axis, const Reducer& reducer,
            const ScanOptions& options) {
  return scan_tensors(name, {x}, axis, as_tuple(reducer, name), options)[0];
}

Tensor scan_all(const std::string& name, const Tensor& x, const Reducer& reducer,
                const ScanOptions& options) {
  return scan_tensors(name, {x}, std::nullopt, as_tuple(reducer, name), options)[0];
}

Tensor scan_total(const std::string& name, const Tensor& scanned) {
  const Node& node = scanned.node();
  if (!node.is<Scan>()) refuse(name, ": ", scanned.name(), " is not a scan");
  const int first = node.scanned().first;
  Shape shape = node.shape();
  Shape over(shape.begin() + first, shape.begin() + node.scanned().end);
  shape.erase(shape.begin() + first, shape.begin() + node.scanned().end);
  if (!node.reducer()->is_commutative()) return last_of_scan(name, scanned, shape);
  if (over.empty()) over.emplace_back(1);
  const auto terms = [&](const Index& i) {
    const auto along = i.begin() + static_cast<ptrdiff_t>(shape.size());
    Index source(i.begin(), along);
    source.insert(source.begin() + first, along, along + node.scanned().end - first);
    return ir::values_of(at_index(node, node.body, source));
  };
  Shape domain = shape;
  domain.insert(domain.end(), over.begin(), over.end());
  const auto total = start_node(make_output(name, shape, {}), domain);
  define_combination(*total,
                     Reduction{{name, reducer_of(scanned), define_body(*total, terms)}, node.id()});
  return tensor_of(total);
}

}  // namespace heddle
