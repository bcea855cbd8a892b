#include "runtime/tensor_view.h"

#include <algorithm>
#include <cstdlib>

namespace heddle::rt {

namespace {

// Whether some sum of steps, each taken up to its count of times, lies in a range.
class StepSums {
 public:
  void add(const DLTensor& tensor) {
    for (int axis = 0; axis < tensor.ndim; ++axis) {
      const int64_t bytes =
          std::abs(saturating_mul(stride_of(tensor, axis), tensor.dtype.bits / 8));
      if (bytes == 0 || tensor.shape[axis] == 1) continue;
      Step* const end = steps_.data() + size_;
      Step* at = std::find_if(steps_.data(), end, [&](const Step& s) { return s.bytes <= bytes; });
      if (at == end || at->bytes != bytes) {
        std::move_backward(at, end, end + 1);
        *at = {bytes, 0};
        ++size_;
      }
      at->count += tensor.shape[axis] - 1;
    }
  }

  bool may_reach(int64_t least, int64_t most, size_t first = 0) {
    if (first == size_) return least <= 0 && most >= 0;
    int64_t rest = 0;
    for (size_t i = first + 1; i < size_; ++i)
      rest = saturating_add(rest, saturating_mul(steps_[i].bytes, steps_[i].count));
    const auto [bytes, count] = steps_[first];
    const int64_t short_by = saturating_add(least, -rest);
    for (int64_t times = short_by > 0 ? (short_by - 1) / bytes + 1 : 0;
         most >= 0 && times <= std::min(count, most / bytes); ++times) {
      if (--tries_ < 0 || may_reach(least - times * bytes, most - times * bytes, first + 1))
        return true;
    }
    return false;
  }

 private:
  struct Step {
    int64_t bytes, count;
  };
  std::array<Step, 2 * HEDDLE_MAX_RANK> steps_{};  // the longest first
  size_t size_ = 0;
  int tries_ = 100'000;
};

}  // namespace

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
  ByteRange range{saturating_add(address_of(tensor), 0), saturating_add(address_of(tensor), item)};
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

Footprint footprint_of(const DLTensor& tensor, const std::vector<uint8_t>& layout) {
  int64_t count = 1;
  bool is_dense = true;
  for (auto axis = layout.rbegin(); axis != layout.rend(); ++axis) {
    const int64_t size = tensor.shape[*axis];
    is_dense = is_dense && (size == 1 || stride_of(tensor, *axis) == count);
    count = saturating_mul(count, size);
  }
  if (count == 0) return {0, 0, 0, true};
  const int64_t item = tensor.dtype.bits / 8;
  const int64_t address = address_of(tensor);
  if (is_dense) return {address, saturating_add(address, saturating_mul(count, item)), count, true};
  const ByteRange bytes = bytes_of(tensor);
  return {bytes.first, bytes.last, saturating_add(bytes.last, -bytes.first) / item, false};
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

// An element of `a` lies some steps above its lowest, and one of `b` some steps below its highest.
bool may_share_memory(const DLTensor& a, const DLTensor& b) {
  StepSums sums;
  sums.add(a);
  sums.add(b);
  const int64_t span = saturating_add(bytes_of(b).last, -bytes_of(a).first);
  return sums.may_reach(span - a.dtype.bits / 8 - b.dtype.bits / 8 + 1, span - 1);
}

}  // namespace heddle::rt
