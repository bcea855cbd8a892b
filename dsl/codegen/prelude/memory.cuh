// Loads, stores and warp collectives. A mask is a bool for all lanes, a First, or a
// vector of bools; a lane that is off touches nothing and loads 0.
namespace heddle {

template <typename T>
struct Element {
  using Type = T;
};
template <typename T>
struct Element<const T> {
  using Type = T;
};
template <typename T>
using Value = typename Element<T>::Type;

template <typename T>
HEDDLE_FUNCTION T* shared_at(int offset) {
  return reinterpret_cast<T*>(shared_memory() + offset);
}

// Global memory that the kernel also writes is loaded as any other.
template <typename T>
HEDDLE_FUNCTION const T* old(T* buffer) {
  return buffer;
}

template <typename T>
HEDDLE_FUNCTION Value<T> load(T* address, bool active = true) {
  return bit_cast<Value<T>>(load_chunk<sizeof(T)>(address, active));
}
template <typename T>
HEDDLE_FUNCTION void store(T* address, T value, bool active = true) {
  store_chunk(address, bit_cast<Chunk<sizeof(T)>>(value), active);
}

// To the shared memory of a block of the cluster.
template <typename T>
HEDDLE_FUNCTION void send(T* array, int index, int rank, T value, bool active) {
  if (active) store(in_block(array + index, rank), value);
}

template <typename Mask, typename T>
HEDDLE_FUNCTION auto either(const Mask& is_first, T* first, T* second) {
  return select(is_first, opaque(first), opaque(second));
}

// `base` is one pointer, or one for each lane.
template <typename Base, typename Offsets, typename Mask = bool>
HEDDLE_FUNCTION auto gather(Base base, const Offsets& offsets, const Mask& mask = true) {
  Vec<decltype(load(lane_of(base, 0))), kLanes<Offsets>> vector{};
  HEDDLE_EACH(i, kLanes<Offsets>)
  vector.set(i, load(lane_of(base, i) + offsets[i], lane_of(mask, i)));
  return vector;
}
template <typename T, typename Offsets, typename Values, typename Mask = bool>
HEDDLE_FUNCTION void scatter(T* base, const Offsets& offsets, const Values& values,
                             const Mask& mask = true) {
  HEDDLE_EACH(i, kLanes<Offsets>) store(base + offsets[i], lane_of(values, i), lane_of(mask, i));
}

template <int N, typename Mask>
HEDDLE_FUNCTION bool all_on(const Mask& mask) {
  bool all = true;
  HEDDLE_EACH(i, N) all &= lane_of(mask, i);
  return all;
}
template <int N>
HEDDLE_FUNCTION bool all_on(bool mask) {
  return mask;
}
template <int N>
HEDDLE_FUNCTION bool all_on(First<N> mask) {
  return mask.count >= N;
}
template <int N, typename Mask>
HEDDLE_FUNCTION bool any_on(const Mask& mask) {
  return !all_on<N>(invert(mask));
}
template <int N>
HEDDLE_FUNCTION bool any_on(First<N> mask) {
  return mask.count > 0;
}

// The part of a vector that its instruction number `which` moves.
template <int kBytes, typename T, int N>
HEDDLE_FUNCTION Chunk<kBytes> chunk_of(const Vec<T, N>& vector, int which) {
  Chunk<kBytes> chunk;
  copy_bytes(&chunk, reinterpret_cast<const u8*>(&vector) + which * kBytes, kBytes);
  return chunk;
}

// N consecutive elements, kWidth to an instruction. A vector that is partly on goes lane by lane.
template <int N, int kWidth, typename T, typename Mask = bool>
HEDDLE_FUNCTION Vec<Value<T>, N> load(T* address, const Mask& mask = true) {
  constexpr int kBytes = kWidth * sizeof(T);
  const bool whole = all_on<N>(mask);
  Vec<Value<T>, N> vector{};
  HEDDLE_EACH(i, N / kWidth) {
    const Chunk<kBytes> chunk = load_chunk<kBytes>(address + i * kWidth, whole);
    copy_bytes(reinterpret_cast<u8*>(&vector) + i * kBytes, &chunk, kBytes);
  }
  if constexpr (kLanes<Mask> > 0) {
    if (!whole && any_on<N>(mask)) vector = gather(address, ramp<N>(0, 1), mask);
  }
  return vector;
}

// Eight consecutive 16-bit elements, in the widest loads that their address allows.
template <typename T>
HEDDLE_FUNCTION Vec<T, 8> load_unaligned(const T* address) {
  const auto offset = reinterpret_cast<u64>(address);
  if (offset % 4 == 0) return load<8, 2>(address);
  const Vec<T, 6> middle = load<6, 2>(address + 1);
  return from_lanes(load(address), middle[0], middle[1], middle[2], middle[3], middle[4], middle[5],
                    load(address + 7));
}

template <int N, int kWidth, typename T, typename Mask = bool>
HEDDLE_FUNCTION void store(T* address, const Vec<T, N>& vector, const Mask& mask = true) {
  const bool whole = all_on<N>(mask);
  HEDDLE_EACH(i, N / kWidth)
  store_chunk(address + i * kWidth, chunk_of<kWidth * sizeof(T)>(vector, i), whole);
  if constexpr (kLanes<Mask> > 0) {
    if (!whole && any_on<N>(mask)) scatter(address, ramp<N>(0, 1), vector, mask);
  }
}

// In chunks of 16 bytes, which are the first to leave L2.
template <int N, typename T>
HEDDLE_FUNCTION void store_once(T* address, const Vec<T, N>& vector, bool active = true) {
  HEDDLE_EACH(i, int{sizeof vector / 16})
  store_chunk_once(address + i * 16 / sizeof(T), chunk_of<16>(vector, i), active);
}

// 16 bytes from shared to global memory.
HEDDLE_FUNCTION void copy_out(void* global, void* shared, bool active) {
  if (active) store_chunk_once(global, load_chunk<16>(shared, true), true);
}

// An array in registers is a Vec, so that narrow elements stay packed.
template <typename T, int kSize, typename Index, typename Mask = bool>
HEDDLE_FUNCTION auto read(const Vec<T, kSize>& array, const Index& index, const Mask& mask = true) {
  if constexpr (kLanes<Index> == 0) {
    return mask && u32(index) < kSize ? array[index] : T{};
  } else {
    Vec<T, kLanes<Index>> vector{};
    HEDDLE_EACH(i, kLanes<Index>) vector.set(i, read(array, index[i], lane_of(mask, i)));
    return vector;
  }
}

template <typename T, int kSize, typename Index, typename Values, typename Mask = bool>
HEDDLE_FUNCTION void write(Vec<T, kSize>& array, const Index& index, const Values& values,
                           const Mask& mask = true) {
  if constexpr (kLanes<Index> == 0) {
    if (mask && u32(index) < kSize) array.set(index, values);
  } else {
    HEDDLE_EACH(i, kLanes<Index>) write(array, index[i], lane_of(values, i), lane_of(mask, i));
  }
}

// The first fault stays in the status block, a heddle_status, until its owner clears it. The flag,
// if there is one, stops this call from storing in place.
HEDDLE_FUNCTION bool report_unless(bool holds, bool active, i64 flag, i64 status, u32 code, i64 a,
                                   i64 b, i64 c) {
  if (holds || !active) return holds;
  // NOLINTBEGIN(performance-no-int-to-ptr): plans compute addresses as integers
  store(reinterpret_cast<u32*>(flag), 1U, flag != 0);
  if (claim(reinterpret_cast<u32*>(status), code)) {
    const i64 details[] = {a, b, c};
    HEDDLE_EACH(i, 3) reinterpret_cast<i64*>(status)[1 + i] = details[i];
  }
  // NOLINTEND(performance-no-int-to-ptr)
  return false;
}
HEDDLE_LANES(report_unless)

// The lanes of this thread's aligned group of kWidth.
template <int kWidth>
HEDDLE_FUNCTION u32 group_members() {
  return ~0U >> (32 - kWidth) << (thread_index() % 32 & -kWidth);
}

template <int kWidth>
HEDDLE_FUNCTION void sync_group() {
  sync_lanes(group_members<kWidth>());
}

// Any type goes a word at a time. Bools travel as the bytes that they are.
template <int kWidth, int kMeeting = kWidth, typename T, typename Source>
HEDDLE_FUNCTION T shuffle(const T& value, const Source& source) {
  T result{};
  if constexpr (kLanes<Source> > 0) {
    HEDDLE_EACH(i, kLanes<T>) result.set(i, shuffle<kWidth, kMeeting>(value[i], source[i]));
  } else {
    u32 words[(sizeof(T) + 3) / 4] = {};
    copy_bytes(words, &value, sizeof(T));
    HEDDLE_EACH(i, int{sizeof words / 4}) {
      words[i] = shuffle_word(group_members<kMeeting>(), words[i], source, kWidth);
    }
    copy_bytes(&result, words, sizeof(T));
  }
  return result;
}

template <int kWidth, typename Vote>
HEDDLE_FUNCTION auto ballot(const Vote& vote) {
  if constexpr (kLanes<Vote> == 0) {
    return ballot_word(group_members<kWidth>(), vote) >> (thread_index() % 32 & -kWidth);
  } else {
    Vec<u32, kLanes<Vote>> words{};
    HEDDLE_EACH(i, kLanes<Vote>) words.set(i, ballot<kWidth>(lane_of(vote, i)));
    return words;
  }
}

}  // namespace heddle
