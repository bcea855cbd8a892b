// A stable sort of few entries in one kernel. Each block owns a range of the keys. It computes the
// key of every entry, counts those below its range, and sorts those inside it. So it knows their
// places without the other blocks. dsl/lower/launches/sort_few.cpp puts the kernel together.
namespace heddle::few {

// All of a block's threads take keys. The sort has little for each to do, so fewer do it sooner.
constexpr int kBlockThreads = 1024, kThreads = 256, kWarps = kThreads / 32, kDigitBits = 7,
              kDigits = 1 << kDigitBits;
// In shared memory: warps' sums, a ticket, each warp's count of each digit, two lists, and a bit
// for each entry.
constexpr int kTicketAt = 512, kCountersAt = 528, kListsAt = kCountersAt + 4 * kWarps * kDigits;

HEDDLE_FUNCTION u32* own_bits(int listed) {
  return shared_at<u32>(kListsAt + 16 * listed);
}
HEDDLE_FUNCTION int key_of(u64 entry) {
  return int(entry >> 32);
}

// Only where the groups are numbered across the blocks do these wait for each other.
template <int = 0>
HEDDLE_FUNCTION int own_part(int block, u64* mailboxes, bool numbers_groups) {
  return numbers_groups ? blocks::take_ticket(mailboxes, shared_at<u32>(kTicketAt)) : block;
}

// Neighbouring lanes must bring neighbouring entries.
template <int = 0>
HEDDLE_FUNCTION void take(Vec<int, 2>& below, int* keys, int first_key, int range, int listed,
                          int position, bool exists, int key) {
  const u32 taken = exists ? key : -1;
  const bool is_own = taken - u32(first_key) < u32(range);
  below.data[0] += taken < u32(first_key) ? 1 : 0;
  const u32 bits = ballot<32>(is_own);
  store(own_bits(listed) + u32(position) / 32, bits, exists && thread_index() % 32 == 0);
  store(keys + position, key, is_own);
}

// One stable pass over a list, of which each warp takes a stretch.
template <int = 0>
HEDDLE_FUNCTION void move_by_digit(u64* from, u64* to, int count, int first_key, int shift) {
  constexpr int kEach = kWarps * kDigits / kThreads, kThreadsOfADigit = kWarps / kEach;
  const int lane = thread_index() % 32, warp = thread_index() / 32;
  u32* const counters = shared_at<u32>(kCountersAt);
  u32* const own = counters + warp * kDigits;
  const int stretch = (count + kThreads - 1) / kThreads * 32;
  const int begin = warp * stretch, end = min(begin + stretch, count);
  const auto digit_of = [&](u64 entry) {
    return int((u32(key_of(entry)) - u32(first_key)) >> shift) & (kDigits - 1);
  };
  HEDDLE_EACH(i, kDigits / 32) store(own + i * 32 + lane, 0U);
  sync_first<kThreads>();
  for (int at = begin + lane; at < end; at += 32) add_to(own + digit_of(load(from + at)), 1U);
  sync_first<kThreads>();

  u32* const column = counters + thread_index() % kThreadsOfADigit * kEach * kDigits +
                      thread_index() / kThreadsOfADigit;
  u32 counts[kEach], sum = 0, total = 0;
  HEDDLE_EACH(i, kEach) sum += counts[i] = load(column + i * kDigits);
  u32 before = threads::sum_before<kWarps>(sum, shared_at<u32>(0), total);
  HEDDLE_EACH(i, kEach) {
    store(column + i * kDigits, before);
    before += counts[i];
  }
  sync_first<kThreads>();

  for (int at = begin; at < end; at += 32) {
    const bool exists = at + lane < end;
    const u64 entry = load(from + at + lane, exists);
    const int digit = digit_of(entry);
    u32 peers = ballot<32>(exists);
    HEDDLE_EACH(bit, kDigitBits) {
      const int is_set = opaque(digit << (31 - bit) >> 31);
      peers &= ~(ballot<32>(is_set != 0) ^ is_set);
    }
    const u32 place = load(own + digit) + popcount(peers & ~(~0U << lane));
    store(to + place, entry, exists);
    sync_group<32>();
    store(own + digit, place + 1, exists && peers >> lane == 1);
    sync_group<32>();
  }
  sync_first<kThreads>();
}

// With a group for each key.
template <int = 0>
HEDDLE_FUNCTION void find_each_start(u64* list, int count, int below, int first_key, int end_key,
                                     int* starts) {
  for (int key = first_key + thread_index(); key < end_key; key += kThreads) {
    int place = 0;
    for (int step = 1 << (31 - count_leading_zeros(count | 1)); step > 0; step /= 2) {
      if (place + step <= count && key_of(load(list + place + step - 1)) < key) place += step;
    }
    store(starts + key, below + place);
  }
}

// With a group for each key that occurs. Returns the number of groups up to this block's last.
template <int = 0>
HEDDLE_FUNCTION int number_groups(u64* list, int count, int below, int part, u64* mailboxes,
                                  int* starts) {
  const int each = (count + kThreads - 1) / kThreads;
  const int begin = thread_index() * each, end = min(begin + each, count);
  const auto starts_group = [&](int at) {
    return at == 0 || key_of(load(list + at)) != key_of(load(list + at - 1));
  };
  int own = 0, groups = 0, earlier = 0;
  for (int at = begin; at < end; ++at) own += starts_group(at) ? 1 : 0;
  int next = threads::sum_before<kWarps>(own, shared_at<int>(0), groups);
  blocks::publish(mailboxes + 1, part, groups, thread_index() == 0);
  threads::sum_before<kWarps>(
      blocks::await(mailboxes + 1, thread_index(), thread_index() < part, 0), shared_at<int>(64),
      earlier);
  for (int at = begin; at < end; ++at) {
    if (starts_group(at)) store(starts + earlier + next++, below + at, starts != nullptr);
  }
  return earlier + groups;
}

// Stores the block's entries, with their numbers for values. `spare` is for a block that has more
// than it can list. `starts` and `groups` may be null. `stretch` comes with the keys that this
// thread found below the range, and leaves with the first place of the block's entries and their
// count.
template <int = 0>
HEDDLE_FUNCTION void sort(Vec<int, 2>& stretch, const int* keys, u64* spare, u64* sorted,
                          int* starts, int* groups, u64* mailboxes, bool numbers_groups, int part,
                          int first_key, int entries, int key_count, int parts, int range,
                          int listed) {
  const int words = (entries + 31) / 32, each = (words + kThreads - 1) / kThreads;
  const int begin = thread_index() * each, end = min(begin + each, words);
  sync_block();
  u32 own = 0;
  for (int word = begin; word < end; ++word) own += popcount(load(own_bits(listed) + word));
  u64 totals = 0;
  u32 next = u32(threads::sum_before<kBlockThreads / 32>(u64(stretch[0]) << 32 | own,
                                                         shared_at<u64>(128), totals));
  const int below = int(totals >> 32), count = int(totals);
  stretch = from_lanes(below, count);
  if (thread_index() >= kThreads) return;

  u64* list = count <= listed ? shared_at<u64>(kListsAt) : spare + below;
  u64* other = count <= listed ? list + listed : sorted + below;
  for (int word = begin; word < end; ++word) {
    for (u32 bits = load(own_bits(listed) + word); bits != 0; bits &= bits - 1)
      store(list + next++, u64{word * 32 + count_trailing_zeros(bits)});
  }
  sync_first<kThreads>();
  for (int first = thread_index(); first < count; first += 4 * kThreads) {
    u64 entry[4];
    HEDDLE_EACH(i, 4) {
      const bool exists = first + i * kThreads < count;
      const u64 number = load(list + first + i * kThreads, exists);
      entry[i] = u64{u32(load(keys + number, exists))} << 32 | number;
    }
    HEDDLE_EACH(i, 4) store(list + first + i * kThreads, entry[i], first + i * kThreads < count);
  }
  for (int shift = 0; shift < 31 && (range - 1) >> shift != 0; shift += kDigitBits) {
    move_by_digit(list, other, count, first_key, shift);
    u64* const moved = other;
    other = list;
    list = moved;
  }
  if (range == 1) sync_first<kThreads>();

  for (int at = thread_index(); at < count && list != sorted + below; at += kThreads)
    store(sorted + below + at, load(list + at));
  const bool is_last = part == parts - 1;
  for (int at = below + count + thread_index(); is_last && at < entries; at += kThreads)
    store(sorted + at, radix::kDropped);
  int group_count = key_count;
  if (numbers_groups) {
    group_count = number_groups(list, count, below, part, mailboxes, starts);
  } else if (starts != nullptr) {
    find_each_start(list, count, below, first_key, first_key + min(range, key_count - first_key),
                    starts);
  }
  const bool ends = is_last && thread_index() == 0;
  if (ends && starts != nullptr) store(starts + group_count, below + count);
  store(groups, group_count, ends && groups != nullptr);
}

// Once the sorting threads have stored the block's entries.
template <int = 0>
HEDDLE_FUNCTION Vec<int, 2> own_entries(const Vec<int, 2>& stretch) {
  sync_block();
  return stretch;
}

// Before the block that checks the keys reports any.
template <int = 0>
HEDDLE_FUNCTION void clear_fault_flag(u32* flag) {
  store(flag, 0U, thread_index() == 0);
  sync_block();
}

// These replace an entry's number with the values that it carries.
HEDDLE_FUNCTION int number_at(const u64* sorted, int place) {
  return int(load(sorted + place));
}
template <typename... Extra>
HEDDLE_FUNCTION void carry(u64* sorted, int* extras, int place, int value, Extra... extra) {
  store(reinterpret_cast<int*>(sorted + place), value);
  (store(extras + place, extra), ...);
}

}  // namespace heddle::few
