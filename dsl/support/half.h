// Floats of 16 and 8 bits on the host. Halide's own conversion to bf16 turns some NaNs into -0.
#pragma once

#include <cstdint>

namespace heddle {

/// The bits of `value`, rounded once to nearest even. A 16-bit float has 7 (bf16) or 10 (f16)
/// `fraction_bits`.
uint16_t round_to_half(double value, int fraction_bits);
double half_value(uint16_t bits, int fraction_bits);

/// The same with 3 (e4m3fn) or 2 (e5m2). The first has no infinity, so it saturates.
uint8_t round_to_fp8(double value, int fraction_bits);
double fp8_value(uint8_t bits, int fraction_bits);

}  // namespace heddle
