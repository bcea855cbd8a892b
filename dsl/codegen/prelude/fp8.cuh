// An fp8 is a u8 here, and they convert in pairs. `kF` is their number of fraction bits: 3 for
// e4m3, and 2 for e5m2. Rounding saturates.
namespace heddle {

// For the simulator, and for GPUs before sm_89.
#ifndef HEDDLE_CONVERTS_FP8
template <int kF>
HEDDLE_FUNCTION u32 fp8_of(float value) {
  constexpr u32 kDropped = 23 - kF, kBias = (1 << (6 - kF)) - 1, kLeast = 128 - kBias;
  const u32 bits = bit_cast<u32>(min(abs(value), kF == 3 ? 448.0F : 57344.0F));
  const u32 nearest = (bits + (1 << (kDropped - 1)) - 1 + (bits >> kDropped & 1)) >> kDropped;
  // The last place of this sum is one subnormal step, so the addition does the rounding.
  const float sum = bit_cast<float>(bits) + bit_cast<float>((kLeast + kDropped) << 23);
  const u32 size = bits < kLeast << 23 ? bit_cast<u32>(sum) & 0x7F : nearest - ((kLeast - 1) << kF);
  return value != value ? 0x7F : size | (bit_cast<u32>(value) >> 24 & 0x80);
}
template <int kF>
HEDDLE_LONG_FUNCTION u16 fp8_pair_of(float low, float high) {
  return u16(fp8_of<kF>(low) | fp8_of<kF>(high) << 8);
}

// An e5m2 is the high byte of an f16. An e4m3 is one that is 2^8 too small, but for its NaN.
template <int kF>
HEDDLE_LONG_FUNCTION u32 halves_of_fp8(u16 pair) {
  const u32 high_bytes = (pair & 0xFFU) << 8 | (pair & 0xFF00U) << 16;
  if constexpr (kF == 2) return high_bytes;
  const u32 sizes = high_bytes >> 1 & 0x3F803F80;
  const u32 nans = (sizes + 0x00800080) & 0x40004000;
  return pair_mul<10>(sizes | nans | (high_bytes & 0x80008000), 0x5C005C00);
}
#endif

template <int kF, typename Floats>
HEDDLE_FUNCTION auto to_fp8(const Floats& from) {
  constexpr int kN = kLanes<Floats>;
  if constexpr (kN == 0) {
    return u8(fp8_pair_of<kF>(from, 0));
  } else {
    Vec<u8, kN> result{};
    HEDDLE_EACH_LANE(i, (kN + 1) / 2,
                     result.data[i / 2] |=
                     u32{fp8_pair_of<kF>(from[2 * i], from[min(2 * i + 1, kN - 1)])} << i % 2 * 16);
    return result;
  }
}

template <int kF, typename Bytes>
HEDDLE_FUNCTION auto from_fp8(const Bytes& from) {
  constexpr int kN = kLanes<Bytes>;
  if constexpr (kN == 0) {
    return half_of<10>(halves_of_fp8<kF>(from), 0);
  } else {
    Vec<f16, kN> halves;
    HEDDLE_EACH_LANE(i, (kN + 1) / 2,
                     halves.data[i] = halves_of_fp8<kF>(u16(from.data[i / 2] >> i % 2 * 16)));
    return convert<float>(halves);
  }
}

}  // namespace heddle
