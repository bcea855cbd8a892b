// The rule of each kind of node.
#include "dsl/graph/bounds/read_bounds.h"
#include "dsl/graph/definitions.h"
#include "dsl/ir/host_values.h"
#include "dsl/ir/intrinsics.h"
#include "dsl/ops/gradients/reductions.h"
#include "dsl/ops/gradients/scans.h"

namespace heddle::autodiff {

using namespace ir;
using graph::Node;
using Roots = std::vector<std::pair<Expr, Seed>>;

namespace {

Domain domain_of(const Node& node) {
  return autodiff::domain_of(node.axes, node.domain);
}

Roots at_own_place(const Node& node, const Values& outputs, const Outcomes& outcomes) {
  Roots roots;
  for (size_t k = 0; k < outcomes.size(); ++k) {
    if (const auto& gradient = outcomes[k].gradient)
      roots.emplace_back(outputs[k], gradient->at(node.coordinates()));
  }
  return roots;
}

void of_map(const Node& node, const Outcomes& outcomes, Tape& tape) {
  tape.flow(node.name(), in_memory_order(domain_of(node), node.layout()),
            at_own_place(node, values_of(node.body), outcomes));
}

void of_scan(const Node& node, const Outcomes& outcomes, Tape& tape) {
  const Values outputs = node.reducer()->results(state_variables(*node.reducer()));
  pull_back_scan(node, node.scanned(), at_own_place(node, outputs, outcomes), tape);
}

void of_reduction(const Node& node, const Outcomes& outcomes, Tape& tape) {
  const graph::TracedReducer& reducer = *node.reducer();
  const Domain all = domain_of(node);
  const Domain kept(all.begin(), all.begin() + node.rank()),
      over(all.begin() + node.rank(), all.end());
  const Values state = state_variables(reducer);
  const auto combined = [&](const std::string& name, const TupleReducer& other,
                            const Values& terms) {
    const auto at = [&](const Index& i) { return at_point(terms, all, i); };
    return reduce(name, node.shape(), extents_of(over), other, at, node.layout());
  };
  bool has_windows = false;
  for (const graph::Read& read : graph::reads_in(node.body)) {
    for (const Expr& coordinate : read.index)
      has_windows = has_windows || (moves_with(coordinate, kept) && moves_with(coordinate, over));
  }
  // A reduction is the last place of a scan.
  const auto in_general = [&](const std::vector<std::optional<Gradient>>& gradients) {
    Guard is_last;
    for (const Axis& axis : over) is_last.push_back({axis.var == axis.extent - 1});
    Roots roots;
    for (size_t i = 0; i < state.size(); ++i) {
      if (gradients[i])
        roots.emplace_back(state[i], gradients[i]->at(coordinates_of(kept), is_last));
    }
    pull_back_scan(node, {node.rank(), static_cast<int>(all.size())}, roots, tape);
  };
  pull_back_combination(
      {node.name(), reducer, in_memory_order(all, node.layout()), Guard(),
       term_state(node, node.body), row_major_position(coordinates_of(over), extents_of(over)),
       coordinates_of(kept), kept, node.layout(), reducer.results(state), combined, in_general,
       product(extents_of(over)), has_windows},
      outcomes, tape);
}

void of_placement(const Node& node, const Outcomes& outcomes, Tape& tape) {
  const std::vector<Placed> entries = graph::unpack_entries(node.body);
  const Domain domain = domain_of(node);
  Roots roots;
  for (size_t k = 0; k < outcomes.size(); ++k) {
    if (!outcomes[k].gradient) continue;
    const Gradient& gradient = *outcomes[k].gradient;
    const Placed& entry = entries[k];
    roots.emplace_back(entry.value, gradient.at_checked(entry.index, {{entry.condition, true}}));

    const auto [background, base] = node.as<graph::Placement>()->starts[k];
    if (!background || !tape.is_active(*background)) continue;
    const Tensor start = base.value_or(*background);
    if (node.adds_atomically()) {
      tape.add(start, gradient);
      continue;
    }
    const auto cleared = [&](const Index& i) {
      return Placed{at_point({entry.condition}, domain, i)[0], at_point(entry.index, domain, i),
                    heddle::cast(gradient.tensor.type(), 0)};
    };
    tape.add(start,
             {place_into("grad_" + start.name(), gradient.tensor, node.domain, cleared), true});
  }
  tape.flow(node.name(), domain, roots);
}

void of_row_sort(const Node& node, const Outcomes& outcomes, Tape& tape) {
  const Tensor places = outcomes[1].tensor.value_or(graph::tensor_of(node.shared_from_this(), 1));
  const Domain domain = autodiff::domain_of(node.shape());
  Index from = coordinates_of(domain);
  const Seed seed = outcomes[0].gradient->at(from);
  from[node.as<graph::RowSort>()->axis] = cast(i32, places(coordinates_of(domain)));
  tape.add(node.reads.at(0), {node.name(), in_memory_order(domain, node.layout()), from, seed});
}

}  // namespace

std::vector<Requirement> requirements_of(const Node& node) {
  std::vector<Requirement> all;
  if (node.body.defined()) all = read_requirements(node);
  all.insert(all.end(), node.requirements.begin(), node.requirements.end());
  for (const graph::Output& output : node.outputs)
    all.insert(all.end(), output.requirements.begin(), output.requirements.end());
  return all;
}

Step step_of_node(const Node& node) {
  Step step{{}, node.reads, [&node] { return requirements_of(node); }, {}};
  for (const graph::Output& output : node.outputs) step.outputs.push_back(output.id);
  if (const auto* placement = node.as<graph::Placement>()) {
    for (const auto& [background, base] : placement->starts) {
      if (background) step.reads.push_back(*background);
    }
  }
  step.backward = [&node](const Outcomes& outcomes, Tape& tape) {
    if (node.is<graph::Map>()) return of_map(node, outcomes, tape);
    if (node.is<graph::Reduction>()) return of_reduction(node, outcomes, tape);
    if (node.is<graph::Scan>()) return of_scan(node, outcomes, tape);
    if (node.is<graph::Placement>()) return of_placement(node, outcomes, tape);
    if (node.is<graph::RowSort>()) return of_row_sort(node, outcomes, tape);
    refuse_without_rule(node.name(), node.is<graph::HandWritten>() ? "hand-written Halide"
                                                                   : "a kernel of Heddle's own");
  };
  return step;
}

}  // namespace heddle::autodiff
