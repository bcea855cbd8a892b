// Device memory and timing for those who measure. The runtime's own library does not hold them.
#pragma once

#include <array>
#include <functional>

#include "runtime/driver.h"

namespace heddle::rt {

class DeviceMemory {
 public:
  explicit DeviceMemory(size_t bytes);
  ~DeviceMemory() { driver().cuMemFree(address_); }
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;

  CUdeviceptr address() const { return address_; }
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers
  void* pointer() const { return reinterpret_cast<void*>(address_); }

 private:
  CUdeviceptr address_ = 0;
};

/// Times work on the default stream with a cold L2. It empties the cache by reading, so that no
/// write-back falls into the timed span, and that read keeps the GPU busy while the host queues the
/// work.
class Stopwatch {
 public:
  Stopwatch();
  ~Stopwatch();
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;

  double microseconds(const std::function<void()>& work);
  /// Read plus written, by a large copy.
  double copy_bytes_per_microsecond();

 private:
  static constexpr size_t kFillerBytes = size_t{1} << 30;

  void check(CUresult result) const { cuda_.check(result, "time the call"); }

  const Driver& cuda_ = driver();
  DeviceMemory filler_{kFillerBytes};
  CUlibrary library_ = nullptr;
  CUkernel evict_ = nullptr;
  std::array<CUevent, 2> events_{};
};

}  // namespace heddle::rt
