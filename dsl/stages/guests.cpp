#include "dsl/stages/guests.h"

#include "dsl/ir/host_values.h"
#include "dsl/ir/ir.h"
#include "dsl/stages/precedence.h"

namespace heddle::stages {

using namespace ir;

namespace {

Expr host_axis(size_t axis) {
  return variable(cat("host.axis", axis));
}

Hosted renamed(Hosted place, const Substitution& axes) {
  for (Expr& coordinate : place.index) coordinate = with_values(coordinate, axes);
  for (Expr* condition : {&place.exists, &place.is_first})
    *condition = with_values(*condition, axes);
  return place;
}

void check_kinds(const StageGraph& graph, const Stage& guest, const Stage& host) {
  for (const Stage* stage : {&guest, &host}) {
    const auto* reduction = stage->definition->as<Reduction>();
    if (reduction != nullptr ? !reduction->total_of.empty() : !stage->definition->is<Map>())
      refuse("store_with takes elementwise stages and reductions, and ", stage->name,
             " is neither");
    if (stage->hosted) refuse("store_with: ", stage->name, " is stored with another stage already");
  }
  if (&guest == &host) refuse("store_with: ", guest.name, " cannot be stored with itself");
  if (guest.is_scheduled || !graph.guests_of(guest).empty()) {
    refuse("store_with: ", guest.name, " will run in the loops of ", host.name,
           ", so it cannot have loops or guests of its own");
  }
}

Hosted place_for(const Stage& guest, Stage& host, const std::vector<int>& axes) {
  const Shape& domain = host.definition->domain;
  const Shape& shape = guest.tensor.shape();
  if (axes.size() != shape.size())
    refuse("store_with: ", guest.name, " has ", shape.size(), " axes, not ", axes.size());
  Hosted place{host.tensor, {}, const_true(), const_true()};
  std::set<int> named;
  for (size_t own = 0; own < axes.size(); ++own) {
    if (axes[own] < 0 && constant_value(shape[own]) == 1) {
      place.index.emplace_back(0);
      continue;
    }
    const bool is_free = axes[own] >= 0 && axes[own] < static_cast<int>(domain.size()) &&
                         named.insert(axes[own]).second;
    const bool is_shorter = is_free && guest.definition->is<Map>() &&
                            constant_value(shape[own] < domain[axes[own]]) == 1;
    if (!is_free || (!is_shorter && !same_expr(wide(shape[own]), wide(domain[axes[own]])))) {
      refuse("store_with: axis ", own, " of ", guest.name, " needs an axis of ", host.name,
             " to itself, of size ", host_text(shape[own]), ", and ", axes[own], " is none");
    }
    if (is_shorter) place.exists = both(place.exists, host_axis(axes[own]) < shape[own]);
    place.index.push_back(host_axis(axes[own]));
  }
  const int elements = host.definition->element_axes();
  const bool takes_terms = !named.empty() && *named.rbegin() >= elements;
  for (int axis = 0; axis < (takes_terms ? static_cast<int>(domain.size()) : elements); ++axis) {
    if (named.count(axis) > 0 || constant_value(domain[axis]) == 1) continue;
    place.is_first = both(place.is_first, host_axis(axis) == 0);
    host.limits.push_back({domain[axis] > 0, cat("axis ", axis, " of ", host.name,
                                                 ", which stores ", guest.name, ", is not empty")});
  }
  return place;
}

void redirect(Stage& reader, const Stage& from) {
  for (const Result& result : from.results) {
    if (!reader.reads(result.tensor)) continue;
    if (!reader.definition->body.defined())
      refuse("store_with: ", reader.name, " reads ", from.name, " before it would be stored");
    reader.definition = with_reads_of(*reader.definition, result.tensor,
                                      from.definition->reads[result.tensor.output()]);
  }
}

// Its loops stay as they are, since the copy has the same domain.
void take_work_out(StageGraph& graph, const Tensor& tensor) {
  Stage& stage = *graph.find(tensor);
  const std::shared_ptr<const Node> copy = stage.copy_of_work();
  stage.definition = copy;
  graph.insert_all(copy->reads, graph.position_of(tensor));
}

// What the kernel needs cannot wait for what it stores. A guest's work may need more in turn.
void read_work_instead(StageGraph& graph, const Tensor& host) {
  bool is_host_a_copy = false;
  while (true) {
    const std::vector<bool> needed = Precedence(graph).needed_by(*graph.find(host));
    bool has_changed = false;
    for (size_t at = 0; at < needed.size() && !has_changed; ++at) {
      Stage& reader = graph.stages[at];
      for (const Tensor& read : needed[at] ? reader.definition->reads : std::vector<Tensor>()) {
        const Stage* source = graph.find(read);
        const bool is_host = source == graph.find(host);
        if (!is_host && (source == nullptr || !source->hosted || source->hosted->host != host))
          continue;
        has_changed = true;
        if (!is_host || is_host_a_copy) {
          redirect(reader, *source);
        } else if (source->definition->is<Map>()) {
          take_work_out(graph, host);
          is_host_a_copy = true;
        } else {
          refuse("store_with: ", reader.name, " needs the result of ", source->name,
                 "; store the reduction with it instead");
        }
        break;
      }
    }
    if (!has_changed) return;
  }
}

}  // namespace

Tensor add_guest(StageGraph& graph, const Tensor& guest, const Tensor& host,
                 const std::vector<int>& axes) {
  check_kinds(graph, *graph.find(guest), *graph.find(host));
  // A refusal leaves the schedule as it was.
  StageGraph changed = graph;
  const Hosted place = place_for(*changed.find(guest), *changed.find(host), axes);
  const std::shared_ptr<const Node> copy = changed.find(guest)->copy_of_work();
  changed.redefine(guest, *copy);
  Stage& stage = *changed.find(guest);
  stage.hosted = place;
  stage.level = changed.find(host)->level = Level::root;
  if (copy->reads[0].node().is<Map>()) changed.find(copy->reads[0])->level = Level::inlined;
  read_work_instead(changed, place.host);
  changed.reorder(Precedence(changed).sorted());
  graph = std::move(changed);
  return copy->reads[guest.output()];
}

Hosted place_in(const Stage& host, const Stage& guest) {
  Substitution axes;
  for (const Halide::Var& axis : host.definition->axes) {
    const Expr kept = host_axis(axes.size());
    axes.emplace(kept.as<Variable>()->name, axis);
  }
  return renamed(guest.hosted.value(), axes);
}

Hosted kept_place(const Node& host, Hosted place) {
  Substitution axes;
  for (const Halide::Var& axis : host.axes) axes.emplace(axis.name(), host_axis(axes.size()));
  return renamed(std::move(place), axes);
}

bool is_stored_by_terms(const Stage& host, const Stage& guest) {
  const Node& node = *host.definition;
  const Expr index = bundle_of(place_in(host, guest).index);
  return std::any_of(node.axes.begin() + node.element_axes(), node.axes.end(),
                     [&](const Halide::Var& axis) { return depends_on(index, axis); });
}

}  // namespace heddle::stages
