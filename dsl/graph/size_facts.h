// What a user has stated about the Sizes in the shapes of inputs.
#pragma once

#include <heddle/tensor.h>

#include <map>

namespace heddle::graph {

class SizeFacts {
 public:
  struct OfOne {
    int least = 0, most = INT32_MAX, divisor = 1;
    int typical = -1;  // if none was stated
  };

  SizeFacts() = default;
  explicit SizeFacts(const std::vector<Tensor>& inputs);

  /// The value that a condition on sizes has in every call, if the facts settle it.
  std::optional<bool> decide(const Expr& condition) const;
  /// Its value in a typical call, if each of its sizes has a typical value.
  std::optional<bool> typically(const Expr& condition) const;

 private:
  std::map<std::string, OfOne> facts_;
};

/// What a call must meet for the facts about the sizes in `shape` to be true.
std::vector<Requirement> requirements_of_sizes(const Shape& shape);

/// Tells it from a Scalar, which may be negative.
void mark_as_size(const Size& size);
/// Nothing if this parameter is no Size.
std::optional<SizeFacts::OfOne> stated_facts(const Halide::Internal::Variable* var);

}  // namespace heddle::graph
