// Atomic adds. They take masks as stores do, and touch no element that is off.
namespace heddle {

template <typename T>
HEDDLE_FUNCTION void add_to(T* address, T value, bool active = true) {
  add_element(address, value, active);
}

template <typename T, typename Offsets, typename Values, typename Mask = bool>
HEDDLE_FUNCTION void scatter_add(T* base, const Offsets& offsets, const Values& values,
                                 const Mask& mask = true) {
  HEDDLE_EACH(i, kLanes<Offsets>) add_to(base + offsets[i], lane_of(values, i), lane_of(mask, i));
}

// N consecutive floats in global memory, kWidth to an instruction.
template <int N, int kWidth, typename T, typename Mask = bool>
HEDDLE_FUNCTION void add_to(T* address, const Vec<T, N>& vector, const Mask& mask = true) {
  const bool whole = all_on<N>(mask);
  HEDDLE_EACH(i, N / kWidth)
  add_chunk(address + i * kWidth, chunk_of<kWidth * sizeof(T)>(vector, i), whole);
  if constexpr (kLanes<Mask> > 0) {
    if (!whole && any_on<N>(mask)) scatter_add(address, ramp<N>(0, 1), vector, mask);
  }
}

// The lanes of a warp that add to one element sum their values first, and one of them adds that.
// Each lane points at the next one with its element, and each round doubles how far that is.
template <typename T, typename Offsets, typename Values, typename Mask = bool>
HEDDLE_FUNCTION void add_combined(T* base, const Offsets& offsets, const Values& values,
                                  const Mask& mask = true) {
  if constexpr (kLanes<Offsets> > 0) {
    HEDDLE_EACH(i, kLanes<Offsets>)
    add_combined(base, offsets[i], lane_of(values, i), lane_of(mask, i));
  } else {
    const int lane = thread_index() % 32;
    const u32 adding = ballot<32>(bool{mask});
    const u32 peers = lanes_matching(i64{offsets}) & (mask ? adding : 0);
    int next = count_trailing_zeros(peers & ~1U << lane);
    T sum = values;
    while (ballot<32>(next < 32) != 0) {
      const T later = shuffle<32>(sum, next);
      const int further = shuffle<32>(next, next);
      if (next >= 32) continue;
      sum = sum + later;
      next = further;
    }
    add_to(base + offsets, sum, mask && int(count_trailing_zeros(peers)) == lane);
  }
}

}  // namespace heddle
