// What ties a record to the code that it measured.
#pragma once

#include <heddle/tune.h>

#include "dsl/stages/stage_graph.h"
#include "schedules/tuner/search.h"

namespace heddle::tuner {

/// A definition's schedule for some values of its knobs. Values that do not apply are left out.
struct Probe {
  Probe(const Definition& definition, const Values& given);

  enum class Kernels { all, scheduled_by_hand };
  std::vector<std::string> nests(Kernels which = Kernels::all) const;
  /// What `hash` is in this version of the records.
  std::string hash_in(int version) const;
  /// Makes it a record of this schedule, as this build would write it.
  void stamp(Record& record) const;

  Schedule schedule;
  std::vector<Argument> arguments;
  std::vector<stages::Specialization> graphs;
  Space space;
  Values values;
  std::string hash;
};

Values values_of(const Knobs& knobs);

/// The same for every shape, if the operator can be defined on symbolic sizes.
std::string definition_hash(const Tunable& op, const std::vector<Tensor>& placeholders,
                            int version = Record::kVersion);
/// Differs between any two builds of the library.
const std::string& this_compiler();

/// Sizes that are not constant are 0.
Record::Input input_of(const Tensor& placeholder);
/// The placeholders of a record of the same operator, unless its shapes are impossible.
std::optional<std::vector<Tensor>> placeholders_of(const Record& record,
                                                   const std::vector<Tensor>& like);

}  // namespace heddle::tuner
