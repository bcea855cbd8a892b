// The outlines of loop nests, which stay the same while the compiler's insides change.
#pragma once

#include <string>
#include <vector>

namespace heddle::tuner {

/// For each kernel in the text of `loops()`, a hash of its loops' depths, extents and bindings.
/// Names are left out. docs/tuning.md defines the hash, and records hold it, so never change it.
std::vector<std::string> nest_hashes(const std::string& loops);

}  // namespace heddle::tuner
