#include "schedules/tuner/keys.h"

#include <dlfcn.h>

#include <algorithm>

#include "dsl/ir/host_values.h"
#include "dsl/stages/fingerprint.h"
#include "dsl/stages/nest_text.h"
#include "dsl/support/hash.h"
#include "runtime/files.h"
#include "schedules/schedule_state.h"
#include "schedules/tuner/nests.h"
#include "schedules/tuner/version_1_text.h"

namespace heddle::tuner {
namespace {

Knobs as_hints(const Values& values) {
  Knobs knobs;
  for (const auto& [name, text] : values) knobs.emplace(name, text).first->second.is_hint = true;
  return knobs;
}

// Version 1 has this text too, and the names of the sizes in definition_hash.
std::string hash_of_default(const Tunable& op, const std::vector<Tensor>& placeholders,
                            int version) {
  const Probe probe(op.define(placeholders), {});
  std::string text = probe.hash_in(version);
  for (const auto& [name, choices] : probe.space) text += cat("\n", name, "=", join(choices, ","));
  return short_hash(text);
}

// The others get the default mapping when the schedule is completed.
void add_scheduled_stages(const Schedule& schedule, std::set<std::string>& names) {
  const auto& state = ScheduleAccess::state(schedule);
  for (const stages::Stage& stage : state.graph.stages) {
    if (stage.is_scheduled) names.insert(stage.name);
  }
  for (const auto& [condition, specialized] : state.specializations)
    add_scheduled_stages(specialized, names);
}

}  // namespace

Probe::Probe(const Definition& definition, const Values& given)
    : schedule(definition.scheduled(as_hints(given))), arguments(definition.arguments) {
  Completed completed = complete(schedule);
  graphs = std::move(completed.graphs);
  space = std::move(completed.knobs);
  for (const auto& [name, value] : given) {
    const auto knob = space.find(name);
    if (knob != space.end() && std::count(knob->second.begin(), knob->second.end(), value) > 0)
      values[name] = value;
  }
  hash = short_hash(stages::fingerprint(graphs, arguments));
}

std::vector<std::string> Probe::nests(Kernels which) const {
  std::set<std::string> by_hand;
  add_scheduled_stages(schedule, by_hand);
  std::string loops;
  for (const auto& [condition, graph, is_optional] : graphs) {
    for (const stages::Stage& stage : graph.stages) {
      if (stage.has_kernel() && (which == Kernels::all || by_hand.count(stage.name) > 0))
        loops += stages::nest_text(graph, stage);
    }
  }
  return nest_hashes(loops);
}

std::string Probe::hash_in(int version) const {
  if (version != 1) return hash;
  // Version 1 had no size classes.
  auto general = graphs;
  general.erase(std::remove_if(general.begin(), general.end(),
                               [](const auto& each) { return each.is_optional; }),
                general.end());
  return short_hash(version_1_text(general, arguments));
}

void Probe::stamp(Record& record) const {
  record.version = Record::kVersion;
  record.knobs = values;
  record.schedule = hash;
  record.nests = nests();
  record.compiler = this_compiler();
}

Values values_of(const Knobs& knobs) {
  Values values;
  for (const auto& [name, value] : knobs) values[name] = value.text;
  return values;
}

std::string definition_hash(const Tunable& op, const std::vector<Tensor>& placeholders,
                            int version) {
  std::vector<Tensor> symbolic;
  for (const Tensor& given : placeholders) {
    Shape shape;
    while (shape.size() < given.shape().size())
      shape.push_back(Size(cat("size", symbolic.size(), "_", shape.size())));
    symbolic.push_back(placeholder(given.name(), shape, given.type(), given.layout()));
  }
  try {
    return hash_of_default(op, symbolic, version);
  } catch (const std::exception&) {
    return hash_of_default(op, placeholders, version);
  }
}

const std::string& this_compiler() {
  static const std::string identity = []() -> std::string {
    Dl_info library{};
    try {
      if (dladdr(reinterpret_cast<void*>(this_compiler), &library) != 0)
        return short_hash(rt::read_file(library.dli_fname));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the library has moved since it loaded
    }
    return "unknown";
  }();
  return identity;
}

Record::Input input_of(const Tensor& placeholder) {
  Record::Input input{
      placeholder.name(), type_name(placeholder.type()), {}, {}, placeholder.layout()};
  for (const Expr& size : placeholder.shape()) {
    input.shape.push_back(known_value(size).value_or(0));
    input.symbols.push_back(known_value(size) ? "" : ir::host_text(size));
  }
  return input;
}

std::optional<std::vector<Tensor>> placeholders_of(const Record& record,
                                                   const std::vector<Tensor>& like) {
  std::vector<Tensor> placeholders;
  try {
    for (const Record::Input& input : record.inputs) {
      Shape shape;
      for (size_t axis = 0; axis < input.shape.size(); ++axis)
        shape.push_back(input.symbols[axis].empty() ? Expr(input.shape[axis])
                                                    : Size(input.symbols[axis]));
      placeholders.push_back(
          placeholder(input.name, shape, like.at(placeholders.size()).type(), input.layout));
    }
  } catch (const Error&) {
    return std::nullopt;
  }
  return placeholders;
}

}  // namespace heddle::tuner
