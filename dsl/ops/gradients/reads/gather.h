// A share whose coordinates can be inverted is gathered: each element fetches its own terms.
#pragma once

#include "dsl/ops/gradients/reads/share.h"

namespace heddle::autodiff {

/// The same share without axes of size 1 and needless conditions. Empty if it adds nothing.
std::optional<Share> tidied(const Share& share);
/// The same, after a reduction over the axes that the coordinates do not use.
Share with_broadcasts_summed(const std::string& name, const Share& share);

struct Gathered {
  std::vector<Seed> addends;  // of the target's axes
  std::vector<Requirement> requirements;
};
/// Empty if the coordinates cannot be inverted.
std::optional<Gathered> gathered(const std::string& name, const Share& share, const Domain& target,
                                 const Layout& layout);

}  // namespace heddle::autodiff
