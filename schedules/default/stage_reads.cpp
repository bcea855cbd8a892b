#include "schedules/default/stage_reads.h"

#include <algorithm>

#include "dsl/ir/host_values.h"
#include "dsl/ir/promises.h"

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

std::vector<Tensor> StageReads::with_guests(const Tensor& y) const {
  std::vector<Tensor> all{y};
  for (const stages::Stage* guest : graph_.guests_of(stage(y))) all.push_back(guest->tensor);
  return all;
}

bool StageReads::is_global(const Tensor& tensor) const {
  return graph_.find(tensor) == nullptr || stage(tensor).level == stages::Level::root;
}

std::vector<Tensor> StageReads::streams_along(const Tensor& y, int axis) const {
  const AccessPattern reads = pattern(y);
  std::vector<Tensor> streams = reads.streams();
  const auto is_scattered = [&](const Tensor& stream) {
    return axis < 0 || !is_global(stream) ||
           !reads.is_contiguous_along(reads_of(stream, stage(y))[0], axis);
  };
  streams.erase(std::remove_if(streams.begin(), streams.end(), is_scattered), streams.end());
  return streams;
}

int StageReads::innermost_loop(const Tensor& y) const {
  const graph::Node& node = *stage(y).definition;
  return node.is<graph::Placement>() ? node.element_axes() - 1 : innermost_axis(y);
}

bool StageReads::runs_along_rows(const Tensor& reduction) const {
  const AccessPattern reads = pattern(reduction);
  const int element = innermost_axis(reduction);
  const int term = static_cast<int>(stage(reduction).definition->domain.size()) - 1;
  // As a sample's statistics are, by the images that are summed.
  const auto is_outweighed = [&](const Access& small) {
    constexpr int kFarLarger = 32;
    const auto size = [](const Access& a) {
      return with_large_sizes(ir::product(a.tensor.shape()));
    };
    return std::any_of(reads.accesses().begin(), reads.accesses().end(), [&](const Access& a) {
      return reads.is_contiguous_along(a, term) && !reads.is_contiguous_along(a, element) &&
             reads.moves_with(a, element) && size(a) / kFarLarger >= size(small);
    });
  };
  const auto favours_columns = [&](const Access& a) {
    return reads.is_contiguous_along(a, element) && !reads.is_contiguous_along(a, term) &&
           reads.moves_with(a, term) && (reads.follows_data() || !is_outweighed(a));
  };
  return element < 0 ||
         (std::none_of(reads.accesses().begin(), reads.accesses().end(), favours_columns) &&
          !short_run_of(reduction));
}

// A reshape may have fused the run into a longer axis, which one of its divisors takes apart again.
std::optional<ShortRun> StageReads::short_run_of(const Tensor& reduction) const {
  constexpr int kMostBytes = 32;
  const graph::Node& node = *stage(reduction).definition;
  const AccessPattern reads = pattern(reduction);
  const int element = innermost_axis(reduction);
  for (const Access& read : reads.accesses()) {
    if (element < 0 || !reads.is_contiguous_along(read, element) || reads.follows_data()) continue;
    const Expr innermost = ir::without_promises(read.index[innermost_axis(read.tensor)]);
    const auto at = [&](const Expr& e, int axis, int64_t step) {
      Index point(node.axes.size(), 0);
      point[axis] = static_cast<int>(step);
      return known_value(ir::simplify(graph::at_index(node, e, point)));
    };
    std::set<int64_t> steps{1};
    ir::for_each<ir::Div>(innermost, [&](const ir::Div* division) {
      for (const int64_t step : std::set(steps)) {
        const int64_t divisor = known_value(division->b).value_or(1);
        if (divisor > 0 && divisor <= INT32_MAX / step) steps.insert(step * divisor);
      }
    });
    for (int axis = node.rank(); axis < static_cast<int>(node.axes.size()); ++axis) {
      const int64_t extent = known_value(node.domain[axis]).value_or(0);
      for (const int64_t step : steps) {
        const int64_t length = extent / step, first = at(innermost, axis, 0).value_or(0);
        const bool has_more_terms = step > 1 || node.axes.size() > node.shape().size() + 1;
        if (has_more_terms && length > 1 && extent % step == 0 &&
            length * read.tensor.type().bytes() <= kMostBytes &&
            at(innermost, axis, step) == first + 1 && at(innermost, element, 1) == first + length)
          return ShortRun{axis, step, static_cast<int>(length)};
      }
    }
  }
  return std::nullopt;
}

}  // namespace heddle::schedules
