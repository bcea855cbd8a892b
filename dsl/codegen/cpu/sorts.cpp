#include <algorithm>
#include <array>
#include <numeric>

#include "dsl/codegen/cpu/externs.h"

namespace heddle::codegen {
namespace {

// Below this many items, clearing the counts of a radix sort takes longer than comparing.
constexpr int kFewItems = 48;
constexpr int kWidestDigit = 11, kDigitOfShortRows = 8, kShortRow = 1 << 12;
// A heap finds the first few of a row, where they are no more than this part of it.
constexpr int kRowsToAHeap = 32;

// Stably, by the lowest `bits` of each item's key. Returns which of the two arrays has the result.
template <typename Item, typename Key>
Item* radix_sorted(Item* items, Item* spare, int count, int bits, const Key& key_of) {
  if (count <= kFewItems) {
    for (int i = 1; i < count; ++i) {
      const Item item = items[i];
      int place = i;
      for (; place > 0 && key_of(items[place - 1]) > key_of(item); --place)
        items[place] = items[place - 1];
      items[place] = item;
    }
    return items;
  }
  const int widest = count < kShortRow ? kDigitOfShortRows : kWidestDigit;
  const int passes = (bits + widest - 1) / widest;
  std::array<int, 1 << kWidestDigit> places;
  for (int pass = 0; pass < passes; ++pass) {
    const int shift = bits * pass / passes, digits = 1 << (bits * (pass + 1) / passes - shift);
    const auto digit_of = [&](const Item& item) { return key_of(item) >> shift & (digits - 1); };
    std::fill_n(places.begin(), digits, 0);
    for (int i = 0; i < count; ++i) ++places[digit_of(items[i])];
    if (places[digit_of(items[0])] == count) continue;
    std::exclusive_scan(places.begin(), places.begin() + digits, places.begin(), 0);
    for (int i = 0; i < count; ++i) spare[places[digit_of(items[i])]++] = items[i];
    std::swap(items, spare);
  }
  return items;
}

struct Rows {
  std::array<int64_t, 2> words, sorted;
  int64_t scratch, begin, end;
  int length, kept, key_shift, key_bits;
};

template <typename Word, size_t kWords>
void sort_each(const Rows& rows) {
  using Item = std::array<Word, kWords>;
  const auto key_of = [shift = rows.key_shift](const Item& item) { return item[0] >> shift; };
  const auto is_less = [](const Item& a, const Item& b) {
    return a[0] < b[0] || (kWords > 1 && a[0] == b[0] && a.back() < b.back());
  };
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    auto* items = at<Item>(rows.scratch);
    for (size_t word = 0; word < kWords; ++word) {
      const Word* given = at<Word>(rows.words[word]) + row * rows.length;
      for (int i = 0; i < rows.length; ++i) items[i][word] = given[i];
    }
    if (rows.kept <= rows.length / kRowsToAHeap) {
      std::partial_sort(items, items + rows.kept, items + rows.length, is_less);
    } else {
      items = radix_sorted(items, items + rows.length, rows.length, rows.key_bits, key_of);
    }
    for (size_t word = 0; word < kWords && rows.sorted[word] != 0; ++word) {
      Word* sorted = at<Word>(rows.sorted[word]) + row * rows.kept;
      for (int i = 0; i < rows.kept; ++i) sorted[i] = items[i][word];
    }
  }
}

void find_groups(const uint64_t* entries, int count, int key_count, int* starts, int* groups) {
  const auto key_at = [&](int p) { return p < count ? static_cast<int>(entries[p] >> 32) : -1; };
  int group = 0, p = 0;
  for (; key_count <= count ? group < key_count : key_at(p) >= 0; ++group) {
    if (starts != nullptr) starts[group] = p;
    for (const int key = key_count <= count ? group : key_at(p); key_at(p) == key;) ++p;
  }
  if (starts != nullptr) starts[group] = p;
  if (groups != nullptr) *groups = group;
}

}  // namespace

int sort_entries(int64_t keys, int64_t words, int64_t second_words, int64_t sorted,
                 int64_t sorted_second_words, int64_t starts, int64_t groups, int64_t scratch,
                 int count, int key_count, int has_starts) {
  auto* const entries = at<uint64_t>(sorted);
  // With two words, an entry travels as its number, and finds them at the end.
  const bool carries_word = words != 0 && sorted_second_words == 0;
  for (int e = 0; e < count; ++e)
    entries[e] =
        uint64_t{at<uint32_t>(keys)[e]} << 32 | (carries_word ? at<uint32_t>(words)[e] : e);
  // So many that the key -1 of a dropped entry is greater in them than any other.
  int bits = 0;
  while (key_count >> bits != 0) ++bits;
  const uint64_t* in_order = radix_sorted(entries, at<uint64_t>(scratch), count, bits,
                                          [](uint64_t entry) { return entry >> 32; });
  if (in_order != entries) std::copy_n(in_order, count, entries);
  for (int p = 0; sorted_second_words != 0 && p < count; ++p) {
    const auto e = static_cast<uint32_t>(entries[p]);
    entries[p] = entries[p] >> 32 << 32 | at<uint32_t>(words)[e];
    at<int>(sorted_second_words)[p] = at<int>(second_words)[e];
  }
  if (has_starts != 0) find_groups(entries, count, key_count, at<int>(starts), at<int>(groups));
  return 0;
}

int sort_rows(int64_t words, int64_t second_words, int64_t sorted, int64_t sorted_second_words,
              int64_t scratch, int64_t begin, int64_t end, int length, int kept, int word_bytes,
              int key_shift, int key_bits) {
  const auto sort = second_words != 0 ? sort_each<uint64_t, 2>
                    : word_bytes == 8 ? sort_each<uint64_t, 1>
                                      : sort_each<uint32_t, 1>;
  sort({{words, second_words},
        {sorted, sorted_second_words},
        scratch,
        begin,
        end,
        length,
        kept,
        key_shift,
        key_bits});
  return 0;
}

}  // namespace heddle::codegen
