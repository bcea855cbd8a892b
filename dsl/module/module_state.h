#pragma once

#include <heddle/module.h>

#include "dsl/execute/backend.h"
#include "runtime/plan.h"

namespace heddle {

struct ModuleState {
  Target target;
  rt::Plan plan;
  /// The kernels of each variant, as CUDA C++. A loaded bundle and the `cpu` target have none.
  std::vector<std::string> sources;
  std::vector<std::vector<KernelInfo>> kernels;
  std::unique_ptr<execute::Backend> backend;
  std::string explanation = {};
  /// Lowers it again for Module::ir. Only a module with sources has this.
  std::function<std::string(const std::string& after, const std::string& variant)> trace = {};
};

/// The `cuda` module that this library made of `key` before, or else that of `make`.
std::shared_ptr<ModuleState> cached_module(
    const std::string& key, const Target& target,
    const std::function<std::shared_ptr<ModuleState>()>& make);

std::string describe_plan(const rt::Plan& plan, const Target& target);
std::string summarize_plan(const rt::Plan& plan, const Target& target);
std::string describe_call(const rt::Plan& plan, const std::vector<heddle_arg>& args);

}  // namespace heddle
