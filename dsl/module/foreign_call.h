// Calls on tensors that another library owns.
#pragma once

#include <heddle/module.h>

namespace heddle {

namespace rt {
struct Plan;
}

/// As for heddle_call, but an output that is yet to be allocated is a null tensor.
using CallArguments = std::vector<heddle_arg>;

struct MissingOutput {
  size_t parameter = 0;
  Array::Sizes shape, strides;
};
/// Refuses arguments that do not fit the signature.
std::vector<MissingOutput> missing_outputs(const Module& module, const CallArguments& call);

struct VariantChoice {
  std::optional<size_t> variant;
  std::string unmet;  // without one, a guard of the last
};
/// It reads no data, and takes missing outputs to be dense and aligned.
VariantChoice choose_variant(const rt::Plan& plan, CallArguments call);

/// For each parameter, whether it is a scalar whose value may decide a shape or the variant.
std::vector<bool> scalars_read_by_host(const Module& module);

/// Module::call, on tensors in host memory.
void call_on_host(const Module& module, const CallArguments& call);

}  // namespace heddle
