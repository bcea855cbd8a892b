// Facts about a DLTensor's place in memory.
#pragma once

#include <heddle/runtime.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "runtime/integers.h"

namespace heddle::rt {

/// The addresses [first, last).
struct ByteRange {
  int64_t first = 0, last = 0;

  bool overlaps(ByteRange other) const {
    return first < last && other.first < other.last && first < other.last && other.first < last;
  }
};

inline int64_t address_of(const DLTensor& tensor) {
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset);
}
int64_t stride_of(const DLTensor& tensor, int axis);
bool is_empty(const DLTensor& tensor);
ByteRange bytes_of(const DLTensor& tensor);

/// The strides of a tensor without gaps whose axes lie in memory in the order `layout`.
void dense_strides(const int64_t* shape, const std::vector<uint8_t>& layout, int64_t* strides);

/// What a call needs to know of a tensor's memory. It has no initializers, so an array of them is
/// free.
struct Footprint {
  int64_t first, last;  // as in ByteRange
  int64_t reach;        // elements from the lowest to the highest address
  bool is_dense;        // in the layout

  ByteRange bytes() const { return {first, last}; }
};
Footprint footprint_of(const DLTensor& tensor, const std::vector<uint8_t>& layout);

/// False if the strides nest, so that each element has an address of its own.
bool may_overlap_itself(const DLTensor& tensor);

/// Whether two tensors, neither of them empty, have a byte in common. It errs towards yes where
/// their strides are so tangled that the answer would take long.
bool may_share_memory(const DLTensor& a, const DLTensor& b);

}  // namespace heddle::rt
