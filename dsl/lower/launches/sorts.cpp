#include "dsl/lower/launches/sorts.h"

#include "dsl/lower/launches/launches.h"
#include "dsl/lower/launches/parts.h"

namespace heddle::lower {

SortJob::SortJob(Variant& variant, const Stage& sort, int arch)
    : variant(variant),
      sort(sort),
      entries(*variant.graph().find(sort.definition->reads[0])),
      arch(arch),
      count(wide(sort.tensor.size(0))),
      key_count(wide(sort.definition->as<Sort>()->key_count)),
      are_few(sort.definition->as<Sort>()->are_few),
      has_starts(folded(sort.definition->outputs[Sort::starts].shape[0] > 0)),
      spare(variant.allocate(sort.name + ".spare", product({count, 8}))) {}

Expr SortJob::address(Sort::Result result) const {
  const Node& node = sort.tensor.node();
  if (result >= node.outputs.size()) return wide(0);
  return address_of(variant, tensor_of(node.shared_from_this(), result));
}

std::vector<Kernel> lower_sort(Variant& variant, const Stage& sort, int arch) {
  const SortJob job(variant, sort, arch);
  const std::optional<int64_t> are_few = constant_value(job.are_few);
  std::vector<Kernel> kernels;
  if (are_few != 0) kernels.push_back(sort_few(job));
  if (are_few == 1) return kernels;
  for (Kernel& kernel : radix_sort(job)) kernels.push_back(std::move(kernel));
  return kernels;
}

}  // namespace heddle::lower
