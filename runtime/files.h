#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace heddle::rt {

std::string read_file(const std::string& path);

/// Writes the pieces beside `path` and renames, so `path` is never left half written.
void write_file(const std::string& path, const std::vector<std::string_view>& pieces);

}  // namespace heddle::rt
