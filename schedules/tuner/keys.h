// What ties a record to the code that it measured.
#pragma once

#include <heddle/tune.h>

#include "dsl/lower/stage_graph.h"
#include "schedules/tuner/search.h"

namespace heddle::tuner {

/// A definition's schedule for some values of its knobs. Values that do not apply are left out.
struct Probe {
  Probe(const Definition& definition, const Values& given);

  Schedule schedule;
  std::vector<lower::Specialization> graphs;
  Space space;
  Values values;
  std::string hash;
};

Values values_of(const Knobs& knobs);

/// The same for every shape, if the operator can be defined on symbolic sizes.
std::string definition_hash(const Tunable& op, const std::vector<Tensor>& placeholders);

/// Sizes that are not constant are 0.
Record::Input input_of(const Tensor& placeholder);
/// The placeholders of a record of the same operator.
std::vector<Tensor> placeholders_of(const Record& record, const std::vector<Tensor>& like);

}  // namespace heddle::tuner
