#include "schedules/tuner/keys.h"

#include <algorithm>

#include "dsl/hash.h"
#include "dsl/lower/fingerprint.h"
#include "dsl/lower/host_values.h"
#include "schedules/schedule_state.h"

namespace heddle {

Schedule Definition::scheduled(const Knobs& knobs) const {
  if (schedule) return schedule(knobs);
  std::vector<Tensor> outputs;
  for (const Argument& argument : arguments) {
    if (argument.output) outputs.push_back(*argument.output);
  }
  return default_schedule(outputs, knobs);
}

namespace tuner {
namespace {

Knobs as_hints(const Values& values) {
  Knobs knobs;
  for (const auto& [name, text] : values) knobs.emplace(name, text).first->second.is_hint = true;
  return knobs;
}

std::string hash_of_default(const Tunable& op, const std::vector<Tensor>& placeholders) {
  const Probe probe(op.define(placeholders), {});
  std::string text = probe.hash;
  for (const auto& [name, choices] : probe.space) text += cat("\n", name, "=", join(choices, ","));
  return short_hash(text);
}

}  // namespace

Probe::Probe(const Definition& definition, const Values& given)
    : schedule(definition.scheduled(as_hints(given))) {
  Completed completed = complete(schedule);
  graphs = std::move(completed.graphs);
  space = std::move(completed.knobs);
  for (const auto& [name, value] : given) {
    const auto knob = space.find(name);
    if (knob != space.end() && std::count(knob->second.begin(), knob->second.end(), value) > 0)
      values[name] = value;
  }
  hash = short_hash(lower::fingerprint(graphs, definition.arguments));
}

Values values_of(const Knobs& knobs) {
  Values values;
  for (const auto& [name, value] : knobs) values[name] = value.text;
  return values;
}

std::string definition_hash(const Tunable& op, const std::vector<Tensor>& placeholders) {
  std::vector<Tensor> symbolic;
  for (const Tensor& given : placeholders) {
    Shape shape;
    while (shape.size() < given.shape().size())
      shape.push_back(Size(cat("size", symbolic.size(), "_", shape.size())));
    symbolic.push_back(placeholder(given.name(), shape, given.type(), given.layout()));
  }
  try {
    return hash_of_default(op, symbolic);
  } catch (const std::exception&) {
    return hash_of_default(op, placeholders);
  }
}

Record::Input input_of(const Tensor& placeholder) {
  Record::Input input{
      placeholder.name(), type_name(placeholder.type()), {}, {}, placeholder.layout()};
  for (const Expr& size : placeholder.shape()) {
    input.shape.push_back(known_value(size).value_or(0));
    input.symbols.push_back(known_value(size) ? "" : lower::host_text(size));
  }
  return input;
}

std::vector<Tensor> placeholders_of(const Record& record, const std::vector<Tensor>& like) {
  std::vector<Tensor> placeholders;
  for (const Record::Input& input : record.inputs) {
    Shape shape;
    for (size_t axis = 0; axis < input.shape.size(); ++axis)
      shape.push_back(input.symbols[axis].empty() ? Expr(input.shape[axis])
                                                  : Size(input.symbols[axis]));
    placeholders.push_back(
        placeholder(input.name, shape, like.at(placeholders.size()).type(), input.layout));
  }
  return placeholders;
}

}  // namespace tuner
}  // namespace heddle
