#include "schedules/default/partition.h"

#include <algorithm>

#include "dsl/ir/folds.h"
#include "dsl/ir/host_values.h"
#include "dsl/stages/guests.h"
#include "dsl/stages/precedence.h"
#include "schedules/default/mappings.h"
#include "schedules/schedule_state.h"

namespace heddle::schedules {
namespace {

using stages::Level;

// Each takes registers, and time to build.
constexpr size_t kMostInAKernel = 8;

bool has_same_shape(const Shape& a, const Shape& b) {
  return graph::same_expr(ir::bundle_of(a), ir::bundle_of(b));
}

bool is_row_major(const Tensor& tensor) {
  return std::is_sorted(tensor.layout().begin(), tensor.layout().end());
}

// Without the ones at the end that `keepdim` leaves.
int long_axes_of(const Tensor& tensor) {
  int axes = tensor.rank();
  while (axes > 1 && known_value(tensor.size(axes - 1)) == 1) --axes;
  return axes;
}

}  // namespace

Partition::Partition(Schedule& schedule, SizeClass& sizes)
    : StageReads(ScheduleAccess::state(schedule).graph),
      s_(schedule),
      graph_(ScheduleAccess::state(schedule).graph),
      sizes_(sizes) {}

// Consumers first.
std::vector<Tensor> Partition::open_roots() const {
  std::vector<Tensor> roots;
  for (auto each = graph_.stages.rbegin(); each != graph_.stages.rend(); ++each) {
    if (each->has_kernel() && is_plain(each->tensor)) roots.push_back(each->tensor);
  }
  return roots;
}

// A map or a reduction that has no mapping yet, and needs none of a kind of its own.
bool Partition::is_plain(const Tensor& tensor) const {
  const stages::Stage& own = stage(tensor);
  if (own.is_scheduled || is_total(own) || !(own.definition->is<graph::Map>() || is_reduction(own)))
    return false;
  for (const stages::Stage* part : stages::with_inlined(graph_, own)) {
    const auto* map = part->definition->as<graph::Map>();
    if ((map != nullptr && map->exchange) || ir::calls(part->definition->body, ir::Intrinsic::fold))
      return false;
    for (const Tensor& read : part->definition->reads) {
      const stages::Stage* source = graph_.find(read);
      if (source != nullptr && source->level == Level::inlined &&
          source->definition->is<graph::Scan>())
        return false;
    }
  }
  return true;
}

bool Partition::is_row_reduction(const stages::Stage& stage) const {
  return is_reduction(stage) && !is_total(stage) && stage.has_kernel() && !stage.is_scheduled &&
         stage.tensor.rank() > 0 && runs_along_rows(stage.tensor) &&
         graph_.guests_of(stage).empty();
}

// What its kernel would take a pass over, by the ids of the nodes: the tensors that it reads whole,
// and the rows that it reduces.
std::set<std::string> Partition::passes_of(const Tensor& tensor) const {
  std::set<std::string> passes{tensor.node().id()};
  std::vector<const stages::Stage*> pending = graph_.guests_of(stage(tensor));
  pending.push_back(&stage(tensor));
  while (!pending.empty()) {
    const AccessPattern reads = pattern(pending.back()->tensor);
    pending.pop_back();
    for (const Access& read : reads.accesses()) {
      const stages::Stage* source = graph_.find(read.tensor);
      if (source != nullptr && is_row_reduction(*source) &&
          passes.insert(read.tensor.node().id()).second)
        pending.push_back(source);
    }
    for (const Tensor& stream : reads.streams()) passes.insert(stream.node().id());
  }
  return passes;
}

bool Partition::share_a_pass(const Tensor& a, const Tensor& b) const {
  const std::set<std::string> first = passes_of(a), second = passes_of(b);
  return std::any_of(first.begin(), first.end(),
                     [&](const std::string& id) { return second.count(id) > 0; });
}

void Partition::merge_siblings() {
  std::vector<Tensor> left = open_roots();
  const auto is_wide_or_none = [&](const Tensor& each) {
    return !is_reduction(stage(each)) || stage(each).definition->reducer()->identity().size() > 4;
  };
  left.erase(std::remove_if(left.begin(), left.end(), is_wide_or_none), left.end());
  while (left.size() > 1) {
    std::vector<Tensor> group{left.back()};
    left.pop_back();
    std::optional<stages::Precedence> order;
    const auto joins = [&](const Tensor& other) {
      const Tensor& first = group[0];
      if (group.size() == kMostInAKernel || other.rank() != first.rank() ||
          other.layout() != first.layout() ||
          !has_same_shape(stage(other).definition->domain, stage(first).definition->domain) ||
          runs_along_rows(other) != runs_along_rows(first))
        return false;
      const std::vector<Tensor> own = pattern(other).streams(), theirs = pattern(first).streams();
      const auto share_a_node = [](const Tensor& a, const Tensor& b) {
        return &a.node() == &b.node();
      };
      if (std::find_first_of(own.begin(), own.end(), theirs.begin(), theirs.end(), share_a_node) ==
          own.end())
        return false;
      if (!order) order.emplace(graph_);
      return std::none_of(group.begin(), group.end(), [&](const Tensor& member) {
        return order->needed_by(stage(other))[graph_.position_of(member)] ||
               order->needed_by(stage(member))[graph_.position_of(other)];
      });
    };
    for (size_t at = left.size(); at-- > 0;) {
      if (!joins(left[at])) continue;
      group.push_back(left[at]);
      left.erase(left.begin() + static_cast<ptrdiff_t>(at));
    }
    if (group.size() > 1) s_.reduce_together(group);
  }
}

// Whether all that `by` needs of `tensor` can be worked out again for nothing, in the same rows.
bool Partition::is_read_in_rows(const Tensor& tensor, const Tensor& by) const {
  const std::vector<bool> needed = stages::Precedence(graph_).needed_by(stage(by));
  for (const stages::Stage* reader : graph_.readers_of(tensor)) {
    const bool is_in_kernel = &graph_.root_of(*reader) == &stage(by);
    if (!is_in_kernel && !needed[graph_.position_of(reader->tensor)]) continue;
    if (!is_in_kernel && !is_row_reduction(*reader)) return false;
    const AccessPattern reads = pattern(reader->tensor);
    for (const Access& read : reads_of(tensor, *reader)) {
      for (int axis = 0; axis < tensor.rank(); ++axis) {
        if (known_value(tensor.size(axis)) != 1 && reads.axis_of(read.index[axis]) != axis)
          return false;
      }
    }
  }
  return true;
}

// The guest has the host's shape, or a value for each of its rows.
std::optional<std::vector<int>> Partition::axes_in(const Tensor& host, const Tensor& guest) const {
  const bool is_alike = has_same_shape(host.shape(), guest.shape());
  const int axes = is_alike ? guest.rank() : long_axes_of(guest);
  const auto first_of = [&](const Tensor& t) {
    return Shape(t.shape().begin(), t.shape().begin() + axes);
  };
  if (axes == 0 || axes > host.rank() || !has_same_shape(first_of(host), first_of(guest)) ||
      (is_alike ? host.layout() != guest.layout() : !is_row_major(host)) ||
      (is_reduction(stage(guest)) && !is_row_reduction(stage(guest))))
    return std::nullopt;
  std::vector<int> named(guest.rank(), -1);
  for (int axis = 0; axis < axes; ++axis) named[axis] = axis;
  return named;
}

// The axes of `host` at which `guest` would be stored, if that saves a pass.
std::optional<std::vector<int>> Partition::gains_in(const Tensor& host, const Tensor& guest) const {
  std::optional<std::vector<int>> axes = axes_in(host, guest);
  if (!axes || !share_a_pass(host, guest) || !is_read_in_rows(guest, host) ||
      !is_read_in_rows(host, guest))
    return std::nullopt;
  return axes;
}

std::vector<Tensor> Partition::open_outputs() const {
  std::vector<Tensor> outputs = open_roots();
  outputs.erase(std::remove_if(outputs.begin(), outputs.end(),
                               [&](const Tensor& each) { return !graph_.has_output(stage(each)); }),
                outputs.end());
  return outputs;
}

void Partition::join_outputs() {
  std::vector<Tensor> outputs = open_outputs();
  std::stable_sort(outputs.begin(), outputs.end(), [](const Tensor& a, const Tensor& b) {
    return long_axes_of(a) > long_axes_of(b);
  });
  for (const Tensor& host : outputs) {
    if (stage(host).hosted || is_reduction(stage(host))) continue;
    for (const Tensor& guest : outputs) {
      if (guest == host || stage(guest).hosted || !graph_.guests_of(stage(guest)).empty() ||
          graph_.guests_of(stage(host)).size() + 1 == kMostInAKernel)
        continue;
      const std::optional<std::vector<int>> axes = gains_in(host, guest);
      if (!axes) continue;
      const std::vector<const stages::Stage*> others = graph_.guests_of(stage(host));
      const auto is_apart = [&](const stages::Stage* other) {
        return !is_read_in_rows(other->tensor, guest);
      };
      const auto named = std::count_if(axes->begin(), axes->end(), [](int a) { return a >= 0; });
      if (std::none_of(others.begin(), others.end(), is_apart) &&
          sizes_.is_not_empty(ir::product({host.shape().begin() + named, host.shape().end()})))
        s_.store_with(guest, host, *axes);
    }
  }
}

void Partition::join_alike() {
  std::vector<Tensor> outputs = open_roots();
  const auto needs_own_kernel = [&](const Tensor& each) {
    const AccessPattern reads = pattern(each);
    const auto is_made = [&](const Access& read) { return graph_.find(read.tensor) != nullptr; };
    return !graph_.has_output(stage(each)) || is_reduction(stage(each)) || !is_row_major(each) ||
           !graph_.guests_of(stage(each)).empty() || !graph_.readers_of(each).empty() ||
           std::any_of(reads.accesses().begin(), reads.accesses().end(), is_made);
  };
  outputs.erase(std::remove_if(outputs.begin(), outputs.end(), needs_own_kernel), outputs.end());
  // Whole vectors and rows of the guest are then on or off together.
  const auto fits_in = [](const Tensor& guest, const Tensor& host) {
    if (guest.rank() != host.rank() || guest.rank() < 3 || guest.type() != host.type())
      return false;
    Shape raised = guest.shape();
    if (known_value(guest.size(-2) <= host.size(-2)) != 1) return false;
    raised[guest.rank() - 2] = host.size(-2);
    return has_same_shape(raised, host.shape());
  };
  const auto share_a_read = [&](const Tensor& a, const Tensor& b) {
    const AccessPattern first = pattern(a), second = pattern(b);
    return std::find_first_of(first.accesses().begin(), first.accesses().end(),
                              second.accesses().begin(), second.accesses().end(),
                              [](const Access& x, const Access& y) {
                                return x.tensor == y.tensor;
                              }) != first.accesses().end();
  };
  for (const Tensor& host : outputs) {
    for (const Tensor& guest : outputs) {
      if (guest != host && !stage(host).hosted && !stage(guest).hosted &&
          graph_.guests_of(stage(guest)).empty() &&
          graph_.guests_of(stage(host)).size() + 1 < kMostInAKernel && fits_in(guest, host) &&
          share_a_read(guest, host))
        s_.store_with(guest, host);
    }
  }
}

// The axes of the domain of `sums` that are those of `rows`, if both pass over one tensor alike.
std::optional<std::vector<int>> Partition::terms_in(const Tensor& sums, const Tensor& rows) const {
  const AccessPattern down = pattern(sums), along = pattern(rows);
  const Shape& domain = stage(sums).definition->domain;
  if (static_cast<int>(domain.size()) != rows.rank()) return std::nullopt;
  std::vector<int> axes;
  Shape shape;
  for (int axis = 0; axis < rows.rank(); ++axis) {
    axes.push_back((axis + sums.rank()) % rows.rank());
    shape.push_back(domain[axes.back()]);
  }
  const auto reads_at = [&](const AccessPattern& reads, const Tensor& stream, bool is_down) {
    return std::any_of(reads.accesses().begin(), reads.accesses().end(), [&](const Access& read) {
      bool is_it = read.tensor == stream && stream.rank() == rows.rank();
      for (int axis = 0; is_it && axis < rows.rank(); ++axis)
        is_it = reads.axis_of(read.index[axis]) == (is_down ? axes[axis] : axis);
      return is_it;
    });
  };
  for (const Tensor& stream : down.streams()) {
    if (has_same_shape(shape, rows.shape()) && reads_at(down, stream, true) &&
        reads_at(along, stream, false))
      return axes;
  }
  return std::nullopt;
}

void Partition::join_column_sums(SizeClass& widths) {
  for (const Tensor& sums : open_roots()) {
    if (!is_reduction(stage(sums)) || stage(sums).hosted || sums.rank() != 1 ||
        !stage(sums).definition->reducer()->is_commutative() || runs_along_rows(sums) ||
        stage(sums).definition->domain.size() != 2)
      continue;
    std::vector<Tensor> fitting, others;
    for (const Tensor& rows : open_outputs()) {
      const bool fits =
          !is_reduction(stage(rows)) && is_row_major(rows) && terms_in(sums, rows) &&
          !stages::Precedence(graph_).needed_by(stage(rows))[graph_.position_of(sums)] &&
          !stages::Precedence(graph_).needed_by(stage(sums))[graph_.position_of(rows)];
      (fits && fitting.size() + 1 < kMostInAKernel ? fitting : others).push_back(rows);
    }
    // Outputs that would share a kernel all move to the sums, or none does.
    const auto would_leave_one = [&](const Tensor& rows) {
      return std::any_of(others.begin(), others.end(),
                         [&](const Tensor& other) { return gains_in(rows, other).has_value(); });
    };
    if (fitting.empty() || std::any_of(fitting.begin(), fitting.end(), would_leave_one) ||
        !longest_with_column_sums(sums.size(0), widths))
      continue;
    std::vector<std::vector<int>> axes;
    for (const Tensor& rows : fitting) axes.push_back(terms_in(sums, rows).value());
    for (size_t at = 0; at < fitting.size(); ++at) s_.store_with(fitting[at], sums, axes[at]);
  }
}

std::vector<Tensor> Partition::row_reductions_of(const Tensor& y,
                                                 const std::vector<int>& row_axes) const {
  const stages::Stage& host = stage(y);
  std::vector<Tensor> inside;
  if (!is_row_major(y)) return inside;
  for (auto other = graph_.stages.rbegin(); other != graph_.stages.rend(); ++other) {
    const Tensor& r = other->tensor;
    const bool has_rank = !row_axes.empty()    ? r.rank() == static_cast<int>(row_axes.size())
                          : is_reduction(host) ? r.rank() == y.rank()
                                               : r.rank() <= y.rank();
    if (!is_reduction(*other) || r == y || !has_rank || graph_.has_output(*other) ||
        (!inside.empty() && r.rank() != inside[0].rank()) || !is_row_reduction(*other))
      continue;
    const auto reads_own_row = [&](const stages::Stage* reader) {
      const bool is_host = &graph_.root_of(*reader) == &host;
      if (!is_host && std::count(inside.begin(), inside.end(), reader->tensor) == 0) return false;
      const graph::Node& node = *(is_host ? host : *reader).definition;
      for (Access read : reads_of(r, *reader)) {
        for (int axis = 0; axis < r.rank(); ++axis) {
          Expr& coordinate = read.index[axis];
          if (reader->hosted)
            coordinate = graph::at_index(*reader->definition, coordinate,
                                         stages::place_in(host, *reader).index);
          const int own = is_host && !row_axes.empty() ? row_axes[axis] : axis;
          if (!graph::same_expr(coordinate, node.axes[own])) return false;
        }
      }
      return true;
    };
    const std::vector<const stages::Stage*> readers = graph_.readers_of(r);
    if (!readers.empty() && std::all_of(readers.begin(), readers.end(), reads_own_row))
      inside.push_back(r);
  }
  return inside;
}

}  // namespace heddle::schedules
