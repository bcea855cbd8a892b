#include "runtime/tensor_view.h"

#include <algorithm>
#include <cstdlib>

namespace heddle::rt {

int64_t saturating_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) return a < 0 ? -INT64_MAX : INT64_MAX;
  return std::max(sum, -INT64_MAX);
}

int64_t saturating_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return (a < 0) != (b < 0) ? -INT64_MAX : INT64_MAX;
  return std::max(product, -INT64_MAX);
}

int64_t address_of(const DLTensor& tensor) {
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset);
}

int64_t stride_of(const DLTensor& tensor, int axis) {
  if (tensor.strides != nullptr) return tensor.strides[axis];
  int64_t stride = 1;
  for (int inner = axis + 1; inner < tensor.ndim; ++inner) {
    stride = saturating_mul(stride, tensor.shape[inner]);
  }
  return stride;
}

bool is_empty(const DLTensor& tensor) {
  return std::count(tensor.shape, tensor.shape + tensor.ndim, 0) > 0;
}

ByteRange bytes_of(const DLTensor& tensor) {
  if (is_empty(tensor)) return {};
  const int64_t item = tensor.dtype.bits / 8;
  ByteRange range{address_of(tensor), saturating_add(address_of(tensor), item)};
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    const int64_t step = saturating_mul(stride_of(tensor, axis), (tensor.shape[axis] - 1) * item);
    int64_t& end = step < 0 ? range.first : range.last;
    end = saturating_add(end, step);
  }
  return range;
}

void dense_strides(const int64_t* shape, const std::vector<uint8_t>& layout, int64_t* strides) {
  int64_t stride = 1;
  for (auto axis = layout.rbegin(); axis != layout.rend(); ++axis) {
    strides[*axis] = stride;
    stride = saturating_mul(stride, std::max<int64_t>(shape[*axis], 1));
  }
}

bool is_dense(const DLTensor& tensor, const std::vector<uint8_t>& layout) {
  std::array<int64_t, HEDDLE_MAX_RANK> dense{};
  dense_strides(tensor.shape, layout, dense.data());
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    if (tensor.shape[axis] > 1 && stride_of(tensor, axis) != dense[axis]) return is_empty(tensor);
  }
  return true;
}

bool may_overlap_itself(const DLTensor& tensor) {
  if (tensor.strides == nullptr || is_empty(tensor)) return false;
  const auto distance = [&](int axis) { return std::abs(saturating_add(tensor.strides[axis], 0)); };
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    if (tensor.shape[axis] == 1) continue;
    int64_t covered = 0;
    for (int inner = 0; inner < tensor.ndim; ++inner) {
      if (inner == axis || distance(inner) > distance(axis)) continue;
      covered = saturating_add(covered, saturating_mul(distance(inner), tensor.shape[inner] - 1));
    }
    if (covered >= distance(axis)) return true;
  }
  return false;
}

}  // namespace heddle::rt
