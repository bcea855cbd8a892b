#pragma once

#include <algorithm>
#include <cstdint>

namespace heddle::rt {

// Neither gives INT64_MIN, so every result can be negated.
inline int64_t saturating_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) return a < 0 ? -INT64_MAX : INT64_MAX;
  return std::max(sum, -INT64_MAX);
}

inline int64_t saturating_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return (a < 0) != (b < 0) ? -INT64_MAX : INT64_MAX;
  return std::max(product, -INT64_MAX);
}

inline bool is_power_of_two(int64_t n) {
  return n > 0 && (n & (n - 1)) == 0;
}

}  // namespace heddle::rt
