// Several tensors from one kernel. A guest is a root stage that its host stores, inside the host's
// loops. It only copies its work, a stage of its own, which the rest of that kernel reads instead.
#pragma once

#include "dsl/stages/stage_graph.h"

namespace heddle::stages {

/// `axes` gives the axis of the host's domain for each of the guest's. Returns the guest's work.
Tensor add_guest(StageGraph& graph, const Tensor& guest, const Tensor& host,
                 const std::vector<int>& axes);

/// Where the guest is stored, in the axes of its host's definition.
Hosted place_in(const Stage& host, const Stage& guest);
/// The inverse: what a stage keeps, whatever the host's axes are called later.
Hosted kept_place(const Node& host, Hosted place);

/// Whether it is stored in its host's loops over terms.
bool is_stored_by_terms(const Stage& host, const Stage& guest);

}  // namespace heddle::stages
