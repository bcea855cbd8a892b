// A stable sort by two digits that starts with the top one, which names an entry's bucket. The
// kernel that computes the entries sorts each tile by bucket, and leaves it where it is. Then a
// block gathers one bucket's run from every tile, sorts it by the low digit, and stores it whole,
// with the start of each key. A bucket that is too long for a block is cut into pieces, whose
// digits a kernel in between counts. No block waits for another. dsl/lower/launches/radix_sort.cpp
// plans the launches.
namespace heddle::buckets {

using radix::kSortThreads;
using radix::kSortWarps;

// The counts of so many pieces are also added up, so that no block has to sum many rows.
constexpr int kPiecesOfBatch = 16;
// Bytes of shared memory, between the warps' sums and a Tile's moves.
constexpr int kFoundAt = 128, kBeginAt = 136, kMoreSumsAt = 192;

template <int kBits, bool kHasExtras, typename... Extra>
HEDDLE_FUNCTION void take(int block, int items, int position, bool exists, int key, int value,
                          Extra... extra) {
  const radix::Tile<kBits, kHasExtras> tile(items, 0, 0);
  const int place = position - block * items * kSortThreads;
  store(tile.entries() + place, u64{u32(key)} << 32 | u32(value), exists);
  (store(tile.extras() + place, extra, exists), ...);
}

// Sorts what `take` left. Stores where each bucket ends in the tile, and adds that to `ends`.
template <int kBits, bool kHasExtras>
HEDDLE_FUNCTION void sort_tile(u64* entries, int* extras, u32* ends_in_tiles, u32* ends, int block,
                               int count, int items, int shift, int digits) {
  // Were their number a constant, the compiler would overlap the items and spill.
  radix::Tile<kBits, kHasExtras> tile(opaque(items), shift, digits);
  const int first = block * items * kSortThreads, pair = thread_index();
  sync_block();
  radix::load_tile(tile.entries(), 0, count - first, items, tile.own);
  tile.load_extras(tile.extras() + tile.first_place());
  sync_block();
  tile.sort({});
  store(ends_in_tiles + block * (digits / 2) + pair, tile.starts[1] | tile.end << 16,
        tile.has_digits());
  // No sum reaches 2^32, so one add serves two.
  add_to(reinterpret_cast<u64*>(ends) + pair, u64{tile.end} << 32 | tile.starts[1],
         tile.has_digits());
  tile.store_to(entries, extras, first, false);
}

// What the first kernel left.
struct Buckets {
  const u16* ends_in_tiles;
  const u32* ends;
  int count, digits;     // of the top digit, of which only the first `count` occur
  int tiles, tile_size;  // there are at most two tiles for each thread
  int capacity;          // of a piece

  HEDDLE_FUNCTION int end_of(int bucket) const {
    return int(load(ends + bucket, u32(bucket) < u32(count)));
  }

  // A slot is `capacity` places of the result. Gives the long bucket that starts in this one, and
  // the one that has a later piece in it, or -1. A bucket's pieces take neighbouring slots.
  HEDDLE_FUNCTION Vec<int, 2> long_ones_in(int slot) const {
    const int pair = thread_index(), first = slot * capacity;
    const int bounds[3] = {end_of(2 * pair - 1), end_of(2 * pair), end_of(2 * pair + 1)};
    int* const found = shared_at<int>(kFoundAt);
    bool has_first = false, has_later = false;
    HEDDLE_EACH(i, 2) {
      const int begin = bounds[i], end = bounds[i + 1];
      if (end - begin <= capacity || begin >= first + capacity || end <= first) continue;
      const bool is_first = begin >= first;
      const bool is_later = !is_first && first + begin % capacity < end;
      store(found + (is_first ? 0 : 1), 2 * pair + i, is_first || is_later);
      has_first |= is_first;
      has_later |= is_later;
    }
    has_first = sync_block_any(has_first);
    has_later = sync_block_any(has_later);
    return from_lanes(has_first ? load(found) : -1, has_later ? load(found + 1) : -1);
  }
};

// The part of a bucket that one block takes: its first piece, or else the one in `slot`.
struct Piece {
  HEDDLE_FUNCTION Piece(const Buckets& all, int bucket, bool is_first, int slot) : all(all) {
    HEDDLE_EACH(i, 2) {
      const int tile = 2 * thread_index() + i;
      const u16* const end = all.ends_in_tiles + tile * all.digits + bucket;
      const bool exists = tile < all.tiles;
      run_begins[i] = load(end - 1, exists && bucket > 0);
      run_ends[i] = load(end, exists);
    }
    begin = all.end_of(bucket - 1);
    size = all.end_of(bucket) - begin;
    if (size <= all.capacity) return;
    const int first_slot = begin / all.capacity;
    // Twice the slot leaves room for a last piece that is not full.
    first_row = 2 * first_slot;
    first_batch = 2 * (first_slot / kPiecesOfBatch);
    number = is_first ? 0 : slot - first_slot;
    pieces = (size - 1) / all.capacity + 1;
    const int each = (size - 1) / pieces + 1;
    first = number * each;
    size = min(each, size - first);
  }

