// What code for the `cpu` target calls back into. Plans compute addresses as integers.
#pragma once

#include <cstdint>

namespace heddle::codegen {

int report_fault(int has_failed, int64_t flag, int64_t status, uint32_t code, int64_t a, int64_t b,
                 int64_t c);
int add_atomically(void* buffer, int64_t offset, int type_code, int type_bits, uint64_t value);
int sort_entries(int64_t entries, int64_t sorted, int count, int shift);

}  // namespace heddle::codegen
