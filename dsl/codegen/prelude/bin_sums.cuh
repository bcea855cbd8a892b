// Exact sums of scalar values at indices, in two kernels and without a sort. The first orders each
// tile of entries by bucket, a bucket being a range of bins. In the second, a block collects one
// bucket from every tile and adds its terms in shared memory. They are added as integers, in the
// digits of dsl/ops/composites/exact_sum.h, so their order cannot matter.
// dsl/lower/launches/bin_sums.cpp puts the kernels together.
namespace heddle::bins {

constexpr int kTileThreads = 512, kSumThreads = 1024;
constexpr int kHeaderBytes = 256;  // of shared memory: warps' sums, and a few words
constexpr int kDigitBits = 24, kDigits = 13, kLowestBit = 10;
constexpr u32 kHasTerms = 1, kHasInfinity = 2, kHasMinusInfinity = 4, kHasNan = 8;

// An entry has its bin's place in the bucket in the high half, and its term in the low.
template <typename Term>
struct Packing {
  using Word = u64;
};
template <int kF>
struct Packing<Half<kF>> {
  using Word = u32;
};
template <typename Term>
using Word = typename Packing<Term>::Word;

// A thread's entries until its tile is complete. Each key is one more than its bin, or 0.
template <int kItems, typename Term>
HEDDLE_FUNCTION void take(Vec<int, kItems>& keys, Vec<u32, kItems>& terms, int item, bool exists,
                          int bin, Term term) {
  keys.set(item, exists ? bin + 1 : 0);
  terms.set(item, bit_cast<Chunk<sizeof(Term)>>(term).words[0]);
}

// Fills starts[tile][bucket], and adds the size of each bucket to its total. The entries that are
// dropped make one more bucket.
template <typename Term, int kItems>
HEDDLE_FUNCTION void order_tile(const Vec<int, kItems>& keys, const Vec<u32, kItems>& terms,
                                Word<Term>* entries, u16* starts, u32* totals, int bin_bits,
                                int buckets) {
  constexpr int kTile = kItems * kTileThreads, kPerChunk = 16 / sizeof(Word<Term>);
  Word<Term>* const tile = shared_at<Word<Term>>(kHeaderBytes);
  u32* const counters = reinterpret_cast<u32*>(tile + kTile);
  for (int b = thread_index(); b <= buckets; b += kTileThreads) store(counters + b, 0U);
  Word<Term> words[kItems];
  u32 places[kItems], differing = 0;  // a bucket in the high half, a rank in the low
  HEDDLE_EACH(i, kItems) {
    const u32 bin = keys[i] - 1;
    words[i] = Word<Term>{bin & ~(~0U << bin_bits)} << 8 * sizeof(Term) | terms[i];
    places[i] = min(bin >> bin_bits, u32(buckets));
    differing |= places[i] ^ places[0];
  }
  sync_block();
  // Lanes that count in one bucket take turns, so a thread that has only one counts once.
  if (differing == 0) {
    const u32 first = places[0] << 16 | add_and_fetch_old(counters + places[0], kItems);
    HEDDLE_EACH(i, kItems) places[i] = first + i;
  } else {
    HEDDLE_EACH(i, kItems) places[i] = places[i] << 16 | add_and_fetch_old(counters + places[i], 1);
  }
  sync_block();

  const int each = buckets / kTileThreads + 1;
  const int begin = thread_index() * each, end = min(begin + each, buckets + 1);
  u32 own = 0, all = 0;
  for (int b = begin; b < end; ++b) own += load(counters + b);
  u32 before = threads::sum_before<kTileThreads / 32>(own, shared_at<u32>(0), all);
  for (int b = begin; b < end; ++b) {
    const u32 count = load(counters + b);
    store(counters + b, before);
    before += count;
  }
  sync_block();

  HEDDLE_EACH(i, kItems)
  store(tile + load(counters + (places[i] >> 16)) + u16(places[i]), words[i]);
  for (int b = thread_index(); b <= buckets; b += kTileThreads) {
    const u32 start = load(counters + b);
    store(starts + i64{block_index()} * (buckets + 1) + b, u16(start));
    const u32 count = b < buckets ? load(counters + b + 1) - start : 0;
    add_to(totals + b, count, count > 0);
  }
  sync_block();
  const int kept = int(load(counters + buckets));
  HEDDLE_EACH(i, kItems / kPerChunk) {
    const int at = (i * kTileThreads + thread_index()) * kPerChunk;
    copy_out(entries + i64{block_index()} * kTile + at, tile + at, at < kept);
  }
}

// The sums of a block's bins in shared memory: a row for each digit and one for the flags, or a
// single row for integers. The last 32 places of a row are each lane's own copy of a crowded bin.
template <typename Term>
struct Sums {
  static constexpr bool kIsFloat = !kSame<Term, int>;
  static constexpr int kRows = kIsFloat ? kDigits + 1 : 1;

