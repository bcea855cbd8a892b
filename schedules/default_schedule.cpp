// Chooses which stages share a kernel, and a mapping for each kernel, from the definitions alone.
#include <algorithm>

#include "dsl/lower/definitions.h"
#include "dsl/lower/host_values.h"
#include "schedules/access_pattern.h"
#include "schedules/mappings.h"
#include "schedules/schedule_state.h"

namespace heddle {
namespace {

using lower::Placement;
using schedules::Access;
using schedules::AccessPattern;

// Enough to fill every multiprocessor a few times.
constexpr int64_t kBlocksWanted = 1024;
constexpr int64_t kLeastTermsPerBlock = 8192;

bool is_reduction(const lower::Stage& stage) {
  return stage.definition->kind == TensorNode::Kind::reduction;
}

std::optional<int64_t> count_of(const Shape& sizes, int first, int last) {
  return known_value(lower::product({sizes.begin() + first, sizes.begin() + last}));
}

std::optional<int64_t> terms_of(const TensorNode& node) {
  return count_of(node.domain, node.rank(), static_cast<int>(node.domain.size()));
}

class Planner {
 public:
  explicit Planner(Schedule& schedule)
      : s_(schedule), graph_(ScheduleAccess::state(schedule).graph) {}

  // A short sum, such as a stencil's, is written out in its one reader.
  void inline_short_reductions() {
    for (const Tensor& tensor : tensors()) {
      if (!lower::few_terms(*stage(tensor).definition)) continue;
      if (graph_.is_output(tensor)) {
        s_[s_.cache_write(tensor, Memory::automatic)].compute_inline();
      } else if (is_read_once_per_element(tensor)) {
        s_[tensor].compute_inline();
      }
    }
  }

  // Consumers first, so that each can take its row reductions into its kernel if `fuses`.
  void map_roots(bool fuses) {
    while (true) {
      const auto next = std::find_if(
          graph_.stages.rbegin(), graph_.stages.rend(), [&](const lower::Stage& candidate) {
            return candidate.placement == Placement::root && !candidate.is_scheduled &&
                   candidate.definition->body.defined();
          });
      if (next == graph_.stages.rend()) return;
      const Tensor y = next->tensor;
      map_root(y, fuses);
      graph_.find(y)->is_scheduled = true;
    }
  }

 private:
  const lower::Stage& stage(const Tensor& tensor) const { return *graph_.find(tensor); }
  AccessPattern pattern(const Tensor& tensor) const { return {graph_, stage(tensor)}; }

  std::vector<Tensor> tensors() const {
    std::vector<Tensor> all;
    all.reserve(graph_.stages.size());
    for (const lower::Stage& each : graph_.stages) all.push_back(each.tensor);
    return all;
  }

  std::vector<Access> reads_of(const Tensor& tensor, const lower::Stage& reader) const {
    std::vector<Access> reads = pattern(reader.tensor).accesses();
    reads.erase(std::remove_if(reads.begin(), reads.end(),
                               [&](const Access& a) { return a.tensor != tensor; }),
                reads.end());
    return reads;
  }

  const lower::Stage* only_reader(const Tensor& tensor) const {
    const std::vector<const lower::Stage*> readers = graph_.readers_of(tensor);
    return readers.size() == 1 && readers[0]->definition->body.defined() &&
                   reads_of(tensor, *readers[0]).size() == 1
               ? readers[0]
               : nullptr;
  }

  bool is_read_once_per_element(const Tensor& tensor) const {
    const lower::Stage* reader = only_reader(tensor);
    if (reader == nullptr) return false;
    const std::vector<Tensor> streams = pattern(reader->tensor).streams();
    return std::count(streams.begin(), streams.end(), tensor) > 0;
  }

  // Whether a reduction's neighbouring terms are neighbours in memory.
  bool runs_along_rows(const Tensor& reduction) const {
    const AccessPattern reads = pattern(reduction);
    const int element = schedules::innermost_axis(reduction);
    const int term = static_cast<int>(stage(reduction).definition->domain.size()) - 1;
    const auto favours_columns = [&](const Access& a) {
      return reads.is_contiguous_along(a, element) && !reads.is_contiguous_along(a, term) &&
             reads.moves_with(a, term);
    };
    return element < 0 ||
           std::none_of(reads.accesses().begin(), reads.accesses().end(), favours_columns);
  }

