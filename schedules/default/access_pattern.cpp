#include "schedules/default/access_pattern.h"

#include <algorithm>

#include "dsl/ir/folds.h"

namespace heddle::schedules {

namespace {

bool is_indirect(const Access& access) {
  const Expr read = access.tensor(access.index);
  return graph::reads_in(read).size() > 1 || ir::is_inside_fold(read);
}

}  // namespace

int64_t with_large_sizes(const Expr& count) {
  const auto large = [](const Expr& e) {
    return e.as<ir::Variable>() != nullptr ? ir::make_const(e.type(), 1024) : Expr();
  };
  return known_value(ir::simplify(ir::replace(count, large))).value_or(0);
}

int innermost_axis(const Tensor& tensor) {
  const auto is_long = [&](int axis) { return known_value(tensor.size(axis)) != 1; };
  const auto found = std::find_if(tensor.layout().rbegin(), tensor.layout().rend(), is_long);
  return found == tensor.layout().rend() ? -1 : *found;
}

AccessPattern::AccessPattern(const stages::StageGraph& graph, const stages::Stage& stage)
    : node_(stage.definition) {
  for (const graph::Read& read : stages::reads_through_inlined(graph, stage)) {
    const stages::Stage* producer = graph.find(read.tensor);
    if (producer == nullptr || producer->level != stages::Level::inlined) accesses_.push_back(read);
  }
}

bool AccessPattern::moves_with(const Access& access, int axis) const {
  return std::any_of(access.index.begin(), access.index.end(), [&](const Expr& coordinate) {
    return graph::depends_on(coordinate, node_->axes[axis]);
  });
}

bool AccessPattern::is_contiguous_along(const Access& access, int axis) const {
  const int innermost = innermost_axis(access.tensor);
  return innermost >= 0 && graph::depends_on(access.index[innermost], node_->axes[axis]);
}

int AccessPattern::axis_of(const Expr& coordinate) const {
  for (size_t axis = 0; axis < node_->axes.size(); ++axis) {
    if (graph::same_expr(coordinate, node_->axes[axis])) return static_cast<int>(axis);
  }
  return -1;
}

bool AccessPattern::follows_data() const {
  return std::any_of(accesses_.begin(), accesses_.end(), is_indirect);
}

std::vector<Tensor> AccessPattern::streams() const {
  std::vector<Tensor> found;
  for (const Access& access : accesses_) {
    bool is_stream =
        std::count(found.begin(), found.end(), access.tensor) == 0 && !is_indirect(access);
    for (int axis = 0; axis < static_cast<int>(node_->axes.size()); ++axis) {
      is_stream = is_stream && (moves_with(access, axis) || known_value(node_->domain[axis]) == 1);
    }
    if (is_stream) found.push_back(access.tensor);
  }
  return found;
}

int AccessPattern::lanes_along(int axis) const {
  int bytes = !node_->is<graph::Reduction>() ? node_->type().bytes() : 1;
  for (const Access& access : accesses_) {
    if (axis >= 0 && moves_with(access, axis))
      bytes = std::max(bytes, access.tensor.type().bytes());
  }
  return 16 / bytes;
}

int AccessPattern::lanes_of_streams(int axis) const {
  const std::vector<Tensor> all = streams();
  if (all.empty()) return std::min(lanes_along(axis), 8);
  int bytes = !node_->is<graph::Reduction>() ? std::max(node_->type().bytes(), 2) : 2;
  for (const Tensor& stream : all) bytes = std::max(bytes, stream.type().bytes());
  return 16 / bytes;
}

int AccessPattern::most_lanes_along(int axis) const {
  int bytes = node_->type().bytes();
  for (const Access& access : accesses_) {
    if (moves_with(access, axis)) bytes = std::min(bytes, access.tensor.type().bytes());
  }
  return std::min(16 / bytes, 8);
}

}  // namespace heddle::schedules
