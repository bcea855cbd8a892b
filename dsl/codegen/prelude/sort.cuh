// One pass of a stable radix sort, in three kernels: count each tile's digits, scan the counts down
// the tiles, and move the entries. No block waits for another. An entry has its key in the high
// word, and may have an extra word in a second array. One with the top bit set is dropped: it is
// neither counted nor moved, and the places that this leaves over at the end are filled with such
// entries. dsl/lower/launches/radix_sort.cpp plans the launches.
namespace heddle::radix {

constexpr int kSortThreads = 512, kSortWarps = kSortThreads / 32, kSortItems = 16;
constexpr u64 kDropped = ~0ULL;

HEDDLE_FUNCTION bool is_kept(u64 entry) {
  return opaque(int(entry >> 32)) >= 0;
}
HEDDLE_FUNCTION int digit_of(u64 entry, int shift, int digits) {
  return int(u32(entry >> 32) >> (shift - 32)) & (digits - 1);
}

// A warp takes a stretch of the tile, 32 entries at a time.
template <typename Entry, int kItems>
HEDDLE_FUNCTION void load_tile(Entry* entries, int tile, int count, int items, u64 (&own)[kItems]) {
  const int warp = tile * kSortWarps + thread_index() / 32;
  const u32 first = u32(warp) * items * 32 + thread_index() % 32;
  const int left = count - int(min(first, u32(count)));
  HEDDLE_EACH(i, kItems) {
    const bool exists = i < items && i * 32 < left;
    const u64 entry = load(entries + first + i * 32, exists);
    own[i] = exists ? entry : kDropped;
  }
}

template <int = 0>
HEDDLE_FUNCTION void start_counting(int digits) {
  for (int d = thread_index(); d < digits; d += kSortThreads) store(shared_at<u32>(0) + d, 0U);
  sync_block();
}
template <int = 0>
HEDDLE_FUNCTION void finish_counting(u32* counts, int tile, int digits) {
  sync_block();
  for (int d = thread_index(); d < digits; d += kSortThreads)
    store(counts + i64{tile} * digits + d, load(shared_at<u32>(0) + d));
}

// The first pass counts each entry in the kernel that computes it.
template <typename... Extra>
HEDDLE_FUNCTION void take(u64* entries, int* extras, int digits, int position, bool exists, int key,
                          int value, Extra... extra) {
  store(entries + position, u64{u32(key)} << 32 | u32(value), exists);
  (store(extras + position, extra, exists), ...);
  add_to(shared_at<u32>(0) + (key & (digits - 1)), 1U, exists && key >= 0);
}

// Fills counts[tile][digit]. It goes backwards, so that it starts with what the kernel before it
// left in L2, and leaves there what the next one starts with.
template <int = 0>
HEDDLE_FUNCTION void count_digits(const u64* entries, u32* counts, int count, int items, int shift,
                                  int digits, int tiles) {
  const int tile = tiles - 1 - block_index();
  u64 own[kSortItems];
  load_tile(entries, tile, count, items, own);
  start_counting(digits);
  HEDDLE_UNROLL for (const u64 entry : own) {
    add_to(shared_at<u32>(0) + digit_of(entry, shift, digits), 1U, is_kept(entry));
  }
  finish_counting(counts, tile, digits);
}

// Leaves in each row the sum of the rows before it, and the totals in one more row.
template <int = 0>
HEDDLE_FUNCTION void scan_counts(u32* counts, int tiles, int digits) {
  constexpr int kColumns = 8, kBands = kSortThreads / kColumns, kAtOnce = 16;
  const int column = thread_index() % kColumns;
  const int band = thread_index() / kColumns;
  const int digit = block_index() * kColumns + column;
  const int height = (tiles + kBands - 1) / kBands;
  const int rows = digit < digits ? min(height, tiles - band * height) : 0;
  u32* const first = counts + i64{band} * height * digits + digit;

  u32 sum = 0;
  for (int row = 0; row < rows; row += kAtOnce) {
    HEDDLE_EACH(i, kAtOnce) sum += load(first + (row + i) * digits, row + i < rows);
  }
  u32* const sums = shared_at<u32>(0);
  store(sums + thread_index(), sum);
  sync_block();
  u32 before = 0;
  for (int i = 0; i < band; ++i) before += load(sums + i * kColumns + column);
  for (int row = 0; row < rows; row += kAtOnce) {
    u32 own[kAtOnce];
    HEDDLE_EACH(i, kAtOnce) own[i] = load(first + (row + i) * digits, row + i < rows);
    HEDDLE_EACH(i, kAtOnce) {
      store(first + (row + i) * digits, before, row + i < rows);
      before += own[i];
    }
  }
  store(counts + i64{tiles} * digits + digit, before, band == kBands - 1 && digit < digits);
}

// Counts one entry a lane in the warp's counters, two to a word, and gives the number of entries
// with its digit before it. The atomic adds of lanes with one digit come in any order, so those
// lanes are then put in theirs; among hundreds of digits they are few. If `is_skewed`, the
// first lane adds for all those with its digit, since adds to one word take turns.
template <int kBits, bool kMayBeSkewed>
HEDDLE_FUNCTION int count_in_order(u32* counters, int digit, bool kept, bool is_skewed) {
  constexpr int kMostBitsByVote = 6;
  const int half = (digit & 1) * 16;
  u32 added = kept;
  if (is_skewed) {
    const bool is_as_first = shuffle<32>(digit, 0) == digit && kept;
    const u32 all = popcount(ballot<32>(is_as_first));
    if (is_as_first) added = thread_index() % 32 == 0 ? all : 0;
  }
  u32* const counter = counters + (digit >> 1);
  const u32 before = kMayBeSkewed ? add_unless_zero(counter, added << half)
                                  : add_and_fetch_old(counter, added << half);
  sync_group<32>();
  const u32 after = load(counter);
  const u32 own_and_later = ~0U << thread_index() % 32;
  int from_end = 1;
  if constexpr (kBits <= kMostBitsByVote) {
    u32 peers = ballot<32>(kept);
    HEDDLE_EACH(bit, kBits) {
      // All ones or none. With a predicate for each bit instead, ptxas 13.0 runs out of predicates.
      const int own = opaque(digit << (31 - bit) >> 31);
      peers &= ~(ballot<32>(own != 0) ^ own);
    }
    from_end = popcount(peers & own_and_later);
  } else {
    for (u32 open = ballot<32>(kept && u16((after - before) >> half) != 1); open != 0;) {
      const bool is_peer = shuffle<32>(digit, 31 - count_leading_zeros(open)) == digit && kept;
      const u32 peers = ballot<32>(is_peer);
      if (is_peer) from_end = popcount(peers & own_and_later);
      open &= ~peers;
    }
  }
  sync_group<32>();
  return u16(after >> half) - from_end;
}

// With extra words, the largest tile would not fit the shared memory of every GPU.
template <bool kHasExtras>
constexpr int kItemsOfTile = kHasExtras ? 12 : kSortItems;

// A thread's part of a tile, which the block sorts by one digit in shared memory. There lie the
// warps' sums, a word for each digit, and then the warps' counters or the tile. Each thread looks
// after two digits.
template <int kBits, bool kHasExtras>
struct Tile {
  static constexpr int kItems = kItemsOfTile<kHasExtras>, kPairs = (1 << kBits) / 2;
  static constexpr int kFirstByte = 256 + (kBits > 1 ? 4 << kBits : 16);

