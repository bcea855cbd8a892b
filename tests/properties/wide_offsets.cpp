#include "tests/properties/wide_offsets.h"

#include "dsl/module/module_state.h"
#include "runtime/link.h"

namespace heddle::test::pipelines {

Module without_narrow_variants(const Module& module) {
  auto state = std::make_shared<ModuleState>();
  const ModuleState& whole = module.state();
  state->target = whole.target;
  state->plan = whole.plan;
  state->plan.variants.clear();
  for (size_t i = 0; i < whole.sources.size(); ++i) {
    const std::string& name = whole.plan.variants[i].name;
    if (name.find("dense") != std::string::npos && name.find("large") == std::string::npos)
      continue;
    state->plan.variants.push_back(whole.plan.variants[i]);
    state->sources.push_back(whole.sources[i]);
  }
  rt::link(state->plan);
  state->backend = execute::make_sim_backend(state->sources);  // a GPU gets only the bundle
  return Module(state);
}

}  // namespace heddle::test::pipelines
