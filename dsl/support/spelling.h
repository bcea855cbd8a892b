#pragma once

#include <string>
#include <vector>

namespace heddle {

/// "; did you mean X?" for the choice that `typed` is a slip for, or else nothing.
std::string suggestion(const std::string& typed, const std::vector<std::string>& choices);

}  // namespace heddle
