#include "dsl/support/hash.h"

#include <iomanip>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "runtime/text.h"

namespace heddle {

std::string hash(std::string_view bytes) {
  const XXH128_hash_t bits = XXH3_128bits(bytes.data(), bytes.size());
  return cat(std::hex, std::setfill('0'), std::setw(16), bits.high64, std::setw(16), bits.low64);
}

std::string short_hash(std::string_view bytes) {
  return hash(bytes).substr(0, 16);
}

}  // namespace heddle
