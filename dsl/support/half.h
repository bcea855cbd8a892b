// bf16 and f16 on the host. Halide's own conversion to bf16 turns some NaNs into -0.
#pragma once

#include <cstdint>

namespace heddle {

/// The bits of `value`, rounded once to nearest even. A 16-bit float has 7 (bf16) or 10 (f16)
/// `fraction_bits`.
uint16_t round_to_half(double value, int fraction_bits);
double half_value(uint16_t bits, int fraction_bits);

}  // namespace heddle
