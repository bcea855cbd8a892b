#include "runtime/driver.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "runtime/architectures.h"
#include "runtime/text.h"

namespace heddle::rt {
namespace {

// Two steps, so that cuda.h's macros first turn cuMemAlloc into cuMemAlloc_v2.
#define HEDDLE_SYMBOL_TEXT(name) #name
#define HEDDLE_SYMBOL(name) HEDDLE_SYMBOL_TEXT(name)

Driver open_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps dlerror's text for each thread
    fail(HEDDLE_ERROR_DRIVER, "no NVIDIA driver was found (", dlerror(), ")");
  }
  Driver cuda;
  const char* missing = nullptr;
  const auto bind = [&](auto& function, const char* symbol) {
    if (function == nullptr)
      function = reinterpret_cast<std::decay_t<decltype(function)>>(dlsym(library, symbol));
    return function != nullptr;
  };
  // Its second form came with CUDA 12.8.
  if (!bind(cuda.cuEventElapsedTime, "cuEventElapsedTime_v2"))
    bind(cuda.cuEventElapsedTime, "cuEventElapsedTime");
#define HEDDLE_BIND(name) \
  if (!bind(cuda.name, HEDDLE_SYMBOL(name))) missing = HEDDLE_SYMBOL(name);
  HEDDLE_DRIVER_FUNCTIONS(HEDDLE_BIND)
#undef HEDDLE_BIND
  if (cuda.cuDriverGetVersion != nullptr) cuda.cuDriverGetVersion(&cuda.version);
  if (cuda.version < kLeastCudaVersion) {
    fail(HEDDLE_ERROR_DRIVER, "the NVIDIA driver is too old: it supports CUDA ",
         cuda_version_text(cuda.version), ", and Heddle needs CUDA ",
         cuda_version_text(kLeastCudaVersion));
  }
  if (missing != nullptr) fail(HEDDLE_ERROR_DRIVER, "the NVIDIA driver lacks ", missing);
  cuda.check(cuda.cuInit(0), "start the NVIDIA driver");
  return cuda;
}

// Retained once and kept, as the CUDA runtime does: the last release would free all its memory.
CUcontext primary_context(const Driver& cuda, CUdevice device) {
  static std::mutex mutex;
  static std::map<CUdevice, CUcontext> contexts;
  const std::scoped_lock lock(mutex);
  CUcontext& context = contexts[device];
  if (context == nullptr) {
    cuda.check(cuda.cuDevicePrimaryCtxRetain(&context, device), "open the tensors' device");
  }
  return context;
}

}  // namespace

std::string Driver::name(CUdevice device) const {
  std::array<char, 256> text{};
  check(cuDeviceGetName(text.data(), text.size() - 1, device), "ask for the GPU's name");
  return text.data();
}

std::string Driver::describe(CUresult result) const {
  const char* text = nullptr;
  cuGetErrorString(result, &text);
  return cat(text != nullptr ? text : "unknown error", " (CUDA error ", int{result}, ")");
}

void Driver::check(CUresult result, const char* action) const {
  if (result != CUDA_SUCCESS)
    fail(HEDDLE_ERROR_DRIVER, "could not ", action, ": ", describe(result));
}

int Driver::attribute(CUdevice_attribute which, CUdevice device) const {
  int value = 0;
  check(cuDeviceGetAttribute(&value, which, device), "query the GPU");
  return value;
}

int Driver::arch(CUdevice device) const {
  return attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device) * 10 +
         attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
}

const Driver& driver() {
  static const Driver opened = open_driver();
  return opened;
}

std::string cuda_version_text(int version) {
  return cat(version / 1000, ".", version % 1000 / 10);
}

int current_device() {
  const Driver& cuda = driver();
  CUcontext current = nullptr;
  cuda.check(cuda.cuCtxGetCurrent(&current), "get the current context");
  CUdevice device = -1;
  if (current != nullptr) cuda.check(cuda.cuCtxGetDevice(&device), "get the current device");
  return device;
}

ContextScope::ContextScope(int device_id) : cuda_(driver()), device_(current_device()) {
  if (device_ >= 0 && (device_id < 0 || device_id == device_)) return;
  cuda_.check(cuda_.cuCtxGetCurrent(&set_aside_), "get the current context");
  device_ = std::max(device_id, 0);
  cuda_.check(cuda_.cuCtxPushCurrent(primary_context(cuda_, device_)), "enter the context");
  pushed_ = true;
}

void ContextScope::check_stream(CUstream stream) const {
  if (set_aside_ == nullptr) return;
  CUcontext owner = nullptr;
  cuda_.check(cuda_.cuStreamGetCtx(stream, &owner), "find the stream's context");
  if (owner == set_aside_) {
    fail(HEDDLE_ERROR_ARGUMENT, "the tensors are on device ", device_,
         ", but the stream is of another device");
  }
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (pushed_) cuda_.cuCtxPopCurrent(&popped);
}

}  // namespace heddle::rt