  HEDDLE_FUNCTION Tile(int items, int shift, int digits)
      : items(items), shift(shift), digits(digits) {}

  HEDDLE_FUNCTION static u64* entries() { return shared_at<u64>(kFirstByte); }
  HEDDLE_FUNCTION int* extras() const {
    return reinterpret_cast<int*>(entries() + items * kSortThreads);
  }
  // From a place in the tile to one in the result, by digit.
  HEDDLE_FUNCTION static int* moves() { return shared_at<int>(256); }
  HEDDLE_FUNCTION bool has_digits() const { return 2 * thread_index() < digits; }
  // The place before the sort of the thread's first entry. The others follow 32 apart.
  HEDDLE_FUNCTION int first_place() const {
    return thread_index() / 32 * items * 32 + thread_index() % 32;
  }

  // Stores `own` in order. `everywhere` has the counts of the thread's digits in all tiles.
  template <bool kMayBeSkewed = false>
  HEDDLE_FUNCTION void sort(const Vec<u32, 2>& everywhere, bool is_skewed = false) {
    const int pair = thread_index(), warp = thread_index() / 32;
    u32* const counter_pairs = shared_at<u32>(kFirstByte);
    u16* const counters = shared_at<u16>(kFirstByte) + (warp << kBits);
    for (int i = thread_index(); i < kSortWarps * kPairs; i += kSortThreads)
      store(counter_pairs + i, 0U);
    sync_block();
    HEDDLE_EACH(i, kItems) {
      if (i >= items) break;
      places.set(i, count_in_order<kBits, kMayBeSkewed>(counter_pairs + warp * kPairs,
                                                        digit_of(own[i], shift, digits),
                                                        is_kept(own[i]), is_skewed));
    }
    sync_block();

    // Both halves of a word count at once: a tile has fewer than 2^16 entries.
    u32 here = 0;
    if (has_digits()) {
      HEDDLE_EACH(other, kSortWarps) here += load(counter_pairs + other * kPairs + pair);
    }
    u64 totals = 0;
    const u64 before = threads::sum_before<kSortWarps>(
        u64{everywhere[0] + everywhere[1]} << 32 | (here & 0xFFFF) + (here >> 16),
        shared_at<u64>(0), totals);
    kept = int(totals);
    kept_everywhere = u32(totals >> 32);
    starts = from_lanes(u32(before), u32(before) + (here & 0xFFFF));
    end = starts[1] + (here >> 16);
    starts_everywhere = from_lanes(u32(before >> 32), u32(before >> 32) + everywhere[0]);
    if (has_digits()) {
      u32 next = starts[0] | starts[1] << 16;
      HEDDLE_EACH(other, kSortWarps) {
        const u32 of_warp = load(counter_pairs + other * kPairs + pair);
        store(counter_pairs + other * kPairs + pair, next);
        next += of_warp;
      }
    }
    sync_block();
    shift = opaque(shift);  // or the digits would stay in registers all this while
    HEDDLE_EACH(i, kItems) {
      if (i >= items) break;
      places.set(i, u16(places[i] + load(counters + digit_of(own[i], shift, digits))));
    }
    sync_block();
    HEDDLE_EACH(i, kItems) store(entries() + places[i], own[i], is_kept(own[i]));
  }

