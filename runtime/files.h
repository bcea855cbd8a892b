#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace heddle::rt {

std::string read_file(const std::string& path);

/// Whether a file must outlast a loss of power.
enum class Durability { none, synced };

/// Writes the pieces beside `path` and renames, so `path` is never left half written.
void write_file(const std::string& path, const std::vector<std::string_view>& pieces,
                Durability durability = Durability::synced);

}  // namespace heddle::rt
