// Chooses a mapping for each kernel whose loops were left alone, from the definitions alone.
#include <algorithm>

#include "dsl/ir/folds.h"
#include "dsl/ir/host_values.h"
#include "dsl/stages/limit_inlining.h"
#include "dsl/stages/scans.h"
#include "schedules/default/mappings.h"
#include "schedules/default/stage_reads.h"
#include "schedules/schedule_state.h"

namespace heddle {
namespace {

using schedules::Access;
using schedules::AccessPattern;
using schedules::is_total;
using stages::Level;

// Enough to fill every multiprocessor a few times.
constexpr int64_t kBlocksWanted = 1024;
constexpr int64_t kLeastTermsPerBlock = 8192;

bool is_reduction(const stages::Stage& stage) {
  return stage.definition->is<graph::Reduction>();
}

std::optional<int64_t> count_of(const Shape& sizes, int first, int last) {
  return known_value(ir::product({sizes.begin() + first, sizes.begin() + last}));
}

std::optional<int64_t> terms_of(const graph::Node& node) {
  return count_of(node.domain, node.rank(), static_cast<int>(node.domain.size()));
}

class Mapper : schedules::StageReads {
 public:
  /// `fuses`: it may also change where stages are computed, and specialize.
  Mapper(Schedule& schedule, bool fuses)
      : StageReads(ScheduleAccess::state(schedule).graph),
        s_(schedule),
        graph_(ScheduleAccess::state(schedule).graph),
        fuses_(fuses) {}

  // Consumers first, so that each can take its row reductions into its kernel.
  void map_roots(bool takes_totals) {
    while (true) {
      const auto next = std::find_if(
          graph_.stages.rbegin(), graph_.stages.rend(), [&](const stages::Stage& candidate) {
            return candidate.level == Level::root && !candidate.is_scheduled &&
                   candidate.definition->body.defined() && (takes_totals || !is_total(candidate));
          });
      if (next == graph_.stages.rend()) return;
      const Tensor y = next->tensor;
      map_root(y);
      graph_.find(y)->is_scheduled = graph_.find(y)->is_mapped_by_default = true;
    }
  }

 private:
  schedules::Streams streams_along(const Tensor& y, int axis) const {
    const AccessPattern reads = pattern(y);
    schedules::Streams streams = reads.streams();
    const auto is_scattered = [&](const Tensor& stream) {
      return axis < 0 || !is_global(stream) ||
             !reads.is_contiguous_along(reads_of(stream, stage(y))[0], axis);
    };
    streams.erase(std::remove_if(streams.begin(), streams.end(), is_scattered), streams.end());
    return streams;
  }

  void map_scan(const Tensor& y, const std::vector<int>& axes) {
    const int innermost = innermost_loop(y);
    const bool is_along_rows = innermost < 0 || std::count(axes.begin(), axes.end(), innermost) > 0;
    const Shape& domain = stage(y).definition->domain;
    Shape terms;
    Shape others;
    for (int axis = 0; axis < static_cast<int>(domain.size()); ++axis) {
      (std::count(axes.begin(), axes.end(), axis) > 0 ? terms : others).push_back(domain[axis]);
    }
    schedules::ScanShape shape{axes, pattern(y).lanes_along(innermost), false,
                               streams_along(y, innermost)};
    shape.compacts = stages::is_compaction(graph_, stage(y));
    shape.gathers = pattern(y).follows_data();
    const auto map = is_along_rows ? schedules::map_scan_rows : schedules::map_scan_columns;
    const Expr is_few = ir::product(others) < (is_along_rows ? 256 : 256 * 128);
    const Expr is_long = ir::product(terms) > (is_along_rows ? 16'384 : 1024);
    if (known_value(is_few) != 0 && known_value(is_long) != 0 &&
        stages::scans_in(graph_, stage(y)).size() == 1) {
      shape.across_blocks = true;
      if (!known_value(is_few) && fuses_) {
        map(s_.specialize(is_few && is_long), y, shape);
        shape.across_blocks = false;
      }
    }
    map(s_, y, shape);
  }

  // So few results that a block to each would leave the GPU idle.
  std::optional<int64_t> pieces_wanted(const Tensor& reduction) const {
    const graph::Node& node = *stage(reduction).definition;
    const auto elements = count_of(node.shape(), 0, node.rank());
    if (!elements || node.rank() == HEDDLE_MAX_RANK || factored_.count(graph::id_of(reduction)) > 0)
      return std::nullopt;
    const bool along_rows = runs_along_rows(reduction);
    const int64_t blocks = std::max<int64_t>(along_rows ? *elements : *elements / 256, 1);
    const int64_t most =
        terms_of(node).value_or(INT32_MAX) / (along_rows ? kLeastTermsPerBlock : 256);
    const int64_t pieces = std::min(kBlocksWanted / blocks, most);
    // rfactor numbers the terms in 32 bits, which several symbolic axes could pass.
    const bool is_countable = node.domain.size() == node.shape().size() + 1 ||
                              terms_of(node).value_or(INT64_MAX) <= 1 << 30;
    return pieces >= 4 && is_countable ? std::optional(pieces) : std::nullopt;
  }

  // The reductions that only `y` needs, each of them once for a row that y's first axes name.
  std::vector<Tensor> row_reductions_of(const Tensor& y) const {
    std::vector<Tensor> inside;
    for (auto other = graph_.stages.rbegin(); other != graph_.stages.rend(); ++other) {
      const Tensor& r = other->tensor;
      if (!is_reduction(*other) || is_total(*other) || other->level != Level::root ||
          other->is_scheduled || graph_.has_output(*other) || r == y || r.rank() == 0 ||
          r.rank() > y.rank() || (!inside.empty() && r.rank() != inside[0].rank()) ||
          !runs_along_rows(r) || pieces_wanted(r) ||
          !std::is_sorted(y.layout().begin(), y.layout().end()) ||
          (is_reduction(stage(y)) && r.rank() != y.rank())) {
        continue;
      }
      bool fits = true;
      for (const stages::Stage* reader : graph_.readers_of(r)) {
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
            std::none_of(reductions.begin(), reductions.end(),
                         [&](const Tensor& r) { return stage(r).computes(stream); })) {
          rows.streams.push_back(stream);
        }
      }
    }
    return rows;
  }

