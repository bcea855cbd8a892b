#include <heddle/gradients.h>
#include <heddle/registry.h>

#include "dsl/ops/registry/families.h"

namespace heddle::registry {
namespace {

// An entry lists its tensors before it knows its outputs, so there is room for this many.
constexpr size_t kMostOutputs = 8;

std::string gradient_name(size_t output) {
  return output == 0 ? "grad_out" : cat("grad_out_", output + 1);
}

Applied define_gradient(const Entry& forward, const std::vector<Tensor>& all,
                        const Options& options) {
  std::vector<Tensor> own, inputs, outputs, given;
  for (const std::string& name : forward.tensors) {
    const std::optional<Tensor> tensor = find_named(all, name);
    if (tensor) own.push_back(*tensor);
    if (tensor && tensor->type().is_float()) inputs.push_back(*tensor);
  }
  const Applied applied = forward.define(own, options);
  std::vector<std::string> names;
  for (const Argument& output : applied.outputs) {
    if (!output.output->type().is_float()) continue;
    outputs.push_back(*output.output);
    names.push_back(gradient_name(names.size()));
    if (const auto gradient = find_named(all, names.back())) given.push_back(*gradient);
  }
  if (inputs.empty() || outputs.empty())
    refuse_value(forward.name, " has no gradient, since it does not make floats from floats");
  if (given.size() != outputs.size() || own.size() + given.size() != all.size()) {
    refuse_value("the gradient of ", forward.name,
                 " takes one tensor for each float output: ", join(names, ", "));
  }
  const std::vector<Tensor> derived = gradients(outputs, given, inputs);
  Applied backward{applied.scalars, {}, applied.values};
  for (size_t i = 0; i < inputs.size(); ++i)
    backward.outputs.emplace_back("grad_" + inputs[i].name(), derived[i]);
  return backward;
}

}  // namespace

Entry gradient_of(const Entry& forward) {
  Entry backward = forward;
  backward.name += "_gradient";
  backward.summary = cat("The gradients of the float tensors of ", forward.name, ".");
  backward.only_moves_data = false;
  for (size_t output = 0; output < kMostOutputs; ++output) {
    backward.tensors.push_back(gradient_name(output));
    if (output > 0) backward.optional.push_back(gradient_name(output));
  }
  backward.define = [forward](const std::vector<Tensor>& all, const Options& options) {
    return define_gradient(forward, all, options);
  };
  return backward;
}

}  // namespace heddle::registry
