#pragma once

#include "schedules/default/mappings.h"

namespace heddle::schedules {

/// Maps a kernel that has no reduction, scan or fold of its own. Returns the reason.
std::string map_elements(Schedule& s, const Tensor& y, SizeClass& sizes);

}  // namespace heddle::schedules
