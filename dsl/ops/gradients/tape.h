// The forward pass as a list of steps, and the shares that the backward pass has found so far.
#pragma once

#include "dsl/graph/node.h"
#include "dsl/ops/gradients/reads/share.h"

namespace heddle::autodiff {

class Tape;

/// What is known of one output of a step. An output that the forward pass never uses has neither.
struct Outcome {
  std::optional<Tensor> tensor;
  std::optional<Gradient> gradient;
};
using Outcomes = std::vector<Outcome>;

/// A primitive node, or an operator that is differentiated whole.
struct Step {
  std::vector<std::string> outputs;  // their ids
  std::vector<Tensor> reads;
  /// What sizes must meet for the forward pass to stay inside its tensors.
  std::function<std::vector<Requirement>()> requirements;
  /// It is called only if an output has a gradient.
  std::function<void(const Outcomes&, Tape&)> backward;
};

Step step_of_node(const graph::Node& node);
/// Empty unless an operator with a rule of its own made the tensor.
std::optional<Step> step_of_operator(const Tensor& tensor);
/// Those of its sizes and its reads.
std::vector<Requirement> requirements_of(const graph::Node& node);

class Tape {
 public:
  /// Whether it depends on the inputs whose gradients are wanted.
  bool is_active(const Tensor& tensor) const { return active_.count(graph::id_of(tensor)) > 0; }
  void activate(const Tensor& tensor) { active_.insert(graph::id_of(tensor)); }
  /// Whether `e` is a read of such a tensor.
  bool is_active_read(const Expr& e) const;
  bool varies(const Expr& e) const;

  /// Takes the gradients of expressions over `domain` back to the tensors that they read.
  void flow(const std::string& reader, const Domain& domain,
            const std::vector<std::pair<Expr, Seed>>& roots);
  void add(const Tensor& x, Share share);
  /// `gradient` has the shape of `x`.
  void add(const Tensor& x, const Gradient& gradient);
  std::vector<Share> take_shares(const Tensor& x);

 private:
  std::set<std::string> active_;
  std::map<std::string, std::vector<Share>> shares_;
};

}  // namespace heddle::autodiff
