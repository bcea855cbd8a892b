// Chooses a mapping for each kernel whose loops were left alone, from the definitions alone.
#include <algorithm>
#include <utility>

#include "dsl/ir/folds.h"
#include "dsl/ir/host_values.h"
#include "dsl/stages/limit_inlining.h"
#include "dsl/stages/scans.h"
#include "runtime/text.h"
#include "schedules/default/choose_for_elements.h"
#include "schedules/default/mappings.h"
#include "schedules/default/partition.h"
#include "schedules/default/turns.h"
#include "schedules/schedule_state.h"

namespace heddle {
namespace {

using schedules::Access;
using schedules::AccessPattern;
using schedules::is_reduction;
using schedules::is_total;

// They fill every multiprocessor, and all run at once.
constexpr int64_t kBlocksAtOnce = 512;
constexpr int64_t kLeastTermsPerBlock = 8192, kLeastTermsPerColumn = 256;
// In operations for each element or term.
constexpr int kHeavyStep = 16;
constexpr int kNarrowColumns = 32, kVectorsOfColumns = 1024, kLongRow = 4096;
// In values of a reducer's state, for all a thread's lanes.
constexpr int kMostRegistersOfState = 40;
// Clusters of so many rows fill the GPU.
constexpr int kEnoughLongRows = 16;
// With so many scans, or such short ones, each thread takes its own.
constexpr int kEnoughScans = 1 << 19, kShortScan = 32, kSmallScan = 1 << 21;

Expr count_from(const Shape& sizes, int first) {
  return ir::product({sizes.begin() + first, sizes.end()});
}

// Not counting those of coordinates.
int operations_where(const Expr& root, const std::function<bool(const Expr&)>& counts) {
  int count = 0;
  ir::replace(root, [&](const Expr& e) {
    count += !ir::operands_of(e).empty() && counts(e) ? 1 : 0;
    return graph::as_read(e) ? e : Expr();
  });
  return count;
}

class Mapper : schedules::StageReads {
 public:
  /// `fuses`: it may also change where stages are computed, and specialize.
  Mapper(Schedule& schedule, schedules::SizeClass& sizes, schedules::SizeClass& widths, bool fuses)
      : StageReads(ScheduleAccess::state(schedule).graph),
        s_(schedule),
        graph_(ScheduleAccess::state(schedule).graph),
        sizes_(sizes),
        widths_(widths),
        partition_(schedule, sizes),
        fuses_(fuses),
        is_batch_invariant_(is_batch_invariant(schedule)) {}

  // Consumers first, so that each can take its row reductions into its kernel.
  void map_roots(bool takes_totals) {
    while (true) {
      const auto next = std::find_if(
          graph_.stages.rbegin(), graph_.stages.rend(), [&](const stages::Stage& candidate) {
            return candidate.has_kernel() && !candidate.is_scheduled &&
                   candidate.definition->body.defined() && (takes_totals || !is_total(candidate));
          });
      if (next == graph_.stages.rend()) return;
      const Tensor y = next->tensor;
      const std::string reason = map_root(y);
      graph_.find(y)->reason = reason;
      graph_.find(y)->is_scheduled = graph_.find(y)->is_mapped_by_default = true;
    }
  }

