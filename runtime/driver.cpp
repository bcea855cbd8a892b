#include "runtime/driver.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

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
    function = reinterpret_cast<std::decay_t<decltype(function)>>(dlsym(library, symbol));
    if (function == nullptr) missing = symbol;
  };
#define HEDDLE_BIND(name) bind(cuda.name, HEDDLE_SYMBOL(name));
  HEDDLE_DRIVER_FUNCTIONS(HEDDLE_BIND)
#undef HEDDLE_BIND
  if (cuda.cuDriverGetVersion != nullptr) cuda.cuDriverGetVersion(&cuda.version);
  if (missing != nullptr) {
    fail(HEDDLE_ERROR_DRIVER, "the NVIDIA driver is too old: it supports CUDA ",
         cuda_version_text(cuda.version), " and lacks ", missing, "; Heddle needs CUDA ",
         cuda_version_text(CUDA_VERSION));
  }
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

ContextScope::ContextScope(int device_id) : cuda_(driver()) {
  CUcontext current = nullptr;
  cuda_.check(cuda_.cuCtxGetCurrent(&current), "get the current context");
  if (current == nullptr) {
    device_ = std::max(device_id, 0);
    cuda_.check(cuda_.cuCtxPushCurrent(primary_context(cuda_, device_)), "enter the context");
    pushed_ = true;
    return;
  }
  cuda_.check(cuda_.cuCtxGetDevice(&device_), "get the current device");
  if (device_id >= 0 && device_id != device_) {
    fail(HEDDLE_ERROR_ARGUMENT, "the tensors are on device ", device_id,
         ", but the current CUDA context is on device ", device_);
  }
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (pushed_) cuda_.cuCtxPopCurrent(&popped);
}

}  // namespace heddle::rt
