// The gradient of a scan with any reducer.
#pragma once

#include "dsl/ops/gradients/tape.h"

namespace heddle::autodiff {

/// The node's terms are scanned along `axes`. The roots are expressions of the node's axes, and of
/// the state_variables that the scan has at each place.
void pull_back_scan(const graph::Node& node, const graph::ScannedAxes& axes,
                    const std::vector<std::pair<Expr, Seed>>& roots, Tape& tape);

}  // namespace heddle::autodiff
