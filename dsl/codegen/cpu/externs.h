// What code for the `cpu` target calls back into. Plans compute addresses as integers, and give 0
// for a tensor that is not there.
#pragma once

#include <cstdint>

namespace heddle::codegen {

template <typename T>
T* at(int64_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// All of these return 0.
int report_fault(int has_failed, int64_t flag, int64_t status, uint32_t code, int64_t a, int64_t b,
                 int64_t c);
/// Takes a DLPack type code and width, and the bits of the value to add.
int add_atomically(void* buffer, int64_t offset, int type_code, int type_bits, uint64_t value);

/// A Sort. `scratch` has 8 bytes for each entry.
int sort_entries(int64_t keys, int64_t words, int64_t second_words, int64_t sorted,
                 int64_t sorted_second_words, int64_t starts, int64_t groups, int64_t scratch,
                 int count, int key_count, int are_few);

/// The rows from `begin` to `end` of a RowSort. `scratch` has room for the words of two rows.
int sort_rows(int64_t words, int64_t second_words, int64_t sorted, int64_t sorted_second_words,
              int64_t scratch, int64_t begin, int64_t end, int length, int kept, int word_bytes,
              int key_shift, int key_bits);

/// A BinSums, whose outputs are `rows`. Its terms are floats with so many bits of fraction, or
/// else i32. For floats, `scratch` has 16 bytes for each bin, for each of `most_threads`.
int sum_bins(int64_t keys, int64_t terms, const int64_t* rows, int64_t scratch, int count, int bins,
             int fraction_bits, int most_threads);

}  // namespace heddle::codegen