 private:
  std::string map_scan(const Tensor& y, const std::vector<int>& axes) {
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
    shape.are_many =
        !is_batch_invariant_ && known_value(ir::product(others)).value_or(INT64_MAX) >= 1024;
    const bool has_enough =
        !is_batch_invariant_ && known_value(ir::product(others)) >= kEnoughScans;
    if (!is_along_rows && (has_enough || known_value(ir::product(terms) <= kShortScan) == 1)) {
      schedules::map_scan_walks(s_, y, shape);
      return "each thread walks along the axis, as the scans are short or many";
    }
    const auto map = is_along_rows ? schedules::map_scan_rows : schedules::map_scan_columns;
    const Expr is_few =
        is_batch_invariant_ ? ir::const_true() : ir::product(others) < (is_along_rows ? 256 : 4096);
    for (const int bound : {32, 256, 2048}) {
      if (is_along_rows && !others.empty() && !known_value(ir::product(terms)) && !shape.longest &&
          sizes_.when(ir::product(terms) <= bound))
        shape.longest = bound;
    }
    const Expr is_long =
        shape.longest ? ir::const_false() : ir::product(terms) > (is_along_rows ? 16'384 : 1024);
    if (known_value(is_few) != 0 && known_value(is_long) != 0 &&
        stages::scans_in(graph_, stage(y)).size() == 1) {
      shape.across_blocks = true;
      // A gather waits longest for the code of one pass, so only it gets a class for small calls.
      const Expr is_small = ir::product(domain) <= kSmallScan;
      shape.is_small = is_along_rows && !is_batch_invariant_ &&
                       (known_value(is_small) == 1 ||
                        (shape.gathers && known_value(is_few) == 1 && graph_.has_output(stage(y)) &&
                         sizes_.when_it_is_cheap(is_small)));
      graph_.find(y)->has_small_scan = shape.is_small;
      if (!known_value(is_few) && fuses_) {
        map(s_.specialize(is_few && is_long), y, shape);
        shape.across_blocks = false;
      }
    }
    map(s_, y, shape);
    return shape.across_blocks
               ? "blocks share each scan and read it twice, as the scans may be few and long"
           : is_along_rows ? "a block or part of one to each scan"
                           : "a block to each few neighbouring scans";
  }

  // Into how many pieces to cut each result's terms, where whole ones may leave the GPU idle.
  std::optional<Expr> pieces_wanted(const Tensor& reduction) {
    const graph::Node& node = *stage(reduction).definition;
    if (node.rank() == HEDDLE_MAX_RANK || is_factored(reduction)) return std::nullopt;
    const bool along_rows = runs_along_rows(reduction);
    const Expr terms = count_from(node.domain, node.rank()), elements = ir::product(node.shape());
    const int64_t least = along_rows ? kLeastTermsPerBlock : kLeastTermsPerColumn;
    const auto short_run = short_run_of(reduction);
    // Results that may be many count as few, since a piece is long enough to cost them little.
    const bool is_flat = !along_rows && !short_run && node.rank() == 1;
    Expr blocks = Halide::max(along_rows ? elements : elements / (short_run ? 32 : 256), 1);
    if ((is_batch_invariant_ && node.rank() > 0) || (!known_value(elements) && !is_flat))
      blocks = ir::wide(4);
    const Expr most = ir::folded(Expr(along_rows ? 2 * kBlocksAtOnce : kBlocksAtOnce) / blocks);
    if (known_value(most < 4) == 1 || known_value(terms < Expr(4 * least)) == 1)
      return std::nullopt;
    // rfactor numbers the terms in 32 bits, which several symbolic axes could pass.
    if (node.domain.size() > node.shape().size() + 1 && !sizes_.when(terms <= 1 << 30)) {
      very_long_.insert(graph::id_of(reduction));
      return std::nullopt;
    }
    // Rows have clusters, up to a length. Of the longer ones, only a few need more.
    const Expr is_long = terms > schedules::kMostRowVectors * 8;
    if (along_rows && node.rank() > 0 && (is_batch_invariant_ || !known_value(elements)) &&
        (is_batch_invariant_ ? known_value(is_long) != 1
                             : !sizes_.when(is_long && elements < kEnoughLongRows)))
      return std::nullopt;
    if (!along_rows && !known_value(elements) && sizes_.when_it_is_cheap(terms < Expr(4 * least)))
      return std::nullopt;
    return ir::folded(Halide::max(Halide::min(most, terms / Expr(least)), 1));
  }

  std::vector<Tensor> row_reductions_of(const Tensor& y) {
    std::vector<Tensor> inside = fuses_ ? partition_.row_reductions_of(y) : std::vector<Tensor>();
    const auto is_cut = [&](const Tensor& r) { return pieces_wanted(r).has_value(); };
    if (std::any_of(inside.begin(), inside.end(), is_cut)) inside.clear();
    return inside;
  }

  schedules::Rows rows_of(const Tensor& y, int row_axes,
                          const std::vector<Tensor>& reductions) const {
    // Aligned vectors would group a row's terms by where in the batch it lies.
    schedules::Rows rows{
        row_axes, reductions, {}, 8, {}, !is_batch_invariant_, !is_batch_invariant_};
    std::vector<Tensor> members = with_guests(y);
    members.insert(members.end(), reductions.begin(), reductions.end());
    for (const Tensor& member : members) {
      rows.are_very_long = rows.are_very_long || very_long_.count(graph::id_of(member)) > 0;
      const Shape& domain = stage(member).definition->domain;
      const Expr length = count_from(domain, std::min<int>(row_axes, domain.size()));
      if (known_value(length) == 1) {
        rows.may_align = rows.may_align && (member != y || y.rank() == row_axes);
        continue;
      }
      const auto is_it = [&](const Expr& known) { return graph::same_expr(known, length); };
      if (std::none_of(rows.lengths.begin(), rows.lengths.end(), is_it))
        rows.lengths.push_back(length);
      const AccessPattern reads = pattern(member);
      rows.lanes =
          std::min(rows.lanes, reads.lanes_of_streams(static_cast<int>(domain.size()) - 1));
      const int last = static_cast<int>(domain.size()) - 1;
      const std::vector<Tensor> streams = reads.streams();
      const auto is_own = [&](const Access& read) {
        return std::count(streams.begin(), streams.end(), read.tensor) == 0 ||
               (reads.axis_of(read.index[read.tensor.layout().back()]) == last &&
                graph::same_expr(read.tensor.size(read.tensor.layout().back()), domain[last]));
      };
      for (const Access& read : reads.accesses()) {
        if (reads.moves_with(read, last) &&
            std::count(streams.begin(), streams.end(), read.tensor) == 0)
          rows.reads_small_rows = true;
      }
      rows.may_align = rows.may_align && last == row_axes &&
                       std::all_of(reads.accesses().begin(), reads.accesses().end(), is_own) &&
                       stages::scans_in(graph_, stage(member)).empty() &&
                       (member != y || stage(y).relations.empty());
      for (const Tensor& stream : streams) {
        if (is_global(stream) &&
            std::count(rows.streams.begin(), rows.streams.end(), stream) == 0 &&
            std::none_of(reductions.begin(), reductions.end(),
                         [&](const Tensor& r) { return stage(r).computes(stream); })) {
          rows.streams.push_back(stream);
        }
      }
    }
    int balance = 0;
    for (const Tensor& stream : rows.streams) balance -= stream.type().bytes();
    for (const Tensor& stored : with_guests(y))
      balance += stored.rank() > row_axes ? stored.type().bytes() : 0;
    rows.stores_as_much = balance >= 0;
    rows.values_in_state = is_reduction(stage(y)) ? values_in_state(y) : 0;
    const graph::Node& node = *stage(y).definition;
    const auto is_of_lanes = [&](const Expr& e) { return graph::depends_on(e, node.axes.back()); };
    rows.is_heavy =
        !is_batch_invariant_ && y.rank() > row_axes &&
        operations_where(stages::written_out(graph_, node.body), is_of_lanes) > kHeavyStep;
    return rows;
  }

  int values_in_state(const Tensor& reduction) const {
    return static_cast<int>(stage(reduction).definition->reducer()->identity().size());
  }

  // Leaves the loop over a short run of terms innermost.
  bool put_short_run_last(const Tensor& y) {
    const std::optional<schedules::ShortRun> run = short_run_of(y);
    if (!run) return false;
    Stage view = s_[y];
    Loop loop = view.reduce_axis(run->axis - y.rank());
    if (run->step > 1) loop = view.split(loop, static_cast<int>(run->step)).outer;
    std::vector<Loop> order = view.loops();
    std::stable_partition(order.begin(), order.end(),
                          [&](const Loop& l) { return l.id != loop.id; });
    view.reorder(order);
    return true;
  }

  std::string map_column_sums(const Tensor& y) {
    schedules::Rows rows{
        1, fuses_ ? partition_.row_reductions_of(y, {1}) : std::vector<Tensor>(), {}, 8, {}};
    for (const Tensor& member : with_guests(y)) {
      const AccessPattern reads = pattern(member);
      rows.lanes = std::min(rows.lanes, reads.lanes_of_streams(schedules::innermost_axis(member)));
      for (const Tensor& stream : reads.streams()) {
        if (is_global(stream) && std::count(rows.streams.begin(), rows.streams.end(), stream) == 0)
          rows.streams.push_back(stream);
      }
    }
    const Tensor guest = with_guests(y).back();
    schedules::map_rows_with_column_sums(s_, y, rows, widths_);
    graph_.find(stage(guest).hosted->host)->reason =
        "each block stores whole rows, and keeps their column sums in registers";
    factored_.insert(graph::id_of(y));
    return map_reduction(y, {});
  }

  // An earlier kernel reduces each piece, which leaves y the partial results.
  void cut_into_pieces(const Tensor& y, const Expr& pieces, bool has_short_run) {
    Stage view = s_[y];
    const std::vector<Loop> all = view.loops();
    const Loop terms = view.fuse({all.begin() + y.rank(), all.end() - (has_short_run ? 1 : 0)});
    // Whole vectors to a piece, so that each starts aligned.
    const Expr length = ir::folded(ir::ceil_div(view.extent(terms), pieces * 256) * 256);
    const Tensor partial = s_.rfactor(view.split(terms, length).outer);
    factored_.insert({graph::id_of(y), graph::id_of(partial)});
  }

  bool is_factored(const Tensor& y) const { return factored_.count(graph::id_of(y)) > 0; }

  int lanes_across_columns(const Tensor& y) {
    int lanes = std::min(pattern(y).lanes_along(schedules::innermost_axis(y)), 8);
    while (lanes > 2 && lanes * values_in_state(y) > kMostRegistersOfState) lanes /= 2;
    // Partial results are in L2, so it matters more that many blocks read them.
    if (y.rank() == 1 && is_factored(y)) {
      while (lanes > 1 && known_value(y.size(0) < lanes * kVectorsOfColumns) == 1) lanes /= 2;
    }
    return lanes;
  }

  std::string map_reduction(const Tensor& y, const std::vector<Tensor>& inside) {
    const std::optional<Expr> pieces = inside.empty() ? pieces_wanted(y) : std::nullopt;
    // Of rows that are cut into pieces, as a call has so few.
    const bool has_few_results =
        pieces && runs_along_rows(y) && !known_value(ir::product(y.shape()));
    bool has_short_run = inside.empty() && put_short_run_last(y);
    if (pieces) cut_into_pieces(y, *pieces, std::exchange(has_short_run, false));
    if (y.rank() == 0) {
      Stage view = s_[y];
      const int lanes = pattern(y).lanes_along(static_cast<int>(view.loops().size()) - 1);
      view.reduce_across(view.fuse(view.loops()), thread_x, 256, lanes);
      return "one block, as there is one result";
    }
    if (!has_short_run && (runs_along_rows(y) || !inside.empty())) {
      // Partial results are few, and their pieces are made to suit a block.
      schedules::SizeClass unknown;
      return schedules::map_rows(s_, y, rows_of(y, y.rank(), inside),
                                 is_factored(y) ? unknown : sizes_);
    }
    const bool has_one_axis_of_columns = y.rank() == (!pieces && is_factored(y) ? 2 : 1);
    const bool is_narrow =
        !has_short_run && !is_batch_invariant_ &&
        (has_few_results ||
         (has_one_axis_of_columns && sizes_.when_it_is_cheap(y.size(0) < kNarrowColumns)));
    schedules::map_columns(
        s_, y,
        {is_narrow ? 1 : lanes_across_columns(y), has_short_run, is_narrow, is_batch_invariant_});
    return "threads across the columns and down the terms, as neighbouring results read neighbours";
  }

  void map_folds(const Tensor& y, const std::vector<ir::Fold>& folds) {
    const graph::Node& node = *stage(y).definition;
    const int axis = stage(y).nest.empty() ? -1 : stage(y).nest.back();
    const auto varies = [&](const ir::Fold& fold) {
      return graph::depends_on(fold.count, node.axes[axis]);
    };
    const bool is_along_rows =
        axis >= 0 && node.domain.size() > 1 && std::none_of(folds.begin(), folds.end(), varies);
    // Loads in flight have the registers that the state, and the work of a step, leave.
    const auto is_float = [](const Expr& e) { return e.type().is_float(); };
    int state_bytes = 0, operations = 0;
    for (const ir::Fold& fold : folds) {
      for (const Expr& value : fold.start)
        state_bytes = std::max(state_bytes, value.type().bytes());
      operations = std::max(operations, operations_where(ir::bundle_of(fold.next), is_float));
    }
    const bool is_wide = is_along_rows && known_value(node.domain[axis] < 8) != 1;
    const int bytes = operations > kHeavyStep ? 64 : state_bytes <= 2 && is_wide ? 256 : 128;
    schedules::map_folds(
        s_, y,
        {is_along_rows ? pattern(y).most_lanes_along(axis) : 1, bytes, node.is<graph::Placement>(),
         sizes_.when_it_is_cheap(ir::sharing_among(folds))});
  }

  bool map_sort(const Tensor& y) {
    const int last = y.rank() - 1;
    std::vector<Tensor> inside = row_reductions_of(y);
    if (!inside.empty() &&
        (inside[0].rank() != last || stage(y).definition->as<graph::RowSort>()->axis != last))
      inside.clear();
    return map_or_replace_sort(s_, y, inside, fuses_);
  }

  // A flat loop's vectors cross the ends of odd rows, so each would work out two rows' values.
  bool map_odd_rows(const Tensor& y) {
    const int last = y.rank() - 1;
    if (!stage(y).definition->is<graph::Map>() || last < 1 || with_guests(y).size() > 1 ||
        !std::is_sorted(y.layout().begin(), y.layout().end()))
      return false;
    const AccessPattern reads = pattern(y);
    std::set<std::string> of_rows;
    for (const Access& read : reads.accesses()) {
      if (reads.moves_with(read, last - 1) && !reads.moves_with(read, last))
        of_rows.insert(graph::id_of(read.tensor));
    }
    if (of_rows.size() < 2) return false;
    const schedules::Rows rows = rows_of(y, last, {});
    if (!rows.may_align || rows.reads_small_rows || rows.lanes == 1 ||
        !sizes_.when_it_is_cheap(y.size(last) >= kLongRow && y.size(last) % rows.lanes != 0))
      return false;
    schedules::map_parts_of_rows(s_, y, rows.lanes, rows.streams);
    return true;
  }

  // Returns the reason for the mapping.
  std::string map_root(const Tensor& y) {
    if (stage(y).definition->is<graph::RowSort>() && map_sort(y))
      return "a sorting network, as a row fits a block";
    const std::vector<ir::Fold> folds =
        ir::folds_in(stages::written_out(graph_, stage(y).definition->body));
    const std::vector<stages::ScanUse> scans = stages::scans_in(graph_, stage(y));
    const auto scanned = scans.empty() ? std::nullopt
                                       : stages::scanned_axes_in(
                                             stage(y), *scans[0].scan->definition, scans[0].index);
    if (scanned && !scanned->empty()) return map_scan(y, *scanned);
    if (fuses_ && is_reduction(stage(y)) && with_guests(y).size() > 1) return map_column_sums(y);
    const bool places = stage(y).definition->is<graph::Placement>();
    std::vector<Tensor> inside = !places && !scanned ? row_reductions_of(y) : std::vector<Tensor>();
    if (!inside.empty() && s_.choice("row_reductions", {"fused", "separate"}) != "fused")
      inside.clear();
    if (is_reduction(stage(y))) return map_reduction(y, inside);
    if (!inside.empty())
      return schedules::map_rows(s_, y, rows_of(y, inside[0].rank(), inside), sizes_);
    if (const auto reason = schedules::Turns(s_).map_in_tiles(y, fuses_)) return *reason;
    if (!folds.empty()) {
      map_folds(y, folds);
      return "a vector of one row to each thread, which loops as long as the data says";
    }
    if (stage(y).definition->adds_atomically()) {
      schedules::map_atomic_adds(s_, y, pattern(y).lanes_along(innermost_loop(y)));
      return "atomic adds, as its sum allows any order";
    }
    if (map_odd_rows(y)) return "a part of one row to each block, as rows have values of their own";
    return schedules::map_elements(s_, y, sizes_);
  }

  Schedule& s_;
  stages::StageGraph& graph_;
  schedules::SizeClass &sizes_, &widths_;
  schedules::Partition partition_;
  bool fuses_, is_batch_invariant_;
  std::set<std::string> factored_, very_long_;
};

}  // namespace

void map_and_fuse(Schedule& schedule, schedules::SizeClass& sizes, schedules::SizeClass& widths) {
  Mapper(schedule, sizes, widths, true).map_roots(false);
}

void map_unscheduled(Schedule& schedule) {
  stages::limit_inlining(ScheduleAccess::state(schedule).graph, stages::kInliningThatBuilds);
  schedules::SizeClass unknown;
  Mapper mapper(schedule, unknown, unknown, false);
  mapper.map_roots(false);
  split_scans(schedule);
  mapper.map_roots(true);
}

}  // namespace heddle
