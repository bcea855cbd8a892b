// The CUDA driver, opened at run time so that programs start on machines without one.
#pragma once

#include <cuda.h>

#include <string>

namespace heddle::rt {

#define HEDDLE_DRIVER_FUNCTIONS(X) \
  X(cuCtxGetCurrent)               \
  X(cuCtxGetDevice)                \
  X(cuCtxPopCurrent)               \
  X(cuCtxPushCurrent)              \
  X(cuCtxSynchronize)              \
  X(cuDeviceGetAttribute)          \
  X(cuDeviceGetName)               \
  X(cuDevicePrimaryCtxRetain)      \
  X(cuDriverGetVersion)            \
  X(cuEventCreate)                 \
  X(cuEventDestroy)                \
  X(cuEventElapsedTime)            \
  X(cuEventQuery)                  \
  X(cuEventRecord)                 \
  X(cuGetErrorString)              \
  X(cuInit)                        \
  X(cuKernelGetFunction)           \
  X(cuKernelSetAttribute)          \
  X(cuLaunchKernel)                \
  X(cuLaunchKernelEx)              \
  X(cuLibraryGetKernel)            \
  X(cuLibraryLoadData)             \
  X(cuLibraryUnload)               \
  X(cuMemAlloc)                    \
  X(cuMemAllocHost)                \
  X(cuMemFree)                     \
  X(cuMemFreeHost)                 \
  X(cuMemcpy)                      \
  X(cuMemcpyDtoD)                  \
  X(cuMemcpyDtoH)                  \
  X(cuMemcpyHtoD)                  \
  X(cuMemsetD8Async)               \
  X(cuStreamCreate)                \
  X(cuStreamDestroy)               \
  X(cuStreamGetCtx)                \
  X(cuStreamIsCapturing)           \
  X(cuStreamSynchronize)           \
  X(cuThreadExchangeStreamCaptureMode)

struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declared name
#define HEDDLE_DECLARE(name) decltype(&::name) name = nullptr;
  HEDDLE_DRIVER_FUNCTIONS(HEDDLE_DECLARE)
#undef HEDDLE_DECLARE

  int version = 0;

  std::string describe(CUresult result) const;
  /// Throws unless `result` is success. `action` completes "could not ...".
  void check(CUresult result, const char* action) const;
  int attribute(CUdevice_attribute which, CUdevice device) const;
  /// 90 for sm_90.
  int arch(CUdevice device) const;
  std::string name(CUdevice device) const;
};

/// Throws, with the cause, when there is no driver or no GPU.
const Driver& driver();

/// "13.0" for 13000.
std::string cuda_version_text(int version);

/// The device of this thread's context, or -1 if it has none.
int current_device();

/// Keeps the caller's context if it is on the device, and else makes the device's primary one
/// current while it lives.
class ContextScope {
 public:
  /// A negative `device_id` takes whichever device is current, or else the first.
  explicit ContextScope(int device_id);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

  CUdevice device() const { return device_; }
  /// Throws if `stream` is of the context that was set aside, where the driver would then launch.
  void check_stream(CUstream stream) const;

 private:
  const Driver& cuda_;
  CUdevice device_;
  CUcontext set_aside_ = nullptr;
  bool pushed_ = false;
};

/// Lets this thread allocate, free and unload while a graph is captured, which would else spoil the
/// capture.
class BesideCapture {
 public:
  BesideCapture() { cuda_.cuThreadExchangeStreamCaptureMode(&mode_); }
  ~BesideCapture() { cuda_.cuThreadExchangeStreamCaptureMode(&mode_); }
  BesideCapture(const BesideCapture&) = delete;
  BesideCapture& operator=(const BesideCapture&) = delete;

 private:
  const Driver& cuda_ = driver();
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace heddle::rt