  HEDDLE_FUNCTION int items() const { return (size + kSortThreads - 1) / kSortThreads; }
  HEDDLE_FUNCTION bool has_batches() const { return pieces > kPiecesOfBatch; }

  // Calls `load_one(i, position, exists)` for each of the thread's entries. It works in `room`,
  // which a barrier must free.
  template <int kItems, typename Load>
  HEDDLE_FUNCTION void for_each_entry(u32* room, const Load& load_one) const {
    constexpr int kWords = kItems * kSortWarps;
    const int lane = thread_index() % 32, first_word = thread_index() / 32 * items();
    u32* const heads = room;  // a bit for each place, other than the first, at which a run begins
    int* const first_run = reinterpret_cast<int*>(room + kWords);
    int* const moves = first_run + 1;  // from a place to a position, for each run that has entries
    store(heads + thread_index(), 0U, thread_index() < kWords);
    const int lengths[2] = {run_ends[0] - run_begins[0], run_ends[1] - run_begins[1]};
    u64 total = 0;
    const u64 before = threads::sum_before<kSortWarps>(
        u64{u32(lengths[0] > 0) + u32(lengths[1] > 0)} << 32 | (lengths[0] + lengths[1]),
        shared_at<u64>(0), total);
    int own_run = int(before >> 32), head = int(before) - first;
    HEDDLE_EACH(i, 2) {
      if (lengths[i] == 0) continue;
      store(moves + own_run, (2 * thread_index() + i) * all.tile_size + run_begins[i] - head);
      store(first_run, own_run, head <= 0 && head + lengths[i] > 0);
      if (head > 0 && head < size) set_bits(heads + head / 32, 1U << head % 32);
      head += lengths[i];
      ++own_run;
    }
    sync_block();

    int run = 0;
    HEDDLE_EACH(i, kWords / 32) {
      run += popcount(load(heads + i * 32 + lane, i * 32 + lane < first_word));
    }
    run = load(first_run) + shuffle<32>(threads::running_sum(run), 31);
    HEDDLE_EACH(i, kItems) {
      const int place = (first_word + i) * 32 + lane;
      const u32 word = load(heads + first_word + i, i < items());
      const int move = load(moves + run + popcount(word << (31 - lane)), i < items());
      run += popcount(word);
      load_one(i, place + move, i < items() && place < size);
    }
  }

