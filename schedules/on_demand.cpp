#include "schedules/on_demand.h"

#include "dsl/lower/signature.h"
#include "dsl/module/compile.h"
#include "dsl/module/module_state.h"
#include "dsl/stages/fingerprint.h"
#include "dsl/stages/in_place.h"
#include "dsl/support/hash.h"
#include "runtime/link.h"
#include "schedules/schedule_state.h"

namespace heddle {
namespace {

std::vector<Tensor> outputs_among(const std::vector<Argument>& arguments) {
  std::vector<Tensor> outputs;
  for (const Argument& argument : arguments) {
    if (argument.output) outputs.push_back(*argument.output);
  }
  return outputs;
}

std::vector<stages::Specialization> unscheduled(const std::vector<Argument>& arguments) {
  return {{ir::const_true(), stages::StageGraph(outputs_among(arguments))}};
}

bool takes(const ModuleState& state, const CallArguments& call) {
  return choose_variant(state.plan, call).variant == state.plan.variants.size() - 1;
}

// It takes the backend of the cpu target, which holds the kernels of that variant alone.
Module with_last_variant(ModuleState& whole) {
  auto state = std::make_shared<ModuleState>(
      ModuleState{whole.target, whole.plan, whole.sources, whole.kernels, nullptr});
  state->plan.variants = {whole.plan.variants.back()};
  rt::link(state->plan);
  state->backend = whole.target.kind == Target::Kind::cpu ? std::move(whole.backend)
                                                          : execute::make_cuda_backend(state->plan);
  return Module(state);
}

}  // namespace

OnDemand::OnDemand(std::vector<Argument> arguments, std::optional<Schedule> schedule, Target target)
    : arguments_(std::move(arguments)),
      schedule_(std::move(schedule)),
      target_(std::move(target)),
      key_(schedule_ ? hash(stages::fingerprint(complete(*schedule_).graphs, arguments_))
                     : "default " + definition_hash(arguments_)) {}

Module OnDemand::module_for(const CallArguments& call) {
  const std::scoped_lock lock(mutex_);
  if (target_.kind == Target::Kind::sim) {
    // It compiles a variant's code only when it first runs.
    if (!schedule_) schedule_ = default_schedule(outputs_among(arguments_));
    if (compiled_.empty()) compiled_.push_back({nullptr, build(*schedule_, arguments_, target_)});
    missing_outputs(compiled_[0].module, call);
    return compiled_[0].module;
  }
  for (const auto& [state, module] : compiled_) {
    if (takes(*state, call)) return module;
  }
  if (target_.kind == Target::Kind::cpu) {  // it has a schedule and a cache of its own
    const auto state = compile_for_call(unscheduled(arguments_), arguments_, target_, call);
    return compiled_.emplace_back(Compiled{state, with_last_variant(*state)}).module;
  }
  const auto compile = [&] {
    if (!schedule_) schedule_ = default_schedule(outputs_among(arguments_));
    return compile_for_call(complete(*schedule_).graphs, arguments_, target_, call);
  };
  // The cache numbers an operator's modules as they were made, so the first that is missing is
  // ours.
  for (int number = 0;; ++number) {
    const auto state = cached_module(cat("on demand ", number, " ", key_), target_, compile);
    if (takes(*state, call))
      return compiled_.emplace_back(Compiled{state, with_last_variant(*state)}).module;
  }
}

std::vector<Tensor> placeholders_of(const std::vector<Tensor>& outputs) {
  return stages::StageGraph(outputs).inputs;
}

bool can_run_in_place(const Tensor& input, const Tensor& output,
                      const std::vector<Tensor>& outputs) {
  return stages::can_overwrite(in_place(input, output), outputs);
}

rt::Plan signature_of(const std::vector<Argument>& arguments) {
  return lower::Signature(unscheduled(arguments), arguments).start_plan(ir::wide(0));
}

std::string definition_hash(const std::vector<Argument>& arguments) {
  return hash(stages::fingerprint(unscheduled(arguments), arguments));
}

}  // namespace heddle
