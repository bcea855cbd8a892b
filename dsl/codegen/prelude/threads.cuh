// What the threads of one block work out together. Every thread must make each of these calls.
namespace heddle::threads {

template <typename T>
HEDDLE_FUNCTION T running_sum(T sum, int lanes = 32) {
  const int lane = thread_index() % 32;
  HEDDLE_UNROLL for (int distance = 1; distance < lanes; distance *= 2) {
    const T earlier = shuffle<32>(sum, lane - distance);
    sum += lane >= distance ? earlier : 0;
  }
  return sum;
}

// The sum of `value` over the threads before this one; `total` gets that over all of them. A
// barrier must come before `warp_sums` is used again.
template <int kWarps, typename T>
HEDDLE_FUNCTION T sum_before(T value, T* warp_sums, T& total) {
  const int lane = thread_index() % 32;
  const int warp = thread_index() / 32;
  const T in_warp = running_sum(value);
  store(warp_sums + warp, in_warp, lane == 31);
  sync_block();
  const T of_warps = running_sum(load(warp_sums + lane, lane < kWarps), kWarps);
  total = shuffle<32>(of_warps, kWarps - 1);
  const T earlier_warps = shuffle<32>(of_warps, warp - 1);
  return (warp > 0 ? earlier_warps : 0) + in_warp - value;
}

// Stores the lanes that `mask` keeps side by side, up to `size`. `place` is where the thread's first
// would go, and the warp's threads follow each other. They pack their elements in shared memory, at
// the alignment that these will have, and then store whole chunks of 16 bytes.
template <typename T, int N, typename Mask, typename Offset>
HEDDLE_FUNCTION void store_compacted(T* out, Offset size, T* packed, Offset place,
                                     const Vec<T, N>& values, const Mask& mask) {
  constexpr int kChunk = 16 / sizeof(T), kRoom = (32 * N + 2 * kChunk - 1) / kChunk * kChunk;
  const int lane = thread_index() & 31;
  const Offset first = shuffle<32>(place, 0);
  const int lead = int(reinterpret_cast<u64>(out + first) % 16 / sizeof(T));
  packed += (thread_index() >> 5) * kRoom;
  out += first - lead;
  // In bytes, and hidden, or NVRTC would count the lanes a second time.
  const int start = int(reinterpret_cast<u8*>(packed) - shared_memory());
  int next = start + (lead + int(place - first)) * int{sizeof(T)};
  HEDDLE_EACH(i, N) {
    store(shared_at<T>(next), values[i], lane_of(mask, i));
    next = opaque(lane_of(mask, i) ? next + int{sizeof(T)} : next);
  }
  const int room = int(min(max(size - first, Offset{0}), Offset{32 * N}));
  const int end = min(int(u32(shuffle<32>(next, 31) - start) / sizeof(T)), lead + room);
  sync_group<32>();
  const int body = lead > 0 ? kChunk : 0;
  HEDDLE_EACH(i, (N + kChunk - 1) / kChunk) {
    const int at = body + (i * 32 + lane) * kChunk;
    copy_out(out + at, packed + at, at + kChunk <= end);
  }
  const int at = lane < kChunk ? lane : max(end & -kChunk, body) + lane - kChunk;
  if (at >= lead && at < (lane < kChunk ? min(body, end) : end)) store(out + at, load(packed + at));
  sync_group<32>();
}

// Whether a thread must enter a branch. Where threads help each other, all do if one does.
HEDDLE_FUNCTION bool is_busy(bool has_work, bool may_help) {
  return may_help ? sync_block_any(has_work) : has_work;
}

// Lists the threads that have pieces of a long fold, in any order. Gives how many there are, the
// most pieces that one has, this thread's place in the list, and the one that it is to help.
template <int = 0>
HEDDLE_FUNCTION Vec<int, 4> share_pieces(u32* list, int pieces) {
  if (!sync_block_any(pieces > 0)) return {};
  store(list, 0U, thread_index() == 0);
  store(list + 1, 0U, thread_index() == 0);
  sync_block();
  u32 place = 0;
  if (pieces > 0) {
    place = add_and_fetch_old(list, 1);
    raise_to(list + 1, pieces);
    store(list + 2 + place, u32(thread_index()));
  }
  sync_block();
  const u32 owners = load(list);
  return convert<int>(
      from_lanes(owners, load(list + 1), place, load(list + 2 + thread_index() % owners)));
}

}  // namespace heddle::threads