  const Buckets& all;
  int run_begins[2], run_ends[2];  // in the two tiles that this thread looks after
  int begin;                       // of the bucket
  int first = 0, size;             // in the bucket
  int number = 0, pieces = 1;
  int first_row = 0, first_batch = 0;  // of the bucket's counts
};

// With a block for each slot. It ends at once where no bucket is long. `batch_counts` starts at 0.
template <bool kHasExtras>
HEDDLE_FUNCTION void count_pieces(const u64* entries, u32* counts, u32* batch_counts, int digits,
                                  const u16* ends_in_tiles, const u32* ends, int buckets,
                                  int top_digits, int tiles, int tile_size, int capacity) {
  constexpr int kItems = radix::kItemsOfTile<kHasExtras>;
  const Buckets all{ends_in_tiles, ends, buckets, top_digits, tiles, tile_size, capacity};
  const Vec<int, 2> found = all.long_ones_in(block_index());
  u32* const counters = shared_at<u32>(256);
  for (int which = 0; which < 2; ++which) {
    const int bucket = which == 0 ? found[0] : found[1];
    if (bucket < 0) continue;
    const Piece piece(all, bucket, which == 0, block_index());
    for (int d = thread_index(); d < digits; d += kSortThreads) store(counters + d, 0U);
    int keys[kItems];
    piece.for_each_entry<kItems>(counters + digits, [&](int i, int position, bool exists) {
      const int key = load(reinterpret_cast<const int*>(entries + position) + 1, exists);
      keys[i] = exists ? key : -1;
    });
    HEDDLE_UNROLL for (const int key : keys) {
      add_to(counters + (key & (digits - 1)), 1U, key >= 0);
    }
    sync_block();
    u32* const batch = batch_counts + (piece.first_batch + piece.number / kPiecesOfBatch) * digits;
    for (int d = thread_index(); d < digits; d += kSortThreads) {
      const u32 count = load(counters + d);
      store(counts + (piece.first_row + piece.number) * digits + d, count);
      add_to(batch + d, count, piece.has_batches() && count != 0);
    }
  }
}

// Adds the thread's two digits of all `rows` to `all`, and of those before `own` to `earlier`.
template <int = 0>
HEDDLE_FUNCTION void add_rows(const u32* counts, int digits, int rows, int own, Vec<u32, 2>& all,
                              Vec<u32, 2>& earlier) {
  for (int row = 0; row < rows && 2 * thread_index() < digits; row += 8) {
    HEDDLE_EACH(i, 8) {
      const Vec<u32, 2> of_row =
          load<2, 2>(counts + (row + i) * digits + 2 * thread_index(), row + i < rows);
      all = all + of_row;
      if (row + i < own) earlier = earlier + of_row;
    }
  }
}

// With a block for each bucket, and then one for each slot. `starts` may be null.
template <int kBits, bool kHasExtras>
HEDDLE_FUNCTION void move_pieces(const u64* entries, u64* sorted, const int* extras,
                                 int* sorted_extras, int* starts, const u32* counts,
                                 const u32* batch_counts, int count, int key_count, int digits,
                                 const u16* ends_in_tiles, const u32* ends, int buckets,
                                 int top_digits, int tiles, int tile_size, int capacity) {
  const Buckets all{ends_in_tiles, ends, buckets, top_digits, tiles, tile_size, capacity};
  const int slot = block_index() - buckets;
  int bucket = block_index();
  if (slot >= 0) {
    const int kept = all.end_of(buckets - 1);
    bucket = all.long_ones_in(slot)[1];
    radix::fill_dropped(sorted, slot * capacity, capacity, kept, count);
    if (starts != nullptr) store(starts + key_count, kept, slot == 0 && thread_index() == 0);
    if (bucket < 0) return;
  }
  const Piece piece(all, bucket, slot < 0, slot);
  // For a bucket's first piece.
  const auto store_starts = [&](int begin, const Vec<u32, 2>& in_bucket) {
    if (starts == nullptr || 2 * thread_index() >= digits) return;
    const int key = block_index() * digits + 2 * thread_index();
    HEDDLE_EACH(i, 2) store(starts + key + i, begin + int(in_bucket[i]), key + i < key_count);
  };
  if (piece.size == 0) return store_starts(piece.begin, {});
  // The sort needs every register.
  int* const saved_begin = shared_at<int>(kBeginAt);
  store(saved_begin, piece.begin, thread_index() == 0);

  using Tile = radix::Tile<kBits, kHasExtras>;
  const bool is_cut = piece.pieces > 1, has_digits = 2 * thread_index() < digits;
  int* const own_moves = Tile::moves() + 2 * thread_index();
  if (is_cut) {
    const bool has_batches = piece.has_batches();
    const int batch = piece.number / kPiecesOfBatch, in_batch = piece.number % kPiecesOfBatch;
    Vec<u32, 2> in_rows{}, in_batches{}, earlier{};
    add_rows(counts + (piece.first_row + piece.number - in_batch) * digits, digits,
             has_batches ? in_batch : piece.pieces, in_batch, in_rows, earlier);
    add_rows(batch_counts + piece.first_batch * digits, digits,
             has_batches ? (piece.pieces - 1) / kPiecesOfBatch + 1 : 0, batch, in_batches, earlier);
    const Vec<u32, 2> own = has_batches ? in_batches : in_rows;
    u32 total = 0;
    const u32 before =
        threads::sum_before<kSortWarps>(own[0] + own[1], shared_at<u32>(kMoreSumsAt), total);
    const Vec<u32, 2> in_bucket = from_lanes(before, before + own[0]);
    if (slot < 0) store_starts(piece.begin, in_bucket);
    store<2, 2>(own_moves, convert<int>(in_bucket + earlier), has_digits);
  }

  Tile tile(piece.items(), 32, digits);
  u32* const room = reinterpret_cast<u32*>(tile.entries());
  piece.for_each_entry<Tile::kItems>(room, [&](int i, int position, bool exists) {
    const u64 entry = load(entries + position, exists);
    tile.own[i] = exists ? entry : radix::kDropped;
    if constexpr (kHasExtras) tile.own_extras[i] = load(extras + position, exists);
  });
  sync_block();
  tile.template sort<true>({}, is_cut);
  const int begin = load(saved_begin);
  if (!is_cut) {
    store_starts(begin, tile.starts);
  } else if (has_digits) {
    store<2, 2>(own_moves, load<2, 2>(own_moves) - convert<int>(tile.starts));
  }
  tile.store_to(sorted, sorted_extras, begin, is_cut);
}

}  // namespace heddle::buckets