  // `first` is the extra word of the thread's first entry.
  template <typename Word>
  HEDDLE_FUNCTION void load_extras(Word* first) {
    if constexpr (kHasExtras) {
      HEDDLE_EACH(i, kItems) own_extras[i] = load(first + i * 32, is_kept(own[i]));
    }
  }

  // After `sort`. If `is_moved`, the entries of each digit go where `moves` says.
  HEDDLE_FUNCTION void store_to(u64* sorted, int* sorted_extras, int first, bool is_moved) {
    if constexpr (kHasExtras) {
      HEDDLE_EACH(i, kItems) store(extras() + places[i], own_extras[i], is_kept(own[i]));
    }
    sync_block();
    HEDDLE_EACH(i, kItems) {
      const int place = i * kSortThreads + thread_index();
      if (place >= kept) break;
      const u64 entry = load(entries() + place);
      const int target = first + place + load(moves() + digit_of(entry, shift, digits), is_moved);
      store(sorted + target, entry);
      if constexpr (kHasExtras) store(sorted_extras + target, load(extras() + place));
    }
  }

  int items, shift, digits;
  u64 own[kItems];
  int own_extras[kItems];
  Vec<u16, kItems> places{};
  // What `sort` finds: where the thread's digits start and end, and how many entries there are.
  Vec<u32, 2> starts{}, starts_everywhere{};
  u32 end = 0, kept_everywhere = 0;
  int kept = 0;
};

// The part from `first` of the places that dropped entries leave over.
template <int = 0>
HEDDLE_FUNCTION void fill_dropped(u64* sorted, u32 first, int size, u32 kept, int count) {
  const u32 end = min(first + size, u32(count));
  for (u32 place = max(first, kept) + thread_index(); place < end; place += kSortThreads)
    store(sorted + place, kDropped);
}

// Sorts the tile in shared memory first, so that entries with one digit are stored side by side.
template <int kBits, bool kHasExtras>
HEDDLE_FUNCTION void move_by_digit(const u64* entries, u64* sorted, const int* extras,
                                   int* sorted_extras, const u32* counts, int count, int items,
                                   int shift, int digits, int tiles, int is_scanned) {
  Tile<kBits, kHasExtras> tile(items, shift, digits);
  u32* const partial_sums = reinterpret_cast<u32*>(tile.entries());
  load_tile(entries, block_index(), count, items, tile.own);

  // A block does nothing else while it waits for its tile, so an earlier block asks L2 for it.
  constexpr int kTilesAhead = 64, kEntriesPerLine = 16;
  const i64 line =
      i64{block_index() + kTilesAhead} * items * kSortThreads + thread_index() * kEntriesPerLine;
  prefetch(entries + line, thread_index() * kEntriesPerLine < items * kSortThreads && line < count);
  if constexpr (kHasExtras)
    prefetch(extras + line,
             thread_index() * kEntriesPerLine < items * kSortThreads && line < count);

  const int pair = thread_index();
  const bool has_digits = tile.has_digits();
  const auto counts_of = [&](int row, bool active) {
    return load<2, 2>(counts + i64{row} * digits + 2 * pair, active && has_digits);
  };
  Vec<u32, 2> earlier = counts_of(block_index(), is_scanned != 0);
  Vec<u32, 2> everywhere = counts_of(tiles, is_scanned != 0);
  if (is_scanned == 0) {
    // Each of several threads of a pair sums some of the rows.
    const int pairs = digits / 2, own_pair = thread_index() & (pairs - 1);
    const int apart = kSortThreads / pairs;
    for (int row = thread_index() / pairs; row < tiles; row += 8 * apart) {
      HEDDLE_EACH(i, 8) {
        const int at = row + i * apart;
        const Vec<u32, 2> of_row = load<2, 2>(counts + at * digits + 2 * own_pair, at < tiles);
        everywhere = everywhere + of_row;
        if (at < block_index()) earlier = earlier + of_row;
      }
    }
    store<4, 4>(partial_sums + 4 * thread_index(),
                from_lanes(earlier[0], earlier[1], everywhere[0], everywhere[1]));
    sync_block();
    Vec<u32, 4> sums{};
    for (int other = pair; has_digits && other < kSortThreads; other += pairs)
      sums = sums + load<4, 4>(partial_sums + 4 * other);
    earlier = from_lanes(sums[0], sums[1]);
    everywhere = from_lanes(sums[2], sums[3]);
    sync_block();
  }

  tile.sort(everywhere);
  store<2, 2>(tile.moves() + 2 * pair, convert<int>(tile.starts_everywhere + earlier - tile.starts),
              has_digits);
  const u32 first = u32(block_index()) * items * kSortThreads;
  tile.load_extras(extras + first + tile.first_place());
  tile.store_to(sorted, sorted_extras, 0, true);
  fill_dropped(sorted, first, items * kSortThreads, tile.kept_everywhere, count);
}

}  // namespace heddle::radix
