// From the element that is read, back to the points that read it.
#pragma once

#include "dsl/ops/gradients/reads/domain.h"

namespace heddle::autodiff {

/// For each element of the target, each point of `free` at which the conditions hold stands for
/// one point of the domain that reads it.
struct Inverse {
  Index point;  // of the target's axes and the free ones
  Domain free;
  Guard in_range;
  /// On coordinates that could not be solved for. They may read where the forward pass does.
  Guard matches;
  /// On coordinates that are the same at every point. Nothing else uses those axes of the target.
  Guard pinned;
  std::vector<Requirement> requirements;
};

/// Empty if most of the free points would be tried in vain. `reader` is for messages.
std::optional<Inverse> inverse_of(const std::string& reader, const Index& index,
                                  const Domain& domain, const Domain& target);

/// A coordinate without promises, and with shifts and masks written as products, quotients and
/// remainders.
Expr in_plain_arithmetic(const Expr& coordinate);

}  // namespace heddle::autodiff
