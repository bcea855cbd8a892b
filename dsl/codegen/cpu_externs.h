// What code for the `cpu` target calls back into. Plans compute addresses as integers.
#pragma once

#include <cstdint>

namespace heddle::codegen {

int report_fault(int has_failed, int64_t flag, int64_t status, uint32_t code, int64_t a, int64_t b,
                 int64_t c);
int add_atomically(void* buffer, int64_t offset, int type_code, int type_bits, uint64_t value);
/// Takes the addresses of a Sort's inputs and results, or 0 for those that it lacks.
int sort_entries(int64_t keys, int64_t words, int64_t second_words, int64_t sorted,
                 int64_t sorted_second_words, int64_t starts, int64_t groups, int count,
                 int key_count, int are_few);

}  // namespace heddle::codegen
