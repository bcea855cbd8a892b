// A Grouping as the tensors of a file or a bundle.
#pragma once

#include <heddle/registry.h>
#include <heddle/segments.h>

namespace heddle::registry {

/// The outputs of an operator that makes a grouping.
Applied storing(const Grouping& grouping);

/// `entry`, with those as optional tensors after its own.
Entry taking_a_grouping(Entry entry);
/// The grouping among an operator's tensors, if there is one. Refuses a part of one.
std::optional<Grouping> grouping_in(const std::vector<Tensor>& tensors);

}  // namespace heddle::registry
