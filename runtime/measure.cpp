#include "runtime/measure.h"

#include <algorithm>

#include "runtime/text.h"

namespace heddle::rt {
namespace {

constexpr unsigned kThreads = 256;

// Each thread reads 16 bytes. The store never happens, but keeps the load.
constexpr const char* kEvict = R"(.version 7.0
.target sm_80
.address_size 64
.visible .entry evict(.param .u64 data) {
  .reg .b32 block, thread, a, b, c, d;
  .reg .b64 address, offset;
  .reg .pred found;
  ld.param.u64 address, [data];
  mov.u32 block, %ctaid.x;
  mov.u32 thread, %tid.x;
  mad.lo.u32 thread, block, 256, thread;
  mul.wide.u32 offset, thread, 16;
  add.u64 address, address, offset;
  ld.global.v4.b32 {a, b, c, d}, [address];
  lop3.b32 a, a, b, c, 0x96;
  xor.b32 a, a, d;
  setp.eq.b32 found, a, 0x600DF00D;
  @found st.global.b32 [address], a;
  ret;
})";

}  // namespace

DeviceMemory::DeviceMemory(size_t bytes) {
  driver().check(driver().cuMemAlloc(&address_, std::max<size_t>(bytes, 1)),
                 cat("allocate ", bytes, " bytes on the GPU").c_str());
}

Stopwatch::Stopwatch() {
  check(cuda_.cuLibraryLoadData(&library_, kEvict, nullptr, nullptr, 0, nullptr, nullptr, 0));
  check(cuda_.cuLibraryGetKernel(&evict_, library_, "evict"));
  for (CUevent& event : events_) check(cuda_.cuEventCreate(&event, CU_EVENT_DEFAULT));
}

Stopwatch::~Stopwatch() {
  for (CUevent event : events_) cuda_.cuEventDestroy(event);
  cuda_.cuLibraryUnload(library_);
}

double Stopwatch::microseconds(const std::function<void()>& work) {
  CUdeviceptr data = filler_.address();
  std::array<void*, 1> arguments{&data};
  check(cuda_.cuLaunchKernel(reinterpret_cast<CUfunction>(evict_), kFillerBytes / 16 / kThreads, 1,
                             1, kThreads, 1, 1, 0, nullptr, arguments.data(), nullptr));
  check(cuda_.cuEventRecord(events_[0], nullptr));
  work();
  check(cuda_.cuEventRecord(events_[1], nullptr));
  check(cuda_.cuCtxSynchronize());
  float milliseconds = 0;
  check(cuda_.cuEventElapsedTime(&milliseconds, events_[0], events_[1]));
  return milliseconds * 1e3;
}

double Stopwatch::copy_bytes_per_microsecond() {
  const DeviceMemory copy(kFillerBytes);
  std::array<double, 5> times{};
  for (double& time : times)
    time = microseconds(
        [&] { check(cuda_.cuMemcpyDtoD(copy.address(), filler_.address(), kFillerBytes)); });
  std::sort(times.begin(), times.end());
  return 2.0 * kFillerBytes / times[times.size() / 2];
}

}  // namespace heddle::rt
