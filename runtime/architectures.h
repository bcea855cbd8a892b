// What differs between GPU architectures, from the CUDA programming guide's table of limits and
// the PTX manual's list of targets.
#pragma once

#include <array>
#include <cstdint>

namespace heddle::rt {

/// As the driver counts.
constexpr int kLeastCudaVersion = 12010;

struct Architecture {
  int number;            // 90 for sm_90
  int64_t shared_bytes;  // the most that one block may ask for
  int ptx_version;       // 81 for 8.1: the first that knows it, but no older than CUDA 12.1's
  bool is_tegra;         // it shares no machine code with other GPUs
};

/// What every GPU that Heddle runs on gives a block.
constexpr int64_t kLeastSharedBytes = 99 << 10;

inline constexpr std::array kArchitectures{
    Architecture{80, 163 << 10, 81, false},  Architecture{86, 99 << 10, 81, false},
    Architecture{87, 163 << 10, 81, true},   Architecture{88, 99 << 10, 90, false},
    Architecture{89, 99 << 10, 81, false},   Architecture{90, 227 << 10, 81, false},
    Architecture{100, 227 << 10, 87, false}, Architecture{101, 227 << 10, 87, true},
    Architecture{103, 227 << 10, 88, false}, Architecture{110, 227 << 10, 90, true},
    Architecture{120, 99 << 10, 87, false},  Architecture{121, 99 << 10, 88, false}};

/// The limits of sm_`number`. One that the table lacks gets those that are safe anywhere.
constexpr Architecture architecture(int number) {
  for (const Architecture& known : kArchitectures) {
    if (known.number == number) return known;
  }
  return {number, kLeastSharedBytes, INT32_MAX, false};
}

}  // namespace heddle::rt
