// Facts about a DLTensor's place in memory.
#pragma once

#include <heddle/runtime.h>

#include <array>
#include <cstdint>
#include <vector>

namespace heddle::rt {

int64_t saturating_add(int64_t a, int64_t b);
int64_t saturating_mul(int64_t a, int64_t b);

/// The addresses [first, last).
struct ByteRange {
  int64_t first = 0, last = 0;

  bool overlaps(ByteRange other) const {
    return first < last && other.first < other.last && first < other.last && other.first < last;
  }
};

int64_t address_of(const DLTensor& tensor);
int64_t stride_of(const DLTensor& tensor, int axis);
bool is_empty(const DLTensor& tensor);
ByteRange bytes_of(const DLTensor& tensor);

/// The strides of a tensor without gaps whose axes lie in memory in the order `layout`.
void dense_strides(const int64_t* shape, const std::vector<uint8_t>& layout, int64_t* strides);
bool is_dense(const DLTensor& tensor, const std::vector<uint8_t>& layout);

/// False if the strides nest, so that each element has an address of its own.
bool may_overlap_itself(const DLTensor& tensor);

}  // namespace heddle::rt
