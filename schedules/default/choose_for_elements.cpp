// Chooses among the elementwise mappings, by what neighbouring elements share.
#include "schedules/default/choose_for_elements.h"

#include <algorithm>

#include "dsl/ir/folds.h"
#include "dsl/ir/host_values.h"
#include "runtime/text.h"
#include "schedules/default/reuse.h"
#include "schedules/default/stage_reads.h"
#include "schedules/schedule_state.h"

namespace heddle::schedules {
namespace {

constexpr int64_t kLargePlane = 8192;

class ElementMapper : StageReads {
 public:
  ElementMapper(Schedule& schedule, SizeClass& sizes)
      : StageReads(ScheduleAccess::state(schedule).graph),
        s_(schedule),
        graph_(ScheduleAccess::state(schedule).graph),
        sizes_(sizes) {}

  std::string map(const Tensor& y) {
    const int axis = innermost_loop(y);
    int lanes = pattern(y).lanes_along(axis);
    for (const Tensor& member : with_guests(y)) {
      if (member.rank() == y.rank()) lanes = std::min(lanes, pattern(member).lanes_along(axis));
    }
    if (stage(y).definition->is<graph::Map>() && axis >= 0 && axis == y.layout().back()) {
      const int wide = pattern(y).lanes_of_streams(axis);
      if (do_halves_share_reads(graph_, stage(y), wide)) {
        map_halves(s_, y, wide);
        return "a vector from each half of a row to a thread, as the halves share loads";
      }
      const int whole = lanes_dividing(known_value(y.size(axis)), wide);
      const auto strip = strip_with_most_reuse(graph_, stage(y), whole * 2 >= wide ? whole : wide);
      if (strip && whole * 2 >= wide && sizes_.when(y.size(axis) % whole == 0)) {
        map_strips(s_, y, *strip);
        return cat("a strip along axis ", strip->axis,
                   " to each thread, as neighbours there share loads or arithmetic");
      }
      const int rows = y.rank() > 2 ? y.layout()[y.rank() - 2] : -1;
      if (rows >= 0 && ((strip && strip->axis == rows) ||
                        (whole * 2 < wide && values_of_planes(y, rows, axis) > 2))) {
        const int64_t plane = known_value(y.size(rows) * y.size(axis)).value_or(0);
        const int in_plane = lanes_dividing(plane, wide);
        if (plane >= kLargePlane && in_plane * 2 >= wide) {
          map_planes(s_, y, in_plane);
          return "a part of one plane to each block, as its elements share loads or arithmetic";
        }
      }
    }
    // Rows from here and there are best loaded in vectors that each lie in one.
    if (pattern(y).follows_data() && stage(y).nest.size() > 1 && axis >= 0 && lanes > 2)
      lanes = std::max(lanes_dividing(known_value(stage(y).definition->domain[axis]), lanes), 2);
    if (gathers_rows_again(y) && slice_long_rows(s_, y, lanes)) {
      map_flat(s_, y, lanes, {});
      return "a slice of the columns at a time, so that rows that are gathered twice stay in L2";
    }
    // Several whole vectors to a result keep memory busy by themselves, and a call that turns out
    // small ends sooner with one result to a thread.
    if (graph_.has_output(stage(y)) && !known_value(ir::product(stage(y).definition->domain)) &&
        whole_vectors_of(y, axis) > 1) {
      map_flat(s_, y, lanes, {}, 1);
    } else {
      map_flat(s_, y, lanes, streams_to_prefetch(y, axis));
    }
    return "one flat loop of vectors, as its elements share little";
  }

 private:
  // A flat loop's vectors cross the ends of odd rows, so each would load these twice.
  int values_of_planes(const Tensor& y, int rows, int columns) const {
    const AccessPattern reads = pattern(y);
    std::set<std::string> tensors;
    for (const Access& read : reads.accesses()) {
      if (read.tensor.rank() > 0 && !reads.moves_with(read, rows) &&
          !reads.moves_with(read, columns))
        tensors.insert(graph::id_of(read.tensor));
    }
    return static_cast<int>(tensors.size());
  }

  // How many loads of its streams a vector of results takes, if each is of one whole vector.
  int whole_vectors_of(const Tensor& y, int axis) const {
    const AccessPattern reads = pattern(y);
    const std::vector<Tensor> streams = reads.streams();
    std::set<Expr, ir::IRGraphDeepCompare> loads;
    for (const Access& read : reads.accesses()) {
      if (std::count(streams.begin(), streams.end(), read.tensor) == 0) continue;
      if (axis < 0 || !reads.is_contiguous_along(read, axis) ||
          ir::calls(ir::bundle_of(read.index), ir::Intrinsic::fold))
        return 0;
      loads.insert(graph::read_of(read.tensor, read.index));
    }
    return static_cast<int>(loads.size());
  }

  static bool is_twice(const Shape& more, const Shape& fewer) {
    return with_large_sizes(ir::product(more)) >= 2 * with_large_sizes(ir::product(fewer));
  }

  bool gathers_rows_again(const Tensor& y) const {
    const AccessPattern reads = pattern(y);
    const auto is_smaller = [&](const Access& read) {
      return is_twice(y.shape(), read.tensor.shape());
    };
    return stage(y).definition->is<graph::Map>() && reads.follows_data() &&
           std::all_of(reads.accesses().begin(), reads.accesses().end(), is_smaller);
  }

  Streams streams_to_prefetch(const Tensor& y, int axis) const {
    const graph::Node& node = *stage(y).definition;
    Streams streams;
    for (const Tensor& member : with_guests(y)) {
      for (const Tensor& stream :
           member.rank() == y.rank() ? streams_along(member, axis) : Streams()) {
        // A prefetch covers a line for each line of results, and so only parts of a longer stream.
        if (is_twice(stream.shape(), node.domain)) return {};
        if (std::count(streams.begin(), streams.end(), stream) == 0) streams.push_back(stream);
      }
    }
    // Rows that the data places may as well be skipped.
    return node.is<graph::Placement>() && node.domain.size() > 1 ? Streams() : streams;
  }

  Schedule& s_;
  const stages::StageGraph& graph_;
  SizeClass& sizes_;
};

}  // namespace

std::string map_elements(Schedule& s, const Tensor& y, SizeClass& sizes) {
  return ElementMapper(s, sizes).map(y);
}

}  // namespace heddle::schedules