  bool is_global(const Tensor& tensor) const {
    return graph_.find(tensor) == nullptr || stage(tensor).level == Level::root;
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
      const Expr length = ir::folded(ir::ceil_div(view.extent(terms), Expr(*pieces * 256)) * 256);
      const Tensor partial = s_.rfactor(view.split(terms, length).outer);
      factored_.insert({graph::id_of(y), graph::id_of(partial)});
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

  void map_folds(const Tensor& y, const std::vector<ir::Fold>& folds) {
    const graph::Node& node = *stage(y).definition;
    const int axis = stage(y).nest.empty() ? -1 : stage(y).nest.back();
    const auto varies = [&](const ir::Fold& fold) {
      return graph::depends_on(fold.count, node.axes[axis]);
    };
    const bool is_along_rows =
        axis >= 0 && node.domain.size() > 1 && std::none_of(folds.begin(), folds.end(), varies);
    schedules::map_folds(s_, y, is_along_rows ? pattern(y).most_lanes_along(axis) : 1,
                         node.is<graph::Placement>());
  }

  bool map_sort(const Tensor& y) {
    const int last = y.rank() - 1;
    std::vector<Tensor> inside = fuses_ ? row_reductions_of(y) : std::vector<Tensor>();
    if (!inside.empty() &&
        (inside[0].rank() != last || stage(y).definition->as<graph::RowSort>()->axis != last))
      inside.clear();
    return map_or_replace_sort(s_, y, inside, fuses_);
  }

  void map_root(const Tensor& y) {
    if (stage(y).definition->is<graph::RowSort>() && map_sort(y)) return;
    const std::vector<ir::Fold> folds =
        ir::folds_in(stages::written_out(graph_, stage(y).definition->body));
    const std::vector<stages::ScanUse> scans = stages::scans_in(graph_, stage(y));
    const auto scanned = scans.empty() ? std::nullopt
                                       : stages::scanned_axes_in(
                                             stage(y), *scans[0].scan->definition, scans[0].index);
    const bool places = stage(y).definition->is<graph::Placement>();
    std::vector<Tensor> inside =
        fuses_ && !places && !scanned ? row_reductions_of(y) : std::vector<Tensor>();
    if (!inside.empty() && s_.choice("row_reductions", {"fused", "separate"}) != "fused")
      inside.clear();
    if (scanned && !scanned->empty()) {
      map_scan(y, *scanned);
    } else if (is_reduction(stage(y))) {
      map_reduction(y, inside);
    } else if (!inside.empty()) {
      schedules::map_rows(s_, y, rows_of(y, inside[0].rank(), inside));
    } else if (!folds.empty()) {
      map_folds(y, folds);
    } else if (stage(y).definition->adds_atomically()) {
      schedules::map_atomic_adds(s_, y, pattern(y).lanes_along(innermost_loop(y)));
    } else if (const auto turn = places ? std::nullopt : turn_of(y)) {
      schedules::map_transposed(s_, y, *turn);
    } else {
      const int axis = innermost_loop(y);
      int lanes = pattern(y).lanes_along(axis);
      // Rows from here and there are best loaded in vectors that each lie in one.
      if (pattern(y).follows_data() && stage(y).nest.size() > 1 && axis >= 0 && lanes > 2)
        lanes = std::max(
            schedules::lanes_dividing(known_value(stage(y).definition->domain[axis]), lanes), 2);
      schedules::map_flat(s_, y, lanes, streams_along(y, axis));
    }
  }

  Schedule& s_;
  stages::StageGraph& graph_;
  bool fuses_;
  std::set<std::string> factored_;
};

}  // namespace

void map_and_fuse(Schedule& schedule) {
  Mapper(schedule, true).map_roots(false);
}

void map_unscheduled(Schedule& schedule) {
  stages::limit_inlining(ScheduleAccess::state(schedule).graph, stages::kInliningThatBuilds);
  Mapper mapper(schedule, false);
  mapper.map_roots(false);
  split_scans(schedule);
  mapper.map_roots(true);
}

}  // namespace heddle
