#include "runtime/memory.h"

#include <algorithm>
#include <cstring>

#include "runtime/driver.h"
#include "runtime/text.h"

namespace heddle::rt {
namespace {

bool is_pinned(DLDevice place) {
  if (place.device_type != kDLCUDA && place.device_type != kDLCUDAHost) {
    fail(HEDDLE_ERROR_ARGUMENT, "memory must be on kDLCUDA or kDLCUDAHost, not on device type ",
         int{place.device_type});
  }
  return place.device_type == kDLCUDAHost;
}

CUdeviceptr address_of(const void* memory) {
  return reinterpret_cast<CUdeviceptr>(memory);
}

// Pinned memory serves every device, so any context will do, and none is opened beside it.
int device_for(DLDevice place) {
  return is_pinned(place) && current_device() >= 0 ? -1 : place.device_id;
}

// On a stream of its own, so that it waits for no other work and spoils no capture.
CUresult clear(const Driver& cuda, CUdeviceptr address, size_t bytes) {
  CUstream stream = nullptr;
  CUresult result = cuda.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  if (result != CUDA_SUCCESS) return result;
  result = cuda.cuMemsetD8Async(address, 0, bytes, stream);
  if (result == CUDA_SUCCESS) result = cuda.cuStreamSynchronize(stream);
  cuda.cuStreamDestroy(stream);
  return result;
}

}  // namespace

void* allocate(DLDevice place, size_t bytes) {
  const bool on_host = is_pinned(place);
  const ContextScope context(device_for(place));
  const BesideCapture relaxed;
  const Driver& cuda = driver();
  const std::string action =
      cat("allocate ", bytes, " bytes ", on_host ? "of pinned memory" : "on the GPU");
  bytes = std::max<size_t>(bytes, 1);
  if (on_host) {
    void* memory = nullptr;
    cuda.check(cuda.cuMemAllocHost(&memory, bytes), action.c_str());
    return std::memset(memory, 0, bytes);
  }
  CUdeviceptr address = 0;
  cuda.check(cuda.cuMemAlloc(&address, bytes), action.c_str());
  const CUresult cleared = clear(cuda, address, bytes);
  if (cleared != CUDA_SUCCESS) cuda.cuMemFree(address);
  cuda.check(cleared, action.c_str());
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers
  return reinterpret_cast<void*>(address);
}

void deallocate(DLDevice place, void* memory) {
  if (memory == nullptr) return;
  const bool on_host = is_pinned(place);
  const ContextScope context(device_for(place));
  const BesideCapture relaxed;
  const Driver& cuda = driver();
  cuda.check(on_host ? cuda.cuMemFreeHost(memory) : cuda.cuMemFree(address_of(memory)),
             "free memory");
}

void copy(int device, void* to, const void* from, size_t bytes) {
  const ContextScope context(device);
  synchronize(device);
  driver().check(driver().cuMemcpy(address_of(to), address_of(from), bytes), "copy memory");
  synchronize(device);
}

void synchronize(int device) {
  const ContextScope context(device);
  driver().check(driver().cuCtxSynchronize(), "finish the GPU's work");
}

}  // namespace heddle::rt