  HEDDLE_FUNCTION u32* at(int row, int place) const {
    return shared_at<u32>(kHeaderBytes) + row * pitch + place;
  }
  HEDDLE_FUNCTION int vectors() const { return kRows * pitch / 4; }

  // A digit is signed and has 8 bits to spare. Whoever overflows it carries into the next.
  HEDDLE_FUNCTION static bool overflows(u32 before, u32 value) {
    return int((before ^ (before + value)) & (value ^ (before + value))) < 0;
  }
  HEDDLE_FUNCTION void finish_adding(int row, int place, u32 before, u32 value) const {
    while (overflows(before, value)) {
      value = (int(value) < 0 ? -1 : 1) * (1 << (32 - kDigitBits));
      before = add_and_fetch_old(at(++row, place), value);
    }
    // Terms that leave no digit behind still turn an old -0 into 0.
    if (before + value == 0) set_bits(at(kDigits, place), kHasTerms);
  }
  HEDDLE_FUNCTION void add_digit(int row, int place, u32 value) const {
    finish_adding(row, place, add_and_fetch_old(at(row, place), value), value);
  }
  // Several at once, with one branch for all that is rare.
  template <int N>
  HEDDLE_FUNCTION void add_digits(const int (&rows)[N], int above, const int (&places)[N],
                                  const u32 (&values)[N]) const {
    u32 before[N];
    bool is_rare = false;
    HEDDLE_EACH(i, N) before[i] = add_unless_zero(at(rows[i] + above, places[i]), values[i]);
    HEDDLE_EACH(i, N) is_rare |= overflows(before[i], values[i]) | (before[i] + values[i] == 0);
    if (!is_rare) return;
    HEDDLE_EACH(i, N) finish_adding(rows[i] + above, places[i], before[i], values[i]);
  }

  HEDDLE_FUNCTION void add_word(int row, int place, u32 word) const {
    if (word == 0) return;
    if (!kIsFloat) return add_to(at(row, place), word);
    if (row == kDigits) return set_bits(at(row, place), word);
    add_digit(row, place, word);
  }

  // For zeros, the tiniest floats, infinities and NaN.
  HEDDLE_FUNCTION void add_unusual(int place, u32 bits) const {
    const u32 exponent = bits >> 23 & 255, fraction = bits & 0x7FFFFF;
    const bool is_negative = int(bits) < 0;
    const u32 infinity = is_negative ? kHasMinusInfinity : kHasInfinity;
    if (exponent == 255) return set_bits(at(kDigits, place), fraction != 0 ? kHasNan : infinity);
    if (bits << 1 == 0) return add_word(kDigits, place, is_negative ? 0 : kHasTerms);
    const u32 position = max(exponent, 1U) - 1 + kLowestBit;
    u64 digits = u64{fraction | min(exponent, 1U) << 23} << position % kDigitBits;
    for (int row = position / kDigitBits; digits != 0; ++row, digits >>= kDigitBits) {
      const u32 digit = u32(digits) & ((1 << kDigitBits) - 1);
      add_word(row, place, is_negative ? -digit : digit);
    }
  }

