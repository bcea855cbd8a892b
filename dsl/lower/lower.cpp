#include "dsl/lower/lower.h"

#include "dsl/lower/generate.h"
#include "dsl/lower/halide/hand_written.h"
#include "dsl/lower/launches/launches.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

std::vector<Kernel> kernels_of(Variant& variant, const Variant::Step& step, int arch) {
  const Stage& root = *step.root;
  const Node& node = *root.definition;
  variant.start(root);
  if (node.is_streamed() || node.is<BinSums>() || waits_for_its_scan(variant, root) ||
      runs_beside_another(variant, root))
    return {};
  if (node.is<Sort>()) return lower_sort(variant, root, arch);
  if (reads_bin_sums(root)) return lower_bin_sums(variant, step, arch);
  if (root.scan_in_one_pass) return lower_scan(variant, step, arch);
  if (!root.is_hand_written()) return {generate(variant, step, arch)};
  std::vector<Kernel> kernels = lower_hand_written(variant, root);
  for (Kernel& kernel : kernels) {
    kernel.arch = arch;
    run_passes(kernel);
  }
  return kernels;
}

}  // namespace

std::vector<Kernel> lower_to_kernels(Variant& variant, int arch) {
  std::vector<Kernel> all;
  for (const Variant::Step& step : variant.steps()) {
    const auto lowered = [&] {
      std::vector<Kernel> kernels = kernels_of(variant, step, arch);
      add_checks_beside(variant, step, kernels);
      return kernels;
    };
    for (Kernel& kernel : rethrowing_halide_errors("stage " + step.root->name, lowered))
      all.push_back(std::move(kernel));
  }
  return all;
}

}  // namespace heddle::lower
