#pragma once

#include <string>
#include <string_view>

namespace heddle {

/// XXH3 in hexadecimal, of 128 bits and of 64. Neither resists an adversary.
std::string hash(std::string_view bytes);
std::string short_hash(std::string_view bytes);

}  // namespace heddle
