// Compiling as calls come, for front ends that cannot make a user wait for every variant.
#pragma once

#include <heddle/schedule.h>

#include <mutex>

#include "dsl/module/foreign_call.h"

namespace heddle {

/// Many threads may use it at once.
class OnDemand {
 public:
  /// Without a schedule it takes the default, which is then made only if the disk cache misses.
  OnDemand(std::vector<Argument> arguments, std::optional<Schedule> schedule, Target target);

  /// A module with only the variant that `call` would take among all. Calls that take the same
  /// variant mostly get the same module. A call that does not fit the signature is refused.
  Module module_for(const CallArguments& call);

 private:
  struct Compiled {
    std::shared_ptr<const ModuleState> with_skipped_variants;
    Module module;
  };

  std::vector<Argument> arguments_;
  std::optional<Schedule> schedule_;
  Target target_;
  std::string key_;
  std::mutex mutex_;
  std::vector<Compiled> compiled_;
};

/// The placeholders that `outputs` are computed from.
std::vector<Tensor> placeholders_of(const std::vector<Tensor>& outputs);

/// Whether `in_place(input, output)` is allowed, where `output` is one of `outputs`.
bool can_run_in_place(const Tensor& input, const Tensor& output,
                      const std::vector<Tensor>& outputs);

/// The plan of these arguments with no variants, which says how their shapes follow from a call.
rt::Plan signature_of(const std::vector<Argument>& arguments);

/// A hash of what the outputs among `arguments` compute, which is the same in every process.
std::string definition_hash(const std::vector<Argument>& arguments);

}  // namespace heddle
