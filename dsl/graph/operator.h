// An operator such as `pad` or `accumulate` expands into primitive nodes at once. Its outputs keep
// a record of it, so that what was meant is still known.
#pragma once

#include <heddle/tensor.h>

namespace heddle::graph {

/// Each operator's attributes are in a class of its own, beside its definition.
struct Operator {
  virtual ~Operator() = default;

  /// Its name and attributes, for a reader.
  virtual std::string text() const = 0;

  std::vector<Tensor> inputs;
  std::vector<std::string> outputs;  // their ids, since they own this
};

/// `outputs` must be new, and no one else's yet.
void record(const std::shared_ptr<Operator>& op, const std::vector<Tensor>& outputs);

}  // namespace heddle::graph