  // So few results that a block to each would leave the GPU idle.
  std::optional<int64_t> pieces_wanted(const Tensor& reduction) const {
    const TensorNode& node = *stage(reduction).definition;
    const auto elements = count_of(node.shape, 0, node.rank());
    if (!elements || factored_.count(reduction.node().id) > 0) return std::nullopt;
    const bool along_rows = runs_along_rows(reduction);
    const int64_t blocks = std::max<int64_t>(along_rows ? *elements : *elements / 256, 1);
    const int64_t most =
        terms_of(node).value_or(INT32_MAX) / (along_rows ? kLeastTermsPerBlock : 256);
    int bits = 0;
    for (const Expr& value : lower::identity_state(node)) bits += value.type().bits();
    const int64_t pieces = std::min(kBlocksWanted / blocks, most);
    // rfactor numbers the terms in 32 bits, which several symbolic axes could pass.
    const bool is_countable = node.domain.size() == node.shape.size() + 1 ||
                              terms_of(node).value_or(INT64_MAX) <= 1 << 30;
    return pieces >= 4 && bits <= 64 && is_countable ? std::optional(pieces) : std::nullopt;
  }

  // The reductions that only `y` needs, each of them once for a row that y's first axes name.
  std::vector<Tensor> row_reductions_of(const Tensor& y) const {
    std::vector<Tensor> inside;
    for (auto other = graph_.stages.rbegin(); other != graph_.stages.rend(); ++other) {
      const Tensor& r = other->tensor;
      if (!is_reduction(*other) || other->placement != Placement::root || other->is_scheduled ||
          graph_.is_output(r) || r == y || r.rank() == 0 || r.rank() > y.rank() ||
          (!inside.empty() && r.rank() != inside[0].rank()) || !runs_along_rows(r) ||
          pieces_wanted(r) || !std::is_sorted(y.layout().begin(), y.layout().end()) ||
          (is_reduction(stage(y)) && r.rank() != y.rank())) {
        continue;
      }
      bool fits = true;
      for (const lower::Stage* reader : graph_.readers_of(r)) {
        fits = fits && (reader->tensor == y ||
                        std::count(inside.begin(), inside.end(), reader->tensor) > 0);
        if (!fits) break;
        const AccessPattern reads = pattern(reader->tensor);
        for (const Access& read : reads_of(r, *reader)) {
          for (int axis = 0; axis < r.rank(); ++axis)
            fits = fits && reads.axis_of(read.index[axis]) == axis;
        }
      }
      if (fits) inside.push_back(r);
    }
    return inside;
  }

  schedules::Rows rows_of(const Tensor& y, int row_axes,
                          const std::vector<Tensor>& reductions) const {
    schedules::Rows rows{row_axes, reductions, 0, 16, {}};
    std::vector<Tensor> members = reductions;
    members.push_back(y);
    for (const Tensor& member : members) {
      const Shape& domain = stage(member).definition->domain;
      const int axes = static_cast<int>(domain.size());
      if (axes == row_axes) continue;
      const auto length = count_of(domain, row_axes, axes);
      rows.length =
          length && rows.length ? std::optional(std::max(*length, *rows.length)) : std::nullopt;
      const AccessPattern reads = pattern(member);
      rows.lanes = std::min(rows.lanes, reads.lanes_along(axes - 1));
      for (const Tensor& stream : reads.streams()) {
        if (is_global(stream) &&
            std::count(rows.streams.begin(), rows.streams.end(), stream) == 0 &&
            std::count(reductions.begin(), reductions.end(), stream) == 0) {
          rows.streams.push_back(stream);
        }
      }
    }
    return rows;
  }

  bool is_global(const Tensor& tensor) const {
    return graph_.find(tensor) == nullptr || stage(tensor).placement == Placement::root;
  }

