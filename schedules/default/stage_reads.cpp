#include "schedules/default/stage_reads.h"

#include <algorithm>

#include "dsl/ir/ir.h"

namespace heddle::schedules {

std::vector<Access> StageReads::reads_of(const Tensor& tensor, const stages::Stage& reader) const {
  const AccessPattern all = pattern(reader.tensor);
  std::vector<Access> reads;
  for (const Access& access : all.accesses()) {
    const auto is_there = [&](const Access& known) {
      return graph::same_expr(ir::bundle_of(known.index), ir::bundle_of(access.index));
    };
    if (&access.tensor.node() == &tensor.node() &&
        std::none_of(reads.begin(), reads.end(), is_there))
      reads.push_back(access);
  }
  return reads;
}

const stages::Stage* StageReads::only_reader(const Tensor& tensor) const {
  const std::vector<const stages::Stage*> readers = graph_.readers_of(tensor);
  return readers.size() == 1 && readers[0]->definition->body.defined() &&
                 reads_of(tensor, *readers[0]).size() == 1
             ? readers[0]
             : nullptr;
}

int StageReads::innermost_loop(const Tensor& y) const {
  const graph::Node& node = *stage(y).definition;
  return node.is<graph::Placement>() ? node.element_axes() - 1 : innermost_axis(y);
}

bool StageReads::runs_along_rows(const Tensor& reduction) const {
  const AccessPattern reads = pattern(reduction);
  const int element = innermost_axis(reduction);
  const int term = static_cast<int>(stage(reduction).definition->domain.size()) - 1;
  const auto favours_columns = [&](const Access& a) {
    return reads.is_contiguous_along(a, element) && !reads.is_contiguous_along(a, term) &&
           reads.moves_with(a, term);
  };
  return element < 0 ||
         std::none_of(reads.accesses().begin(), reads.accesses().end(), favours_columns);
}

}  // namespace heddle::schedules
