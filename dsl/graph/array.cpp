#include <heddle/array.h>

#include <cmath>
#include <cstdlib>
#include <cstring>

#include "dsl/graph/checks.h"
#include "dsl/ir/types.h"
#include "dsl/support/half.h"
#include "runtime/tensor_view.h"

namespace heddle {
namespace {

constexpr int64_t kAlignment = 256;  // as cudaMalloc's, so that every target takes the same variant

// Calls `body` with a zero of the C++ type that holds `type`, which is no narrow float.
template <typename Body>
auto with_native_type(Type type, const Body& body) {
  if (type.is_float()) return type.bits() == 32 ? body(float{}) : body(double{});
  switch (type.bytes()) {
    case 1: return type.is_int() ? body(int8_t{}) : body(uint8_t{});
    case 2: return type.is_int() ? body(int16_t{}) : body(uint16_t{});
    case 4: return type.is_int() ? body(int32_t{}) : body(uint32_t{});
    default: return type.is_int() ? body(int64_t{}) : body(uint64_t{});
  }
}

void check_sizes(const Array::Sizes& shape) {
  for (const int64_t size : shape) {
    if (size < 0) fail(HEDDLE_ERROR_ARGUMENT, "an array cannot have size ", size);
  }
}

}  // namespace

Array::Array(Type type, const Sizes& shape, const Layout& layout)
    : type_(type), shape_(shape), strides_(shape.size()), capacity_(count()) {
  check_sizes(shape);
  const Layout order = checked_layout(layout, shape.size(), "array");
  rt::dense_strides(shape.data(), {order.begin(), order.end()}, strides_.data());
  const int64_t bytes = rt::saturating_mul(capacity_, type.bytes());
  // calloc, because pages that are never written then cost nothing.
  auto* block = static_cast<unsigned char*>(std::calloc(rt::saturating_add(bytes, kAlignment), 1));
  if (block == nullptr) {
    fail(HEDDLE_ERROR_ARGUMENT, "out of host memory for ", type_name(type), "[", join(shape, ","),
         "]");
  }
  const int64_t skipped = kAlignment - reinterpret_cast<intptr_t>(block) % kAlignment;
  storage_.reset(block + skipped, [block](unsigned char*) { std::free(block); });
}

Array Array::of(Type type, const Sizes& shape, const std::vector<double>& values) {
  Array array(type, shape);
  if (static_cast<int64_t>(values.size()) != array.count()) {
    fail(HEDDLE_ERROR_ARGUMENT, "an array of shape [", join(shape, ","), "] takes ", array.count(),
         " values, not ", values.size());
  }
  for (int64_t i = 0; i < array.count(); ++i) array.set(i, values[i]);
  return array;
}

Array Array::view(const Sizes& shape, const Sizes& strides, int64_t offset) const {
  check_sizes(shape);
  if (shape.size() != strides.size()) {
    fail(HEDDLE_ERROR_ARGUMENT, "a view of rank ", shape.size(), " has ", strides.size(),
         " strides");
  }
  Array viewed = *this;
  viewed.shape_ = shape;
  viewed.strides_ = strides;
  viewed.offset_ += offset;
  const rt::ByteRange bytes = rt::bytes_of(viewed.dl_tensor());
  const auto first = reinterpret_cast<intptr_t>(storage_.get());
  if (viewed.count() > 0 &&
      (bytes.first < first || bytes.last > first + capacity_ * type_.bytes())) {
    fail(HEDDLE_ERROR_ARGUMENT, "the view reaches outside its array");
  }
  return viewed;
}

Array Array::copy(const Layout& layout) const {
  Array dense(type_, shape_, layout);
  if (dense.strides_ == strides_) {
    std::memcpy(dense.data(), data(), count() * type_.bytes());
    return dense;
  }
  for (int64_t i = 0, end = count(); i < end; ++i) {
    std::memcpy(dense.address(i), address(i), type_.bytes());
  }
  return dense;
}

int64_t Array::count() const {
  int64_t product = 1;
  for (const int64_t size : shape_) product = rt::saturating_mul(product, size);
  return product;
}

void* Array::data() const {
  return storage_.get() + offset_ * type_.bytes();
}

void* Array::address(int64_t position) const {
  if (position < 0 || position >= count()) {
    fail(HEDDLE_ERROR_ARGUMENT, "position ", position, " is outside an array of ", count());
  }
  int64_t offset = 0;
  for (size_t axis = shape_.size(); axis-- > 0; position /= shape_[axis]) {
    offset += position % shape_[axis] * strides_[axis];
  }
  return static_cast<unsigned char*>(data()) + offset * type_.bytes();
}

double Array::get(int64_t position) const {
  const void* at = address(position);
  if (is_half(type_)) return half_value(*static_cast<const uint16_t*>(at), fraction_bits(type_));
  if (is_fp8(type_)) return fp8_value(*static_cast<const uint8_t*>(at), fraction_bits(type_));
  return with_native_type(type_, [&](auto zero) {
    return static_cast<double>(*static_cast<const decltype(zero)*>(at));
  });
}

void Array::set(int64_t position, double value) const {
  void* at = address(position);
  if (is_half(type_)) {
    *static_cast<uint16_t*>(at) = round_to_half(value, fraction_bits(type_));
    return;
  }
  if (is_fp8(type_)) {
    *static_cast<uint8_t*>(at) = round_to_fp8(value, fraction_bits(type_));
    return;
  }
  with_native_type(type_, [&](auto zero) {
    using T = decltype(zero);
    if constexpr (std::is_integral_v<T>) {
      value = std::nearbyint(value);
      const double end = std::ldexp(1, std::numeric_limits<T>::digits);
      if (std::isnan(value) || value < (std::is_signed_v<T> ? -end : 0) || value >= end) {
        fail(HEDDLE_ERROR_ARGUMENT, value, " does not fit ", type_name(type_));
      }
    }
    *static_cast<T*>(at) = static_cast<T>(value);
  });
}

std::vector<double> Array::values() const {
  std::vector<double> all(count());
  for (size_t i = 0; i < all.size(); ++i) all[i] = get(static_cast<int64_t>(i));
  return all;
}

DLTensor Array::dl_tensor() const {
  return {data(),
          {kDLCPU, 0},
          static_cast<int>(shape_.size()),
          dl_type(type_),
          const_cast<int64_t*>(shape_.data()),
          const_cast<int64_t*>(strides_.data()),
          0};
}

}  // namespace heddle