  std::optional<schedules::Turn> turn_of(const Tensor& y) const {
    constexpr int kShortestSide = 16;
    const auto is_long = [&](int axis) {
      return known_value(y.size(axis)).value_or(kShortestSide) >= kShortestSide;
    };
    const AccessPattern reads = pattern(y);
    for (const Access& read : reads.accesses()) {
      if (y.rank() < 2 || read.tensor.rank() < 2 || only_reader(read.tensor) != &stage(y)) continue;
      schedules::Turn turn{read.tensor, 0, y.layout().back(), read.tensor.layout().back(), -1};
      std::set<int> axes;
      for (int axis = 0; axis < read.tensor.rank(); ++axis) {
        axes.insert(reads.axis_of(read.index[axis]));
        if (reads.axis_of(read.index[axis]) == turn.along) turn.source_along = axis;
      }
      turn.across = reads.axis_of(read.index[turn.source_across]);
      const bool is_permutation = axes.count(-1) == 0 && axes.size() == read.index.size();
      if (is_permutation && turn.source_along >= 0 && turn.across != turn.along &&
          is_long(turn.across) && is_long(turn.along)) {
        return turn;
      }
    }
    return std::nullopt;
  }

  void map_reduction(const Tensor& y, const std::vector<Tensor>& inside) {
    Stage view = s_[y];
    if (const auto pieces = pieces_wanted(y); pieces && inside.empty()) {
      const std::vector<Loop> all = view.loops();
      const Loop terms = view.fuse({all.begin() + y.rank(), all.end()});
      // Whole vectors to a piece, so that each starts aligned.
      const Expr length =
          lower::folded(lower::ceil_div(view.extent(terms), Expr(*pieces * 256)) * 256);
      const Tensor partial = s_.rfactor(view.split(terms, length).outer);
      factored_.insert({y.node().id, partial.node().id});
    }
    if (y.rank() == 0) {
      const int lanes = pattern(y).lanes_along(static_cast<int>(view.loops().size()) - 1);
      view.reduce_across(view.fuse(view.loops()), thread_x, 256, lanes);
    } else if (runs_along_rows(y) || !inside.empty()) {
      schedules::map_rows(s_, y, rows_of(y, y.rank(), inside));
    } else {
      schedules::map_columns(s_, y,
                             std::min(pattern(y).lanes_along(schedules::innermost_axis(y)), 8));
    }
  }

  void map_root(const Tensor& y, bool fuses) {
    const std::vector<Tensor> inside = fuses ? row_reductions_of(y) : std::vector<Tensor>();
    if (is_reduction(stage(y))) {
      map_reduction(y, inside);
    } else if (!inside.empty()) {
      schedules::map_rows(s_, y, rows_of(y, inside[0].rank(), inside));
    } else if (const auto turn = turn_of(y)) {
      schedules::map_transposed(s_, y, *turn);
    } else {
      const AccessPattern reads = pattern(y);
      const int axis = schedules::innermost_axis(y);
      schedules::Streams streams = reads.streams();
      const auto is_scattered = [&](const Tensor& stream) {
        return axis < 0 || !reads.is_contiguous_along(reads_of(stream, stage(y))[0], axis);
      };
      streams.erase(std::remove_if(streams.begin(), streams.end(), is_scattered), streams.end());
      schedules::map_flat(s_, y, reads.lanes_along(axis), streams);
    }
  }

  Schedule& s_;
  lower::StageGraph& graph_;
  std::set<std::string> factored_;
};

}  // namespace

void map_unscheduled(Schedule& schedule) {
  Planner(schedule).map_roots(false);
}

Schedule default_schedule(const std::vector<Tensor>& outputs, const Knobs& knobs) {
  Schedule schedule(outputs, knobs);
  Planner planner(schedule);
  planner.inline_short_reductions();
  planner.map_roots(true);
  return schedule;
}

Schedule default_schedule(const Tensor& output, const Knobs& knobs) {
  return default_schedule(std::vector{output}, knobs);
}

}  // namespace heddle
