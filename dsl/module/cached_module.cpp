#include "dsl/codegen/nvrtc.h"
#include "dsl/module/module_state.h"
#include "dsl/support/cache.h"
#include "runtime/bundle.h"
#include "runtime/text.h"

namespace heddle {
namespace {

// The bundle, then for each variant its source and a line for each kernel.
CacheEntry entry_of(const ModuleState& state) {
  CacheEntry entry{rt::encode_bundle(state.plan)};
  for (size_t variant = 0; variant < state.sources.size(); ++variant) {
    entry.push_back(state.sources[variant]);
    entry.push_back(join(state.kernels[variant], "", [](const KernelInfo& k) {
      return cat(k.name, " ", k.variant, " ", k.threads, " ", k.shared_bytes.value_or(-1), " ",
                 k.block_shape, "\n");
    }));
  }
  return entry;
}

std::shared_ptr<ModuleState> module_of(const CacheEntry& entry, const Target& target) {
  auto state = std::make_shared<ModuleState>();
  state->target = target;
  state->plan = rt::decode_bundle(entry[0], "a cached module");
  for (size_t at = 1; at < entry.size(); at += 2) {
    state->sources.push_back(entry[at]);
    std::vector<KernelInfo>& kernels = state->kernels.emplace_back();
    std::istringstream lines(entry[at + 1]);
    KernelInfo k;
    for (int64_t shared = 0; std::getline(
             lines >> k.name >> k.variant >> k.threads >> shared >> std::ws, k.block_shape);) {
      k.shared_bytes = shared < 0 ? std::nullopt : std::optional(shared);
      kernels.push_back(k);
    }
  }
  state->backend = execute::make_cuda_backend(state->plan);
  return state;
}

}  // namespace

std::shared_ptr<ModuleState> cached_module(
    const std::string& key, const Target& target,
    const std::function<std::shared_ptr<ModuleState>()>& make) {
  const std::string& library = library_identity();
  if (library.empty()) return make();
  const std::string whole = cat("module ", library, " ", codegen::nvrtc_version(), " ", target.arch,
                                " ", join(target.cubins, ","), "\n", key);
  return module_of(cached(whole, [&] { return entry_of(*make()); }), target);
}

}  // namespace heddle
