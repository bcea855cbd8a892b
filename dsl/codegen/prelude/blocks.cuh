// Blocks of one launch that wait for each other. A block's work follows from its ticket, not from
// its index, and it waits only for tickets that are sure to be running. So a launch ends in
// whatever order its blocks start, and however few of them run at once.
namespace heddle::blocks {

// `counter` starts at 0.
template <int = 0>
HEDDLE_FUNCTION int take_ticket(u64* counter, u32* shared_word) {
  if (thread_index() == 0) {
    let_other_blocks_run(false);
    store(shared_word, add_and_fetch_old(reinterpret_cast<u32*>(counter), 1));
    let_other_blocks_run(false);
  }
  sync_block();
  return int(load(shared_word));
}

// A mailbox starts at 0. Each 32 bits of a value travel in one word with the mark that they have
// come, so no fence is needed.
template <typename T>
constexpr int kWords = sizeof(T) == 8 ? 2 : 1;

template <typename T, typename Index>
HEDDLE_FUNCTION void publish_one(u64* mailboxes, Index index, T value, bool active) {
  u32 words[kWords<T>] = {};
  copy_bytes(words, &value, sizeof(T));
  HEDDLE_EACH(i, kWords<T>) {
    if (active) store_at_once(mailboxes + index * kWords<T> + i, 1ULL << 32 | words[i]);
  }
}
template <typename Values, typename Index, typename Mask>
HEDDLE_FUNCTION void publish(u64* mailboxes, const Index& index, const Values& values,
                             const Mask& mask) {
  constexpr int kGiven = kLanes<Index> | kLanes<Values> | kLanes<Mask>;
  HEDDLE_EACH(i, kGiven > 0 ? kGiven : 1)
  publish_one(mailboxes, lane_of(index, i), lane_of(values, i), lane_of(mask, i));
}

template <typename T, typename Index, typename Mask>
HEDDLE_FUNCTION auto await(const u64* mailboxes, const Index& index, const Mask& mask, T /*type*/) {
  constexpr int kGiven = kLanes<Index> | kLanes<Mask>, kCount = kGiven > 0 ? kGiven : 1;
  Vec<u32, kWords<T>> words[kCount];
  for (bool is_missing = true; is_missing;) {
    is_missing = false;
    HEDDLE_EACH(i, kCount) HEDDLE_EACH(part, kWords<T>) {
      const u64 word = lane_of(mask, i)
                           ? load_latest(mailboxes + lane_of(index, i) * kWords<T> + part)
                           : 1ULL << 32;
      words[i].set(part, u32(word));
      is_missing |= word >> 32 == 0;
    }
    if (is_missing) let_other_blocks_run(true);
  }
  Vec<T, kCount> values{};
  HEDDLE_EACH(i, kCount) values.set(i, bit_cast<T>(words[i]));
  if constexpr (kGiven > 0) {
    return values;
  } else {
    return values[0];
  }
}

// The work of each ticket in a scan, as a role and a block of that role's kernel. Ticket 0 scans
// the tiles' totals (role 0). Then come `lead` blocks that find totals (role 1), and from there on
// each such block is followed by the `tiles_each` blocks that scan earlier tiles (role 2). A
// launch may also be given one role.
template <int = 0>
HEDDLE_FUNCTION Vec<int, 2> scan_role(int given, u64* counter, u32* shared_word, int lead,
                                      int tiles_each, int tiles, bool is_reversed) {
  constexpr int kNone = 3;
  if (given >= 0) return from_lanes(given, block_index());
  const int ticket = take_ticket(counter, shared_word);
  if (ticket == 0) return from_lanes(0, 0);
  const int later = ticket - 1 - lead;
  const int group = later / (tiles_each + 1), member = later % (tiles_each + 1);
  const bool scans = later >= 0 && member > 0;
  const int block = later < 0 ? ticket - 1 : scans ? group * tiles_each + member - 1 : lead + group;
  const int count = scans ? tiles : (tiles + tiles_each - 1) / tiles_each;
  return from_lanes(block >= count ? kNone
                    : scans        ? 2
                                   : 1,
                    is_reversed ? count - 1 - block : block);
}

}  // namespace heddle::blocks