  HEDDLE_FUNCTION static u32 as_float_bits(u32 term) {
    if constexpr (kSame<Term, f16>) return bit_cast<u32>(convert<float>(f16{u16(term)}));
    return kSame<Term, bf16> ? term << 16 : term;
  }

  // Scaled to the unit of the digit that holds its last bit, a term is a whole number of two
  // digits. The upper one of a bf16 is mostly 0.
  template <int N>
  HEDDLE_FUNCTION void add_terms(const int (&places)[N], const u32 (&terms)[N],
                                 const bool (&exist)[N]) const {
    constexpr int kLastBit = kLowestBit - 1 + (kSame<Term, bf16> ? 16 : 0);
    constexpr u32 kLeastExponent = 2 * kDigitBits;  // from which the scale is a float
    const auto is_usual = [](u32 bits) {
      return (bits & 0x7F800000) - (kLeastExponent << 23) < (255 - kLeastExponent) << 23;
    };
    int rows[N];
    u32 low[N], high[N], any_high = 0;
    bool any_unusual = false;
    HEDDLE_EACH(i, N) {
      const u32 bits = as_float_bits(terms[i]);
      any_unusual |= exist[i] & !is_usual(bits);
      rows[i] = ((bits >> 23 & 255) + kLastBit) * (65536 / kDigitBits + 1) >> 16;
      const float scale = bit_cast<float>((127 + 149 + kLowestBit - kDigitBits * rows[i]) << 23);
      const float scaled = exist[i] & is_usual(bits) ? bit_cast<float>(bits) * scale : 0;
      const i64 whole = kSame<Term, bf16> ? int(scaled) : i64(scaled);
      low[i] = int(u32(whole) << (32 - kDigitBits)) >> (32 - kDigitBits);
      high[i] = int(whole >> kDigitBits) + (low[i] >> 31);
      any_high |= high[i];
    }
    add_digits(rows, 0, places, low);
    if (any_high != 0) add_digits(rows, 1, places, high);
    if (!any_unusual) return;
    HEDDLE_EACH(i, N) {
      if (exist[i] && !is_usual(as_float_bits(terms[i])))
        add_unusual(places[i], as_float_bits(terms[i]));
    }
  }

