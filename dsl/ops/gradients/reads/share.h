// What one read adds to the gradient of the tensor that it reads.
#pragma once

#include "dsl/ops/gradients/expressions/pull_back.h"
#include "dsl/ops/gradients/reads/domain.h"

namespace heddle::autodiff {

/// At each point of `domain` where the guard holds, a value for the element at `index`. The axes
/// are in the order in which the reader walks memory.
struct Share {
  std::string reader;
  Domain domain;
  Index index;
  Seed seed;
};

/// It may have a narrow type, if that holds it exactly.
struct Gradient {
  Seed at(const Index& index, const Guard& guard = {}) const {
    return {{guard, wide_read(tensor, index)}, is_masked};
  }
  /// For coordinates of 32 or 64 bits, which count only if they lie inside the tensor.
  Seed at_checked(const Index& index, Guard guard) const;

  Tensor tensor;
  bool is_masked = false;
};

/// The sum of the shares, which may be none. If it `is_rounded`, it has the type of `x`.
/// `forward` holds the tensors of the forward pass, whose groupings it may use.
Gradient total_of(const Tensor& x, const std::vector<Share>& shares, bool is_rounded,
                  const std::vector<Tensor>& forward);

}  // namespace heddle::autodiff
