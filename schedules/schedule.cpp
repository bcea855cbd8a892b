// The directives that add stages, and the way from a schedule to a module.
#include <heddle/schedule.h>

#include <algorithm>

#include "dsl/graph/definitions.h"
#include "dsl/ir/host_values.h"
#include "dsl/ir/intrinsics.h"
#include "dsl/module/compile.h"
#include "dsl/stages/guests.h"
#include "dsl/stages/nest_text.h"
#include "dsl/stages/precedence.h"
#include "dsl/stages/rfactor.h"
#include "dsl/stages/siblings.h"
#include "schedules/schedule_state.h"

namespace heddle {
namespace {

void check_untouched(const stages::Stage& stage, const char* directive) {
  if (stage.is_scheduled || !stage.definition->body.defined() ||
      stage.definition->is<graph::Placement>()) {
    refuse("stage ", stage.name, ": ", directive,
           " starts its loops afresh, so it must come before the ",
           "directives on them, and does not take a placement or a hand-written pipeline");
  }
}

// The first release mapped the entries of a sort and the chunks of segments with these knobs. They
// now have no effect there, but a program that gives them must still build.
bool was_read_once(const std::string& knob, const Schedule& schedule) {
  static const std::set<std::string> kKnobs{"blocks",          "fold_vectors", "prefetch_kb",
                                            "prefetch_rounds", "threads",      "vector_bytes",
                                            "vectors"};
  const std::vector<stages::Stage>& all = ScheduleAccess::state(schedule).graph.stages;
  const auto loops_over_data = [](const stages::Stage& stage) {
    return stage.definition->is<graph::Sort>() ||
           ir::calls(stage.definition->body, ir::Intrinsic::pieces);
  };
  return kKnobs.count(knob) > 0 && std::any_of(all.begin(), all.end(), loops_over_data);
}

// Depth first, so that a specialization's own specializations come before it.
void flatten(Schedule& schedule, const Expr& condition, std::vector<stages::Specialization>& graphs,
             KnobChoices& knobs_read) {
  auto& state = ScheduleAccess::state(schedule);
  sum_without_sorting(schedule);
  for (auto& [inner, specialized] : state.specializations) {
    flatten(specialized, known_value(condition) == 1 ? inner : condition && inner, graphs,
            knobs_read);
  }
  map_unscheduled(schedule);
  move_checks_beside(schedule);
  knobs_read.insert(state.knobs_read.begin(), state.knobs_read.end());
  if (known_value(condition) != 0) graphs.push_back({condition, state.graph, state.is_optional});
}

}  // namespace

Schedule::Schedule(const std::vector<Tensor>& outputs, Knobs knobs)
    : state_(std::make_unique<State>(State{stages::StageGraph(outputs), std::move(knobs)})) {}

Schedule::Schedule(const Tensor& output, Knobs knobs)
    : Schedule(std::vector{output}, std::move(knobs)) {}

Schedule::Schedule(const Schedule& other) : state_(std::make_unique<State>(*other.state_)) {}

Schedule& Schedule::operator=(const Schedule& other) {
  if (this != &other) *state_ = State(*other.state_);
  return *this;
}

Schedule::~Schedule() = default;

Stage Schedule::operator[](const Tensor& tensor) {
  if (state_->graph.find(tensor) == nullptr) {
    refuse(tensor.name(),
           " is no stage of this schedule: it is a placeholder, or no output reads it");
  }
  return {state_->graph, state_->graph.find(tensor)->tensor};
}

std::string Schedule::choice(const std::string& name, const std::vector<std::string>& choices) {
  if (choices.empty()) refuse("knob ", name, " has no choices");
  std::vector<std::string>& known = state_->knobs_read[name];
  for (const std::string& each : choices) {
    if (std::count(known.begin(), known.end(), each) == 0) known.push_back(each);
  }
  const auto given = state_->knobs.find(name);
  if (given == state_->knobs.end()) return choices[0];
  const KnobValue& value = given->second;
  if (std::count(choices.begin(), choices.end(), value.text) > 0) return value.text;
  if (!value.is_hint)
    refuse("knob ", name, " is one of ", join(choices, ", "), ", not ", value.text);
  return choices[0];
}

int Schedule::knob(const std::string& name, const std::vector<int>& choices) {
  std::vector<std::string> texts;
  texts.reserve(choices.size());
  for (const int each : choices) texts.push_back(std::to_string(each));
  return std::stoi(choice(name, texts));
}

void Schedule::constrain(bool holds, const std::string& rule) const {
  if (holds) return;
  const auto text = [](const auto& knob) { return knob.first + "=" + knob.second.text; };
  refuse("the knobs ", state_->knobs.empty() ? "as they start" : join(state_->knobs, " ", text),
         " break a constraint: ", rule);
}

Tensor Schedule::cache_read(const Tensor& source, Memory memory,
                            const std::vector<Tensor>& readers) {
  return cache_read(source, memory, readers, source.layout());
}

Tensor Schedule::cache_read(const Tensor& source, Memory memory, const std::vector<Tensor>& readers,
                            const Layout& layout) {
  stages::StageGraph& graph = state_->graph;
  const auto reads_source = [&](const stages::Stage& stage) {
    return stage.definition->body.defined() && stage.reads(source);
  };
  for (const Tensor& reader : readers) {
    if (!reads_source((*this)[reader].data())) {
      refuse("cache_read: ", reader.name(), " does not read ", source.name(), " itself");
    }
  }
  Tensor cache = compute(
      source.name() + "_cache", source.shape(), [&](const Index& i) { return source(i); }, layout);
  size_t first = graph.stages.size();
  for (stages::Stage& stage : graph.stages) {
    const bool is_named =
        readers.empty() || std::any_of(readers.begin(), readers.end(), [&](const Tensor& reader) {
          return graph.find(reader) == &stage;
        });
    if (!is_named || !reads_source(stage)) continue;
    stage.definition = graph::with_reads_of(*stage.definition, source, cache);
    first = std::min(first, graph.position_of(stage.tensor));
  }
  if (first == graph.stages.size())
    refuse("cache_read: no stage of this schedule reads ", source.name());
  graph.insert(cache, first).memory = memory;
  return cache;
}

Tensor Schedule::cache_write(const Tensor& tensor, Memory memory) {
  stages::Stage& stage = (*this)[tensor].data();
  check_untouched(stage, "cache_write");
  if (stage.hosted || !state_->graph.guests_of(stage).empty())
    refuse("stage ", stage.name, ": cache_write must come before store_with");
  const std::shared_ptr<const graph::Node> copy = stage.copy_of_work();
  state_->graph.redefine(tensor, *copy);
  state_->graph.find(copy->reads[0])->memory = memory;
  return copy->reads[tensor.output()];
}

Tensor Schedule::rfactor(const Loop& loop) {
  const Stage view = (*this)[loop.stage];
  const int id = view.live(loop, "rfactor");
  const stages::Stage& stage = view.data();
  const auto is_marked_term = [](const stages::LoopData& each) {
    return each.reduces && each.binding != stages::Binding::serial;
  };
  const auto is_inside = [&](const stages::Stage& other) {
    return other.level == stages::Level::attached && other.parent == loop.stage;
  };
  const std::vector<stages::Stage>& all = state_->graph.stages;
  if (std::any_of(stage.loops.begin(), stage.loops.end(), is_marked_term) ||
      std::any_of(all.begin(), all.end(), is_inside) || !stage.prefetches.empty()) {
    refuse("stage ", stage.name,
           ": rfactor moves its terms to a new stage, so it must come before ",
           "any loop over them is bound, unrolled or vectorized, and before a prefetch or a ",
           "compute_at in this one");
  }
  const stages::Factored factored = stages::rfactor(stage, id);
  stages::StageGraph& graph = state_->graph;
  // What was stored with the terms goes where they go.
  const std::vector<const stages::Stage*> guests = graph.guests_of(stage);
  for (const stages::Stage* guest : guests) {
    if (!stages::is_stored_by_terms(stage, *guest)) continue;
    stages::Hosted place = stages::place_in(stage, *guest);
    const auto moved = [&](const Expr& e) {
      return graph::at_index(*stage.definition, e, factored.origin);
    };
    for (Expr& coordinate : place.index) coordinate = moved(coordinate);
    place = {factored.partial[0], place.index, ir::both(factored.is_term, moved(place.exists)),
             moved(place.is_first)};
    graph.find(guest->tensor)->hosted = stages::kept_place(factored.partial[0].node(), place);
  }
  view.data().redefine_over(id, factored.total.node().shared_from_this());
  graph.insert_all(factored.partial, graph.position_of(loop.stage));
  if (!guests.empty()) graph.reorder(stages::Precedence(graph).sorted());
  return factored.partial[0];
}

Tensor Schedule::store_with(const Tensor& guest, const Tensor& host, std::vector<int> axes) {
  const Tensor own = (*this)[guest].data().tensor;
  if (axes.empty()) axes = checked_layout({}, guest.rank(), guest.name());
  const Tensor work = stages::add_guest(state_->graph, own, (*this)[host].data().tensor, axes);
  return graph::tensor_of(work.node().shared_from_this(), guest.output());
}

Tensor Schedule::reduce_together(const std::vector<Tensor>& reductions) {
  std::vector<Tensor> own;
  own.reserve(reductions.size());
  for (const Tensor& each : reductions) own.push_back((*this)[each].data().tensor);
  return stages::merge_reductions(state_->graph, own);
}

Schedule& Schedule::specialize(const Expr& condition) {
  if (!condition.defined() || !condition.type().is_bool() ||
      !ir::depends_on_parameters_only(condition)) {
    refuse("specialize takes a condition on Sizes and integer Scalars");
  }
  Schedule copy = *this;
  copy.state_->specializations.clear();
  return state_->specializations.emplace_back(condition, copy).second;
}

std::string Schedule::loops() const {
  return stages::nest_text(state_->graph);
}

std::string Schedule::explain() const {
  return stages::explanation(complete(*this).graphs);
}

Completed complete(const Schedule& schedule) {
  Schedule copy = schedule;
  Completed completed;
  auto& [graphs, knobs_read] = completed;
  flatten(copy, Halide::cast(boolean, 1), graphs, knobs_read);
  for (const auto& [name, value] : ScheduleAccess::state(schedule).knobs) {
    if (knobs_read.count(name) > 0 || value.is_hint || was_read_once(name, schedule)) continue;
    refuse("the schedule has no knob ", name, "; it has ",
           knobs_read.empty() ? "none" : join(knobs_read, ", ", [](const auto& knob) {
             return knob.first;
           }));
  }
  const auto always =
      std::find_if(graphs.begin(), graphs.end(), [](const stages::Specialization& graph) {
        return known_value(graph.condition) == 1 && !graph.is_optional &&
               !graph.graph.uses_clusters();
      });
  if (always != graphs.end()) graphs.erase(always + 1, graphs.end());
  return completed;
}

Module build(const Schedule& schedule, const std::vector<Argument>& arguments,
             const Target& target) {
  return compile(complete(schedule).graphs, arguments, target);
}

}  // namespace heddle
