#include "dsl/module/foreign_call.h"

#include "dsl/module/module_state.h"

namespace heddle {
namespace {

std::vector<MissingOutput> missing_outputs(const rt::Plan& plan, const CallArguments& call) {
  const rt::Call query(plan, call.data(), call.size());
  std::vector<MissingOutput> missing;
  for (size_t i = 0; i < call.size(); ++i) {
    if (plan.parameters[i].role != HEDDLE_OUTPUT || call[i].value.tensor != nullptr) continue;
    const Array::Sizes sizes(plan.parameters[i].shape.size());
    MissingOutput& output = missing.emplace_back(MissingOutput{i, sizes, sizes});
    query.output_shape(i, output.shape.data(), output.strides.data());
  }
  return missing;
}

}  // namespace

std::vector<MissingOutput> missing_outputs(const Module& module, const CallArguments& call) {
  return missing_outputs(module.state().plan, call);
}

VariantChoice choose_variant(const rt::Plan& plan, CallArguments call) {
  std::vector<MissingOutput> missing = missing_outputs(plan, call);
  std::vector<DLTensor> stand_ins(call.size());
  for (auto& [at, shape, strides] : missing) {
    stand_ins[at] = {nullptr,
                     {kDLCPU, 0},
                     static_cast<int32_t>(shape.size()),
                     plan.parameters[at].dtype,
                     shape.data(),
                     strides.data(),
                     0};
    call[at].value.tensor = &stand_ins[at];
  }
  rt::Evaluator values(plan, call.data());
  values.decide(plan.linked.signature);
  for (size_t variant = 0; variant < plan.variants.size(); ++variant) {
    if (values.decide(plan.linked.variants[variant])) return {variant, ""};
  }
  return {std::nullopt, values.explain(plan.variants.back().guards)};
}

std::vector<bool> scalars_read_by_host(const Module& module) {
  std::vector<bool> all;
  for (const rt::Parameter& each : module.state().plan.parameters) all.push_back(each.read_by_host);
  return all;
}

void call_on_host(const Module& module, const CallArguments& call) {
  execute::Report report;
  module.state().backend->call(module.state().plan, call, report);
}

}  // namespace heddle
