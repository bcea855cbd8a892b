#include "dsl/codegen/cpu_externs.h"

#include <heddle/runtime.h>

#include <algorithm>
#include <cstring>

#include "dsl/support/half.h"

namespace heddle::codegen {
namespace {

template <typename T>
T* at(int64_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// Swaps the element alone, so its neighbours keep their bits.
template <typename Word, typename Sum>
void add(void* buffer, int64_t offset, uint64_t value, const Sum& sum) {
  Word* element = static_cast<Word*>(buffer) + offset;
  Word old = __atomic_load_n(element, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(element, &old, sum(old, static_cast<Word>(value)), true,
                                      __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}

template <typename Number, typename Word>
Word sum_as(Word a, Word b) {
  Number first = 0;
  Number second = 0;
  std::memcpy(&first, &a, sizeof a);
  std::memcpy(&second, &b, sizeof b);
  first += second;
  std::memcpy(&a, &first, sizeof a);
  return a;
}

}  // namespace

int report_fault(int has_failed, int64_t flag, int64_t status, uint32_t code, int64_t a, int64_t b,
                 int64_t c) {
  if (has_failed == 0) return 0;
  if (flag != 0) __atomic_store_n(at<uint32_t>(flag), 1, __ATOMIC_RELAXED);
  auto* block = at<heddle_status>(status);
  if (__sync_bool_compare_and_swap(&block->fault, 0, code)) {
    block->details[0] = a;
    block->details[1] = b;
    block->details[2] = c;
  }
  return 1;
}

int add_atomically(void* buffer, int64_t offset, int type_code, int type_bits, uint64_t value) {
  const bool is_float = type_code == kDLFloat;
  if (type_bits == 16) {
    const int fraction_bits = is_float ? 10 : 7;
    add<uint16_t>(buffer, offset, value, [&](uint16_t a, uint16_t b) {
      return round_to_half(half_value(a, fraction_bits) + half_value(b, fraction_bits),
                           fraction_bits);
    });
  } else if (type_bits == 32) {
    add<uint32_t>(buffer, offset, value,
                  is_float ? sum_as<float, uint32_t> : sum_as<uint32_t, uint32_t>);
  } else {
    add<uint64_t>(buffer, offset, value,
                  is_float ? sum_as<double, uint64_t> : sum_as<uint64_t, uint64_t>);
  }
  return 0;
}

int sort_entries(int64_t keys, int64_t words, int64_t second_words, int64_t sorted,
                 int64_t sorted_second_words, int64_t starts, int64_t groups, int count,
                 int key_count, int are_few) {
  auto* const entries = at<uint64_t>(sorted);
  for (int e = 0; e < count; ++e) entries[e] = uint64_t{at<uint32_t>(keys)[e]} << 32 | e;
  std::sort(entries, entries + count);
  for (int p = 0; words != 0 && p < count; ++p) {
    const auto e = static_cast<uint32_t>(entries[p]);
    entries[p] = entries[p] >> 32 << 32 | at<uint32_t>(words)[e];
    if (sorted_second_words != 0) at<int>(sorted_second_words)[p] = at<int>(second_words)[e];
  }
  if (are_few == 0) return 0;
  const auto key_at = [&](int p) { return p < count ? static_cast<int>(entries[p] >> 32) : -1; };
  int group = 0, p = 0;
  for (; key_count <= count ? group < key_count : key_at(p) >= 0; ++group) {
    if (starts != 0) at<int>(starts)[group] = p;
    for (const int key = key_count <= count ? group : key_at(p); key_at(p) == key;) ++p;
  }
  if (starts != 0) at<int>(starts)[group] = p;
  if (groups != 0) *at<int>(groups) = group;
  return 0;
}

}  // namespace heddle::codegen
