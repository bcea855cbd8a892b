#include "dsl/stages/rfactor.h"

#include <algorithm>

#include "dsl/graph/definitions.h"
#include "dsl/ir/host_values.h"
#include "dsl/ir/ir.h"

namespace heddle::stages {

using namespace ir;

Reducer::State state_if(const Expr& is_term, const Node& node, const Index& index) {
  Reducer::State state = operands_of(at_index(node, bundle_of(term_state(node, node.body)), index));
  for (size_t i = 0; is_term.defined() && i < state.size(); ++i)
    state[i] = if_then_else(is_term, state[i], identity_state(node)[i]);
  return state;
}

Factored rfactor(const Stage& stage, int loop) {
  const Node& node = *stage.definition;
  if (!stage.loops[loop].reduces) refuse("stage ", stage.name, ": rfactor takes a loop over terms");
  const auto aligns = [](const Relation& r) { return r.tail == Tail::align; };
  if (std::any_of(stage.relations.begin(), stage.relations.end(), aligns))
    refuse("stage ", stage.name, ": rfactor must come before a split with Tail::align");
  std::vector<int> leaves{loop};
  Shape shape = node.shape();
  shape.push_back(stage.loops[loop].extent);
  Shape over;
  for (const int other : stage.nest) {
    if (other == loop || !stage.loops[other].reduces) continue;
    leaves.push_back(other);
    over.push_back(stage.loops[other].extent);
  }
  if (over.empty()) {
    refuse("stage ", stage.name,
           ": rfactor of its only loop over terms would reduce nothing; split it first");
  }

  // The original coordinates of a term, from those of the partial results' domain.
  const Shape terms(node.domain.begin() + node.rank(), node.domain.end());
  const Type type = element_count(terms).type();
  Expr is_term = const_true();
  const auto original = [&](const Index& index) {
    std::map<int, Expr> value;
    for (size_t i = 0; i < leaves.size(); ++i)
      value[leaves[i]] = cast(type, index[node.rank() + i]);
    is_term = const_true();
    for (auto r = stage.relations.rbegin(); r != stage.relations.rend(); ++r) {
      const Expr& extent = stage.loops[r->whole].extent;
      const Expr factor = folded(cast(type, stage.loops[r->inner].extent));
      if (!stage.loops[r->whole].reduces) continue;
      if (r->is_split) {
        const Expr start = value[r->outer] * factor;
        // The remainder changes no term, but shows that a part that was cut again does not carry.
        const bool is_cut = is_const(factor) && !std::count(leaves.begin(), leaves.end(), r->inner);
        value[r->whole] = start + (is_cut ? value[r->inner] % factor : value[r->inner]);
        // The last piece may end past 2^31.
        if (constant_value(extent % wide(factor)) != 0)
          is_term = both(is_term, value[r->inner] < folded(cast(type, extent)) - start);
      } else {
        value[r->outer] = value[r->whole] / factor;
        value[r->inner] = value[r->whole] % factor;
      }
    }
    Index coordinates(index.begin(), index.begin() + node.rank());
    for (int axis = node.rank(); axis < static_cast<int>(node.domain.size()); ++axis)
      coordinates.push_back(cast(i32, value[axis]));
    return coordinates;
  };

  // Each term enters the reducer here, with its original position, and travels on as a state.
  const TupleReducer to_states = node.reducer()->of_states();
  TupleReducer of_states = to_states;
  of_states.result = node.reducer()->as_reducer().result;
  const auto term = [&](const Index& index) {
    const Index coordinates = original(index);
    return state_if(is_term, node, coordinates);
  };
  // The new axis lies outermost, so that the elements keep their neighbours.
  Layout layout = node.layout();
  layout.insert(layout.begin(), node.rank());
  const std::vector<Tensor> partial =
      reduce(node.name() + "_partial", shape, over, to_states, term, layout);
  const Index origin = original(partial[0].node().coordinates());
  return {partial, reduce(node.name(), partial, -1, of_states)[0], origin, is_term};
}

}  // namespace heddle::stages