  int pitch;
};

// A block's work: of the tiles whose number is `piece` modulo `pieces`, the entries of one bucket.
struct Share {
  int bucket, piece, pieces;
  int first_slot;  // where the bucket's pieces leave their sums for each other
  bool is_large;   // enough for a crowded bin to matter
};

// A bucket with twice `piece_size` entries or more is cut into pieces, and the first `slots` blocks
// take those. No pieces means no work.
template <int = 0>
HEDDLE_FUNCTION Share find_share(const u32* totals, int block, int buckets, int slots,
                                 u32 piece_size) {
  const auto pieces_of = [&](int bucket) {
    const int pieces = int(load(totals + bucket) / piece_size);
    return pieces > 1 ? pieces : 0;
  };
  if (block >= slots) {
    constexpr u32 kLarge = 8192;
    const u32 total = load(totals + block - slots);
    return {block - slots, 0, total / 2 >= piece_size ? 0 : 1, 0, total >= kLarge};
  }
  const int each = (buckets + kSumThreads - 1) / kSumThreads;
  const int begin = thread_index() * each, end = min(begin + each, buckets);
  int own = 0, all = 0;
  for (int b = begin; b < end; ++b) own += pieces_of(b);
  int first = threads::sum_before<kSumThreads / 32>(own, shared_at<int>(0), all);
  if (block >= all) return {};
  int* const found = shared_at<int>(128);
  for (int b = begin; b < end; ++b) {
    const int pieces = pieces_of(b);
    if (first <= block && block < first + pieces)
      store<4, 4>(found, from_lanes(b, block - first, pieces, first));
    first += pieces;
  }
  sync_block();
  const Vec<int, 4> share = load<4, 4>(found);
  return {share[0], share[1], share[2], share[3], true};
}

// If many lanes have one bin, the first warp to see that gives it the lanes' own copies. Returns
// the bin that has them, or -1.
template <int = 0>
HEDDLE_FUNCTION int find_crowded_bin(u32* crowded, int place, bool exists) {
  constexpr u32 kCrowd = 6;
  const u32 crowds =
      ballot<32>(popcount(lanes_matching(exists ? place : ~thread_index())) >= kCrowd);
  if (crowds == 0) return -1;
  const u32 own = shuffle<32>(place, count_trailing_zeros(crowds)) + 1;
  u32 before = 0;
  if (thread_index() % 32 == 0) before = set_if_zero_and_fetch_old(crowded, own);
  before = shuffle<32>(before, 0);
  return int(before == 0 ? own : before) - 1;
}

// Each lane finds the bucket's run in one tile. The warp then takes the 16-byte chunks of those 32
// runs in turn, so that it is busy whatever their lengths.
template <typename Term>
HEDDLE_FUNCTION void add_runs(const Sums<Term>& sums, const Share& share, const Word<Term>* entries,
                              const u16* starts, int tiles, int tile_size, int buckets,
                              u32 first_bin, u32 bin_count, u32* crowded_word) {
  constexpr int kPerChunk = 16 / sizeof(Word<Term>), kAtOnce = 4, kTermBits = 8 * sizeof(Term);
  const int lane = thread_index() % 32, apart = 32 * share.pieces;
  int crowded = -1;
  bool has_looked = !share.is_large;
  for (int first = share.piece + thread_index() / 32 * share.pieces; first < tiles;
       first += 32 * apart) {
    const int tile = first + lane * apart;
    const u16* const own = starts + i64{tile} * (buckets + 1) + share.bucket;
    const int begin = load(own, tile < tiles), end = load(own + 1, tile < tiles);
    const int chunks = end > begin ? (end + kPerChunk - 1) / kPerChunk - begin / kPerChunk : 0;
    const int through = threads::running_sum(chunks), total = shuffle<32>(through, 31);
    for (int done = 0; done < total; done += 32 * kAtOnce) {
      Vec<Word<Term>, kPerChunk> words[kAtOnce] = {};
      u32 masks[kAtOnce] = {};
      HEDDLE_EACH(i, kAtOnce) {
        if (done + i * 32 >= total) break;
        const int chunk = done + i * 32 + lane;
        int run = 0;
        HEDDLE_EACH(bit, 5)
        run += shuffle<32>(through, run + (16 >> bit) - 1) <= chunk ? 16 >> bit : 0;
        const int ends = shuffle<32>(begin | end << 16, run);
        const int at =
            (chunk + shuffle<32>(begin / kPerChunk - (through - chunks), run)) * kPerChunk;
        words[i] = load<kPerChunk, kPerChunk>(entries + i64{first + run * apart} * tile_size + at,
                                              chunk < total);
        const int from = max((ends & 0xFFFF) - at, 0), to = min((ends >> 16) - at, kPerChunk);
        masks[i] = chunk < total ? (1U << to) - (1U << from) : 0;
      }
      if (!has_looked) {
        const u32 place = u32(words[0][kPerChunk - 1] >> kTermBits) - first_bin;
        crowded = find_crowded_bin(crowded_word, place,
                                   masks[0] >> (kPerChunk - 1) != 0 && place < bin_count);
        has_looked = true;
      }
      HEDDLE_EACH(i, kAtOnce) {
        if (done + i * 32 >= total) break;
        int places[kPerChunk];
        u32 terms[kPerChunk];
        bool exist[kPerChunk];
        HEDDLE_EACH(j, kPerChunk) {
          const u32 place = u32(words[i][j] >> kTermBits) - first_bin;
          exist[j] = ((masks[i] >> j & 1) != 0) & (place < bin_count);
          places[j] = int(place) == crowded ? sums.pitch - 32 + lane : place;
          terms[j] = u32(words[i][j]);
          if constexpr (!Sums<Term>::kIsFloat) add_to(sums.at(0, places[j]), terms[j], exist[j]);
        }
        if constexpr (Sums<Term>::kIsFloat) sums.add_terms(places, terms, exist);
      }
    }
  }
}

// The pieces of a bucket meet in pairs, up a tree. The first of a pair to arrive leaves its sums
// and ends, so none waits. Returns whether this block now has the sums of them all.
template <typename Term>
HEDDLE_FUNCTION bool merge_pieces(const Sums<Term>& sums, const Share& share, u32* slots,
                                  u32* arrivals, int slots_apart) {
  const i64 slot_words = kSumThreads + 4 * sums.vectors();
  for (int piece = share.piece, step = 1; step < share.pieces; piece &= ~step, step *= 2) {
    if ((piece ^ step) >= share.pieces) continue;
    // Most digits are 0, so a slot starts with a word for each thread that says which are not.
    u32* const own = slots + piece * slots_apart * slot_words;
    u32 stored = 0;
    for (int v = thread_index(), bit = 0; v < sums.vectors(); v += kSumThreads, ++bit) {
      const Vec<u32, 4> words = load<4, 4>(sums.at(0, 4 * v));
      const bool has_any = (words[0] | words[1] | words[2] | words[3]) != 0;
      copy_out(own + kSumThreads + 4 * v, sums.at(0, 4 * v), has_any);
      stored |= u32{has_any} << bit;
    }
    store(own + thread_index(), stored);
    fence();
    sync_block();
    u32 arrived = 0;
    if (thread_index() == 0) {
      let_other_blocks_run(false);
      arrived = add_and_fetch_old(arrivals + (piece | step) * slots_apart, 1);
      fence();
    }
    if (!sync_block_any(arrived != 0)) return false;
    const u32* const other = slots + (piece ^ step) * slots_apart * slot_words;
    for (u32 bits = load(other + thread_index()); bits != 0; bits &= bits - 1) {
      const int first = 4 * (int(count_trailing_zeros(bits)) * kSumThreads + thread_index());
      const Vec<u32, 4> words = load<4, 4>(other + kSumThreads + first);
      HEDDLE_EACH(i, 4) sums.add_word(first / sums.pitch, first % sums.pitch + i, words[i]);
    }
    sync_block();
  }
  return true;
}

// Leaves in shared memory the sums of `1 << unit_bits` bins, and returns which such unit that is,
// or -1 if this block has none. Where a bucket has several units, each reads all of its entries.
template <typename Term>
HEDDLE_FUNCTION int sum_unit(const Word<Term>* entries, const u16* starts, const u32* totals,
                             u32* slots, u32* arrivals, int tiles, int tile_size, int bin_bits,
                             int buckets, int unit_bits, int pitch, int slot_count,
                             int piece_size) {
  const int units = 1 << (bin_bits - unit_bits), unit = block_index() & (units - 1);
  const Share share =
      find_share(totals, block_index() >> (bin_bits - unit_bits), buckets, slot_count, piece_size);
  if (share.pieces == 0) return -1;
  const Sums<Term> sums{pitch};
  u32* const crowded = shared_at<u32>(144);
  for (int v = thread_index(); v < sums.vectors(); v += kSumThreads)
    store<4, 4>(sums.at(0, 4 * v), Vec<u32, 4>{});
  store(crowded, 0U, thread_index() == 0);
  sync_block();
  add_runs(sums, share, entries, starts, tiles, tile_size, buckets, unit << unit_bits,
           1 << unit_bits, crowded);
  sync_block();
  if (const int place = int(load(crowded)) - 1; place >= 0) {
    if (const int row = thread_index() / 32; row < Sums<Term>::kRows) {
      u32* const copy = sums.at(row, pitch - 32 + thread_index() % 32);
      sums.add_word(row, place, load(copy));
      store(copy, 0U);
    }
    sync_block();
  }
  const i64 first_slot = share.first_slot * units + unit;
  const bool has_all =
      merge_pieces(sums, share, slots + first_slot * (kSumThreads + 4 * sums.vectors()),
                   arrivals + first_slot, units);
  return has_all ? share.bucket * units + unit : -1;
}

}  // namespace heddle::bins
