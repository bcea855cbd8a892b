#include "tests/runtime/stand_in/driver.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

namespace stand_in {

Machine& machine() {
  static Machine one;
  return one;
}

Seen& seen() {
  thread_local Seen own;
  return own;
}

}  // namespace stand_in

using stand_in::machine;
using stand_in::seen;

namespace {

// What the driver calls potentially unsafe during a capture.
CUresult unsafe() {
  if (machine().is_capturing == 0 || seen().capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
    return CUDA_SUCCESS;
  ++machine().spoiled_captures;
  return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult may_wait() {
  static const auto holds_gil =
      reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "PyGILState_Check"));
  ++machine().waits;
  if (holds_gil != nullptr && holds_gil() != 0) ++machine().waits_with_the_gil;
  return unsafe();
}

int shared_limit(int arch) {
  return (arch == 80 || arch == 87 ? 163 : arch >= 90 && arch < 120 ? 227 : 99) * 1024;
}

}  // namespace

extern "C" std::atomic<int>* stand_in_number(const char* name) {
#define NAMED(field)         \
  {                          \
    #field, &machine().field \
  }
  static const std::map<std::string, std::atomic<int>*> numbers{
      NAMED(live_libraries),     NAMED(launches),       NAMED(launch_device),
      NAMED(live_allocations),   NAMED(opened_devices), NAMED(waits),
      NAMED(waits_with_the_gil), NAMED(is_busy),        NAMED(is_capturing),
      NAMED(spoiled_captures)};
  return numbers.at(name);
}

// NOLINTBEGIN(readability-identifier-naming): cuda.h's names
struct CUlib_st {
  std::string start;
  char* log;
  size_t log_bytes;
};

CUresult cuInit(unsigned) {
  return CUDA_SUCCESS;
}
CUresult cuDriverGetVersion(int* version) {
  const char* given =
      std::getenv("STAND_IN_CUDA_VERSION");  // NOLINT(concurrency-mt-unsafe): only read
  *version = given != nullptr ? std::stoi(given) : 13000;
  return CUDA_SUCCESS;
}
CUresult cuGetErrorString(CUresult, const char** text) {
  *text = "the stand-in says no";
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  const int arch = machine().archs.at(device);
  *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? arch / 10 : arch % 10;
  if (which == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) *value = shared_limit(arch);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetName(char* name, int length, CUdevice) {
  std::snprintf(name, length, "Stand-in");
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  if (device > 1) return CUDA_ERROR_INVALID_DEVICE;
  *context = &machine().primary.at(device);
  machine().opened_devices |= 1 << device;
  return CUDA_SUCCESS;
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = seen().current;
  return CUDA_SUCCESS;
}
CUresult cuCtxGetDevice(CUdevice* device) {
  if (seen().current == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  *device = seen().current->device;
  return CUDA_SUCCESS;
}
CUresult cuCtxPushCurrent(CUcontext context) {
  seen().set_aside.at(seen().depth++) = std::exchange(seen().current, context);
  return CUDA_SUCCESS;
}
CUresult cuCtxPopCurrent(CUcontext*) {
  seen().current = seen().set_aside.at(--seen().depth);
  return CUDA_SUCCESS;
}
CUresult cuCtxSynchronize() {
  if (machine().is_capturing != 0) {
    ++machine().spoiled_captures;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  machine().is_busy = 0;
  return may_wait();
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option*, void** values,
                           unsigned, CUlibraryOption*, void**, unsigned) {
  const std::string start = static_cast<const char*>(image);
  *library =
      new CUlib_st{start, static_cast<char*>(values[0]), reinterpret_cast<size_t>(values[1])};
  machine().images.push_back(start);
  ++machine().live_libraries;
  return may_wait();
}
CUresult cuLibraryUnload(CUlibrary library) {
  delete library;
  --machine().live_libraries;
  return may_wait();
}
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char*) {
  *kernel = reinterpret_cast<CUkernel>(library);
  return CUDA_SUCCESS;
}
// As the real driver does, it compiles only now.
CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  *function = reinterpret_cast<CUfunction>(kernel);
  const auto* library = reinterpret_cast<CUlibrary>(kernel);
  if (library->start == machine().refused_image) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  if (machine().jit_error.empty()) return CUDA_SUCCESS;
  std::snprintf(library->log, library->log_bytes, "%s", machine().jit_error.c_str());
  return CUDA_ERROR_INVALID_PTX;
}
CUresult cuKernelSetAttribute(CUfunction_attribute, int, CUkernel, CUdevice) {
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction, void**, void**) {
  const int device = machine().launch_device = seen().current->device;
  if (static_cast<int>(config->sharedMemBytes) > shared_limit(machine().archs.at(device)))
    return CUDA_ERROR_INVALID_VALUE;
  seen().launch_shared_bytes = config->sharedMemBytes;
  seen().launch_context = seen().current;
  seen().launch_stream = config->hStream;
  ++machine().launches;
  return CUDA_SUCCESS;
}
CUresult cuMemsetD8Async(CUdeviceptr, unsigned char, size_t, CUstream) {
  return CUDA_SUCCESS;
}

// The GPU's memory is the host's, so that copies work.
CUresult cuMemAllocHost(void** memory, size_t bytes) {
  *memory = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  ++machine().live_allocations;
  return may_wait();
}
CUresult cuMemFreeHost(void* memory) {
  std::free(memory);
  --machine().live_allocations;
  return may_wait();
}
// NOLINTBEGIN(performance-no-int-to-ptr): the driver's addresses are integers
CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return cuMemAllocHost(reinterpret_cast<void**>(address), bytes);
}
CUresult cuMemFree(CUdeviceptr address) {
  return cuMemFreeHost(reinterpret_cast<void*>(address));
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  std::memcpy(reinterpret_cast<void*>(to), from, bytes);
  return may_wait();
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  std::memcpy(to, reinterpret_cast<void*>(from), bytes);
  return may_wait();
}
// NOLINTEND(performance-no-int-to-ptr)

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  *stream = new CUstream_st{seen().current};
  return CUDA_SUCCESS;
}
CUresult cuStreamDestroy(CUstream stream) {
  delete stream;
  return CUDA_SUCCESS;
}
CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  *context = stream != nullptr ? stream->context : seen().current;
  return CUDA_SUCCESS;
}
CUresult cuStreamSynchronize(CUstream) {
  return may_wait();
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  *status = stream != nullptr && machine().is_capturing != 0 ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                             : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, seen().capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  *event = nullptr;
  return CUDA_SUCCESS;
}
CUresult cuEventDestroy(CUevent) {
  return CUDA_SUCCESS;
}
CUresult cuEventRecord(CUevent, CUstream) {
  return CUDA_SUCCESS;
}
CUresult cuEventQuery(CUevent) {
  const CUresult result = unsafe();
  return result == CUDA_SUCCESS && machine().is_busy != 0 ? CUDA_ERROR_NOT_READY : result;
}

// No test needs these.
extern "C" CUresult refuse() {
  return CUDA_ERROR_NOT_SUPPORTED;
}
#define TEXT_OF(symbol) #symbol
#define REFUSED(name) asm(".globl " TEXT_OF(name) "\n.set " TEXT_OF(name) ", refuse");
#undef cuEventElapsedTime
REFUSED(cuEventElapsedTime)
REFUSED(cuLaunchKernel)
REFUSED(cuMemcpy)
REFUSED(cuMemcpyDtoD)
// NOLINTEND(readability-identifier-naming)
