#include "dsl/stages/siblings.h"

#include "dsl/ir/intrinsics.h"
#include "dsl/stages/precedence.h"

namespace heddle::stages {

using namespace ir;

namespace {

using Nodes = std::vector<std::shared_ptr<const Node>>;

void check_siblings(const StageGraph& graph, const std::vector<Tensor>& reductions) {
  if (reductions.size() < 2) refuse("reduce_together takes at least two reductions");
  const Stage& first = *graph.find(reductions[0]);
  const Precedence order(graph);
  for (const Tensor& tensor : reductions) {
    const Stage& stage = *graph.find(tensor);
    const auto* reduction = stage.definition->as<Reduction>();
    if (reduction == nullptr || !reduction->total_of.empty())
      refuse("reduce_together: ", stage.name, " is no reduction");
    if (stage.is_scheduled || stage.level != Level::root || !graph.guests_of(stage).empty())
      refuse("reduce_together must come before the directives on ", stage.name);
    if (stage.tensor.rank() != first.tensor.rank() ||
        !same_expr(bundle_of(stage.definition->domain), bundle_of(first.definition->domain)))
      refuse("reduce_together: ", stage.name, " and ", first.name, " differ in their domains");
    const std::vector<bool> needed = order.needed_by(stage);
    for (const Tensor& other : reductions) {
      if (&other != &tensor && needed[graph.position_of(other)])
        refuse("reduce_together: ", stage.name, " needs ", graph.find(other)->name, " first");
    }
  }
}

// Applies `part` to each reducer's own share of `values`, and joins what they give.
template <typename Part>
Values by_reducer(const Nodes& nodes, const Part& part) {
  Values all;
  ptrdiff_t first = 0;
  for (const auto& node : nodes) {
    const auto count = static_cast<ptrdiff_t>(node->reducer()->identity().size());
    const auto share = [&](const Values& values) {
      return Values(values.begin() + first, values.begin() + first + count);
    };
    for (const Expr& value : part(*node, share)) all.push_back(value);
    first += count;
  }
  return all;
}

// Its terms are the states of all.
TupleReducer product_of(const Nodes& nodes) {
  TupleReducer all;
  all.enter = [](const Values& states, const Expr&) { return states; };
  all.identity = [&](const std::vector<Type>&) {
    return by_reducer(nodes, [](const Node& node, const auto&) { return identity_state(node); });
  };
  all.combine = [&](const Values& a, const Values& b) {
    return by_reducer(nodes, [&](const Node& node, const auto& share) {
      return node.reducer()->combine(share(a), share(b));
    });
  };
  all.result = [&](const Values& state) {
    return by_reducer(nodes, [&](const Node& node, const auto& share) {
      return node.reducer()->results(share(state));
    });
  };
  all.is_commutative = std::all_of(nodes.begin(), nodes.end(), [](const auto& node) {
    return node->reducer()->is_commutative();
  });
  return all;
}

}  // namespace

Tensor merge_reductions(StageGraph& graph, const std::vector<Tensor>& reductions) {
  check_siblings(graph, reductions);
  Nodes nodes;
  for (const Tensor& tensor : reductions) nodes.push_back(graph.find(tensor)->definition);
  const Node& first = *nodes[0];
  const auto states = [&](const Index& index) {
    return by_reducer(nodes, [&](const Node& node, const auto&) {
      return operands_of(at_index(node, bundle_of(term_state(node, node.body)), index));
    });
  };
  const std::vector<Tensor> merged = reduce_all(
      make_output(first.name() + "_together", first.shape(), first.layout()), first.shape(),
      {first.domain.begin() + first.rank(), first.domain.end()}, product_of(nodes), states);

  auto next = merged.begin();
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Node& node = *nodes[i];
    const std::vector<Tensor> own(next, next + static_cast<ptrdiff_t>(node.outputs.size()));
    next += static_cast<ptrdiff_t>(own.size());
    const auto elements = [&](const Index& index) { return elements_at(own, index); };
    const Output copy = make_output(node.name(), node.shape(), node.layout());
    graph.redefine(reductions[i], compute_all(copy, node.shape(), elements)[0].node());
    Stage& stage = *graph.find(reductions[i]);
    const auto is_read_whole_by = [&](const Stage& reader) {
      return !reader.definition->body.defined() &&
             std::any_of(reader.definition->reads.begin(), reader.definition->reads.end(),
                         [&](const Tensor& read) { return stage.computes(read); });
    };
    if (!graph.has_output(stage) &&
        std::none_of(graph.stages.begin(), graph.stages.end(), is_read_whole_by))
      stage.level = Level::inlined;
  }
  graph.reorder(Precedence(graph).sorted());
  return merged[0];
}

}  // namespace heddle::stages
