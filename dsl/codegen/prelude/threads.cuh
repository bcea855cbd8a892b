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

// The sum of `value` over the threads before this one; `total` gets that over the first kWarps
// warps, which are all that take part. A barrier must come before `warp_sums` is used again.
template <int kWarps, typename T>
HEDDLE_FUNCTION T sum_before(T value, T* warp_sums, T& total) {
  const int lane = thread_index() % 32;
  const int warp = thread_index() / 32;
  const T in_warp = running_sum(value);
  store(warp_sums + warp, in_warp, lane == 31);
  sync_first<32 * kWarps>();
  const T of_warps = running_sum(load(warp_sums + lane, lane < kWarps), kWarps);
  total = shuffle<32>(of_warps, kWarps - 1);
  const T earlier_warps = shuffle<32>(of_warps, warp - 1);
  return (warp > 0 ? earlier_warps : 0) + in_warp - value;
}

// A warp's run of up to 32 * N elements of global memory. It is packed in shared memory at the
// alignment that it has there, so that all but its two ends move in whole chunks of 16 bytes.
template <typename T, int N>
struct Run {
  static constexpr int kChunk = 16 / sizeof(T), kChunks = (N + kChunk - 1) / kChunk;
  static constexpr int kRoom = (32 * N + 2 * kChunk - 1) / kChunk * kChunk;

  HEDDLE_FUNCTION Run(const T* first, T* room)
      : packed(room + (thread_index() >> 5) * kRoom),
        lead(int(reinterpret_cast<u64>(first) % 16 / sizeof(T))) {}

  HEDDLE_FUNCTION int chunk(int i) const { return body() + (i * 32 + lane) * kChunk; }
  // The first lanes take the elements before the chunks, and the others those after them.
  HEDDLE_FUNCTION int edge(int end) const {
    return lane < kChunk ? lane : max(end & -kChunk, body()) + lane - kChunk;
  }
  HEDDLE_FUNCTION bool has_edge(int end) const {
    return (edge(end) >= lead) & (edge(end) < min(lane < kChunk ? body() : end, end));
  }
  // Places are counted in bytes, and hidden, or NVRTC would count the lanes a second time.
  HEDDLE_FUNCTION int byte_of(int element) const {
    return int(reinterpret_cast<u8*>(packed + element) - shared_memory());
  }
  HEDDLE_FUNCTION static int after(int byte, bool is_kept) {
    return opaque(is_kept ? byte + int{sizeof(T)} : byte);
  }
  HEDDLE_FUNCTION int body() const { return lead > 0 ? kChunk : 0; }

  T* packed;
  int lead, lane = thread_index() & 31;
};

// Stores the lanes that `mask` keeps side by side, up to `size`. `place` is where the thread's
// first would go, and the warp's threads follow each other.
template <typename T, int N, typename Mask, typename Offset>
HEDDLE_FUNCTION void store_compacted(T* out, Offset size, T* room, Offset place,
                                     const Vec<T, N>& values, const Mask& mask) {
  const Offset first = shuffle<32>(place, 0);
  using Own = Run<T, N>;
  const Own run(out + first, room);
  out += first - run.lead;
  int next = run.byte_of(run.lead + int(place - first));
  HEDDLE_EACH(i, N) {
    store(shared_at<T>(next), values[i], lane_of(mask, i));
    next = Own::after(next, lane_of(mask, i));
  }
  const int end = min(int(u32(shuffle<32>(next, 31) - run.byte_of(0)) / sizeof(T)),
                      run.lead + int(min(max(size - first, Offset{0}), Offset{32 * N})));
  sync_group<32>();
  HEDDLE_EACH(i, Own::kChunks)
  copy_out(out + run.chunk(i), run.packed + run.chunk(i), run.chunk(i) + Own::kChunk <= end);
  if (run.has_edge(end)) store(out + run.edge(end), load(run.packed + run.edge(end)));
  sync_group<32>();
}

// The reverse: the `count` lanes that `mask` keeps load side by side, and 0 from `size` on.
template <int N, typename T, typename Mask, typename Offset>
HEDDLE_FUNCTION Vec<T, N> load_expanded(const T* source, Offset size, T* room, Offset place,
                                        Offset count, const Mask& mask) {
  const Offset first = shuffle<32>(place, 0), last = min(shuffle<32>(place + count, 31), size);
  using Own = Run<T, N>;
  const Own run(source + first, room);
  source += first - run.lead;
  const int end = run.lead + int(max(last - first, Offset{0}));
  Chunk<16> chunks[Own::kChunks];
  HEDDLE_EACH(i, Own::kChunks)
  chunks[i] = load_chunk_once(source + run.chunk(i), run.chunk(i) + Own::kChunk <= end);
  const T edge = load(source + run.edge(end), run.has_edge(end));
  HEDDLE_EACH(i, Own::kChunks)
  store_chunk(run.packed + run.chunk(i), chunks[i], run.chunk(i) < Own::kRoom);
  sync_group<32>();
  store(run.packed + run.edge(end), edge, run.has_edge(end) | (run.lane < run.body()));
  sync_group<32>();
  Vec<T, N> values{};
  int next = run.byte_of(run.lead + int(place - first));
  HEDDLE_EACH(i, N) {
    const T value = load(shared_at<T>(next));
    values.set(i, lane_of(mask, i) ? value : T{});
    next = Own::after(next, lane_of(mask, i));
  }
  sync_group<32>();
  return values;
}

// Whether a thread must enter a branch. Where threads help each other, all do if one does.
HEDDLE_FUNCTION bool is_busy(bool has_work, bool may_help) {
  return may_help ? sync_block_any(has_work) : has_work;
}

// Lists the threads that have a piece `first` of a long fold, in any order. A plan is their number,
// `first`, this thread's place in the list, and the one that it is to help.
template <int = 0>
HEDDLE_FUNCTION Vec<int, 4> plan_pieces(u32* list, int pieces, int first) {
  store(list, 0U, thread_index() == 0);
  store(list + 1, 0U, thread_index() == 0);
  sync_block();
  u32 place = 0;
  if (pieces > first) {
    place = add_and_fetch_old(list, 1);
    raise_to(list + 1, pieces);
    store(list + 2 + place, u32(thread_index()));
  }
  sync_block();
  const u32 owners = load(list);
  return convert<int>(
      from_lanes(owners, u32(first), place, load(list + 2 + thread_index() % owners)));
}

// Makes the first plan, and returns the most rounds that the pieces can take.
template <int = 0>
HEDDLE_FUNCTION int share_pieces(u32* list, int pieces, int threads, Vec<int, 4>& plan) {
  if (!sync_block_any(pieces > 0)) return 0;
  plan = plan_pieces(list, pieces, 0);
  return (load(list + 1) - 1) / u32(threads / plan[0]) + 1;
}

// Ends a round, in which each owner had that many helpers.
template <int = 0>
HEDDLE_FUNCTION Vec<int, 4> next_plan(u32* list, int pieces, int helpers, const Vec<int, 4>& plan) {
  const int first = plan[1] + helpers;
  if (!sync_block_any(pieces > first)) return {};
  if (sync_block_any(plan[1] < pieces && pieces <= first)) return plan_pieces(list, pieces, first);
  return from_lanes(plan[0], first, plan[2], plan[3]);
}

}  // namespace heddle::threads
