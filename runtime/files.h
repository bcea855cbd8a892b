#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace heddle::rt {

/// It stops after the first few kilobytes if `is_wanted` refuses them, so that a huge file of
/// another kind is not read whole.
std::string read_file(const std::string& path, bool (*is_wanted)(std::string_view start) = nullptr);

/// Whether a file must outlast a loss of power.
enum class Durability { none, synced };

/// Writes the pieces beside `path` and renames, so `path` is never left half written. It follows
/// symbolic links, and a file that it replaces keeps its mode and its access list.
void write_file(const std::string& path, const std::vector<std::string_view>& pieces,
                Durability durability = Durability::synced);

/// Throws "cannot `action` `path`", with the text of the errno `error`.
[[noreturn]] void fail_to(const char* action, const std::string& path, int error);

}  // namespace heddle::rt
