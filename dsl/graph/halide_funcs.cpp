#include "dsl/graph/halide_funcs.h"

#include "dsl/graph/definitions.h"
#include "dsl/ir/folds.h"

namespace heddle::graph {

using namespace ir;

namespace {

// Halide itself has no faults to report.
Expr without_checks(const Expr& root) {
  return rewrite(root, [](const Expr& e) {
    return intrinsic_of(e) == Intrinsic::check ? e.as<Call>()->args[0] : Expr();
  });
}

// Gives the axes [first, end) of the node to a new RDom, the last of them innermost.
Halide::RDom over_axes(const Node& node, int first, int end, Index& index) {
  Halide::Region bounds;
  for (int axis = end; axis-- > first;) bounds.emplace_back(0, node.domain[axis]);
  if (bounds.empty()) bounds.emplace_back(0, 1);
  Halide::RDom over(bounds);
  for (int i = 0; i < end - first; ++i) index[end - 1 - i] = over[i];
  return over;
}

void define_placement(Halide::Func& func, const Node& node, size_t output) {
  const Output& own = node.outputs[output];
  Index index = node.coordinates();
  Halide::RDom over = over_axes(node, 0, static_cast<int>(index.size()), index);
  const Placed entry = unpack_entries(at_index(node, without_checks(node.body), index))[output];
  Expr is_stored = entry.condition;
  Index place;
  for (size_t axis = own.shape.size(); axis-- > 0;) {
    is_stored = is_stored && entry.index[axis] >= 0 && entry.index[axis] < own.shape[axis];
    place.push_back(clamp(cast(i32, entry.index[axis]), 0, own.shape[axis] - 1));
  }
  over.where(is_stored);
  const std::vector<Halide::Var> pure(own.shape.size());
  const std::optional<Tensor>& background = node.as<Placement>()->starts[output].background;
  func(pure) = background ? background->func()(pure) : make_zero(stored_type(own.type));
  const Expr value = node.adds_atomically() ? Expr(func(place)) + entry.value : entry.value;
  func.function().define_update(place, {common_subexpression_elimination(value)}, over.domain());
}

std::vector<Halide::Var> pure_variables(const Node& node) {
  return {node.axes.rend() - node.rank(), node.axes.rend()};
}

// A scan's Func has the plainest form: each element reduces the terms before it.
void define_reduction(Halide::Func& func, const Node& node, size_t output) {
  const std::vector<Halide::Var> pure = pure_variables(node);
  Index index = node.coordinates();
  const bool is_scan = node.is<Scan>();
  const int first = is_scan ? node.scanned().first : node.rank();
  const int end = is_scan ? node.scanned().end : static_cast<int>(index.size());
  Halide::RDom over = over_axes(node, first, end, index);
  if (is_scan) {
    Expr is_before = make_bool(!node.scanned().is_exclusive);
    for (int axis = end; axis-- > first;) {
      const Expr own = node.axes[axis];
      if (node.scanned().is_reversed) index[axis] = node.domain[axis] - 1 - index[axis];
      is_before = (node.scanned().is_reversed ? index[axis] > own : index[axis] < own) ||
                  (index[axis] == own && is_before);
    }
    over.where(is_before);
  }

  const std::vector<Expr> here(pure.begin(), pure.end());
  Function state(fresh_id(node.name()));
  Halide::Func{state}(pure) = Halide::Tuple(identity_state(node));
  Reducer::State so_far;
  Reducer::State term = term_state(node, without_checks(node.body));
  for (size_t i = 0; i < term.size(); ++i) {
    term[i] = at_index(node, term[i], index);
    so_far.push_back(Call::make(state, here, static_cast<int>(i)));
  }
  state.define_update(here, node.reducer()->combine(so_far, term), over.domain());
  for (size_t i = 0; i < term.size(); ++i) so_far[i] = Call::make(state, here, static_cast<int>(i));
  func(pure) = node.reducer()->results(so_far)[output];
}

}  // namespace

Halide::Func func_for(const Node& node, size_t output) {
  const Output& own = node.outputs[output];
  const size_t rank = own.shape.size();
  if (node.is<Input>()) {
    Halide::ImageParam image(stored_type(own.type), static_cast<int>(rank), own.id);
    if (rank > 0) image.dim(0).set_stride(Expr());
    return image;
  }
  Halide::Func func{Function(own.id)};
  if (node.is<Sort>() || node.is<BinSums>() || node.is<RowSort>() ||
      calls(node.body, Intrinsic::fold)) {
    // Reads name a tensor by its Func, so even one that Halide cannot compute has one.
    func(std::vector<Halide::Var>(rank)) =
        Call::make(stored_type(own.type), "only_heddle_computes_" + own.name, {}, Call::Extern);
  } else if (node.is<Placement>()) {
    define_placement(func, node, output);
  } else if (node.reducer() != nullptr) {
    define_reduction(func, node, output);
  } else if (const auto* written = node.as<HandWritten>()) {
    func(pure_variables(node)) = written->pipeline(pure_variables(node));
  } else {
    func(pure_variables(node)) =
        common_subexpression_elimination(without_checks(values_of(node.body)[output]));
  }
  return func;
}

}  // namespace heddle::graph
