// What the default schedule knows of a stage: how its axes move through the tensors that it reads.
#pragma once

#include "dsl/stages/stage_graph.h"

namespace heddle::schedules {

/// A read of a tensor that is not inlined, in the coordinates of the reading stage.
using Access = graph::Read;

class AccessPattern {
 public:
  AccessPattern(const stages::StageGraph& graph, const stages::Stage& stage);

  const std::vector<Access>& accesses() const { return accesses_; }

  bool moves_with(const Access& access, int axis) const;
  /// Whether a step along `axis` moves the access along its tensor's innermost axis.
  bool is_contiguous_along(const Access& access, int axis) const;
  /// The stage's axis that a coordinate is, or -1 if it is anything else.
  int axis_of(const Expr& coordinate) const;
  /// Whether some coordinate is itself read from a tensor.
  bool follows_data() const;
  /// The tensors that it reads about once: those that every axis of some length moves through.
  std::vector<Tensor> streams() const;
  /// The lanes of a 16-byte vector of the widest type that moves along `axis`.
  int lanes_along(int axis) const;
  /// The same among its streams and its own elements, up to 8. Small tensors come from the cache.
  int lanes_of_streams(int axis) const;
  /// The same for the narrowest type, up to 8.
  int most_lanes_along(int axis) const;

 private:
  std::shared_ptr<const graph::Node> node_;
  std::vector<Access> accesses_;
};

/// To compare two counts that grow together.
int64_t with_large_sizes(const Expr& count);

/// The axis that lies innermost in memory, not counting axes of size 1; -1 if there is none.
int innermost_axis(const Tensor& tensor);

}  // namespace heddle::schedules
