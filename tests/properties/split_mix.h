// The random numbers that the language promises, with no code from Heddle.
#pragma once

#include <cstdint>

namespace heddle::test {

/// The low half of output number `counter` of a SplitMix64 that starts from the first output of one
/// seeded with `seed`.
inline uint32_t split_mix_word(uint64_t seed, uint64_t counter) {
  const auto output = [](uint64_t start, uint64_t number) {
    uint64_t z = start + (number + 1) * 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
  };
  return static_cast<uint32_t>(output(output(seed, 0), counter));
}

inline double split_mix_fraction(uint64_t seed, uint64_t counter) {
  return (split_mix_word(seed, counter) >> 8) * 0x1p-24;
}

}  // namespace heddle::test
