#include "dsl/codegen/cpu/externs.h"

#include <heddle/runtime.h>

#include <cstring>

#include "dsl/support/half.h"

namespace heddle::codegen {
namespace {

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
  return 0;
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

}  // namespace heddle::codegen
