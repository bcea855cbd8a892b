#include "schedules/runner/expected.h"

#include <cmath>
#include <cstring>

#include "dsl/support/half.h"
#include "runtime/text.h"

namespace heddle::runner {
namespace {

template <typename T>
T read(const char* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

bool is_float(DLDataType dtype) {
  return dtype.code != kDLInt && dtype.code != kDLUInt && dtype.code != kDLBool;
}

}  // namespace

Expected::Expected(std::string bytes, DLDataType dtype, double tolerance)
    : bytes_(std::move(bytes)), dtype_(dtype), tolerance_(tolerance) {
  constexpr size_t kSamples = 100'000;
  const size_t width = dtype.bits / 8;
  double count = 0;
  for (size_t at = 0; at < size(); at += (size() / width / kSamples | 1) * width) {
    const double value = value_at(&bytes_[at]);
    if (!std::isfinite(value)) continue;
    typical_ += value * value;
    ++count;
  }
  typical_ = std::sqrt(typical_ / std::max(count, 1.0));
}

// NaN for an integer, which must have the very same bits.
double Expected::value_at(const char* element) const {
  if (!is_float(dtype_)) return NAN;
  if (dtype_.bits == 8)
    return fp8_value(read<uint8_t>(element), dtype_.code == kDLFloat8_e4m3fn ? 3 : 2);
  if (dtype_.bits == 16)
    return half_value(read<uint16_t>(element), dtype_.code == kDLBfloat ? 7 : 10);
  return dtype_.bits == 32 ? read<float>(element) : read<double>(element);
}

std::optional<std::string> Expected::difference(const char* got) const {
  constexpr size_t kBlock = 256;
  const size_t width = dtype_.bits / 8;
  for (size_t block = 0; block < size(); block += kBlock) {
    const size_t end = std::min(block + kBlock, size());
    if (std::memcmp(got + block, &bytes_[block], end - block) == 0) continue;
    for (size_t at = block; at < end; at += width) {
      if (std::memcmp(got + at, &bytes_[at], width) == 0) continue;
      if (!is_float(dtype_)) return cat("element ", at / width, " differs");
      const double is = value_at(got + at);
      const double want = value_at(&bytes_[at]);
      const bool is_close =
          std::isfinite(want) && std::abs(is - want) <= tolerance_ * (std::abs(want) + typical_);
      if (!is_close && !(std::isnan(is) && std::isnan(want)))
        return cat("element ", at / width, " is ", is, ", not ", want);
    }
  }
  return std::nullopt;
}

}  // namespace heddle::runner
