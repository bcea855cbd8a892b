// The compile cache: a file for each entry, named by the hash of all that went into it. Entries are
// written by rename and carry their own hash, so processes may share it, and damage is only a miss.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace heddle {

using CacheEntry = std::vector<std::string>;

/// The entry for `key`, from the cache or else from `make`. A cache that cannot be used is skipped.
CacheEntry cached(const std::string& key, const std::function<CacheEntry()>& make);

/// For keys, since any new build of the library may compile differently. Empty if it is not known.
const std::string& library_identity();

}  // namespace heddle
