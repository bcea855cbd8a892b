// Ragged rows: a read at offsets(b) + t, for each t that stays below offsets(b + 1).
#pragma once

#include "dsl/ops/gradients/reads/share.h"

namespace heddle::autodiff {

/// The same share with one axis in the place of b and t, which is the coordinate itself. Runs that
/// are out of order are then a fault in the data. Empty if the share has no such coordinate.
std::optional<Share> with_runs_joined(const Share& share, const Domain& target);

}  // namespace heddle::autodiff
