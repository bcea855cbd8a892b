#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

namespace heddle::test {

/// Both ends count.
struct Seeds {
  uint64_t first, last;
};

/// Those of HEDDLE_SEEDS=FIRST-LAST, or else the few that CI runs.
inline Seeds seeds_or(const std::string& usual) {
  const char* given = std::getenv("HEDDLE_SEEDS");  // NOLINT(concurrency-mt-unsafe): only read
  const std::string range = given != nullptr ? given : usual;
  return {std::stoull(range), std::stoull(range.substr(range.find('-') + 1))};
}

}  // namespace heddle::test
