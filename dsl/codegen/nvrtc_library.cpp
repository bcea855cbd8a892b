#include "dsl/codegen/nvrtc_library.h"

#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include "runtime/architectures.h"
#include "runtime/driver.h"
#include "runtime/text.h"

namespace heddle::codegen {
namespace {

void* open_library() {
  // NOLINTBEGIN(concurrency-mt-unsafe): nothing here sets it, and dlerror's text is each thread's
  if (const char* path = std::getenv("HEDDLE_NVRTC"); path != nullptr && *path != '\0') {
    if (void* library = dlopen(path, RTLD_NOW)) return library;
    fail(HEDDLE_ERROR_BUILD, "cannot open HEDDLE_NVRTC: ", dlerror());
  }
  // NOLINTEND(concurrency-mt-unsafe)
  constexpr std::array<std::pair<const char*, int>, 6> kPlaces{{
      {"libnvrtc.so.13", RTLD_NOLOAD},
      {"libnvrtc.so.12", RTLD_NOLOAD},
      // NVIDIA's wheels, which PyTorch brings, as seen from Heddle's.
      {"$ORIGIN/../../nvidia/cu13/lib/libnvrtc.so.13", 0},
      {"$ORIGIN/../../nvidia/cuda_nvrtc/lib/libnvrtc.so.12", 0},
      {"libnvrtc.so.13", 0},
      {"libnvrtc.so.12", 0},
  }};
  for (const auto& [name, mode] : kPlaces) {
    if (void* library = dlopen(name, RTLD_NOW | mode)) return library;
  }
  fail(HEDDLE_ERROR_BUILD,
       "building for a GPU needs NVRTC 12 or 13, and none was found; run `pip install "
       "nvidia-cuda-nvrtc`, or set HEDDLE_NVRTC to the path of a libnvrtc.so");
}

void bind_to(void* library, NvrtcLibrary& functions) {
  const auto bind = [&](auto& function, const char* symbol) {
    function = reinterpret_cast<std::decay_t<decltype(function)>>(dlsym(library, symbol));
    if (function == nullptr)
      fail(HEDDLE_ERROR_BUILD, "the library that should be NVRTC lacks ", symbol);
  };
#define HEDDLE_BIND(name) bind(functions.name, #name);
  HEDDLE_NVRTC_FUNCTIONS(HEDDLE_BIND)
#undef HEDDLE_BIND
}

// NVRTC opens this library by its bare name, which fails in NVIDIA's wheel unless it is open
// already.
void open_builtins_beside(const NvrtcLibrary& library) {
  Dl_info found{};
  if (dladdr(reinterpret_cast<void*>(library.nvrtcVersion), &found) == 0) return;
  const std::string name = "libnvrtc-builtins.so." + rt::cuda_version_text(library.version);
  dlopen(std::filesystem::path(found.dli_fname).replace_filename(name).c_str(), RTLD_LAZY);
}

NvrtcLibrary open_nvrtc() {
  NvrtcLibrary library;
  bind_to(open_library(), library);
  int major = 0, minor = 0;
  library.check(library.nvrtcVersion(&major, &minor));
  library.version = major * 1000 + minor * 10;
  if (library.version < rt::kLeastCudaVersion) {
    fail(HEDDLE_ERROR_BUILD, "NVRTC is of CUDA ", rt::cuda_version_text(library.version),
         ", but Heddle needs ", rt::cuda_version_text(rt::kLeastCudaVersion), " or later");
  }
  open_builtins_beside(library);
  return library;
}

}  // namespace

void NvrtcLibrary::check(nvrtcResult result) const {
  if (result != NVRTC_SUCCESS) fail(HEDDLE_ERROR_BUILD, "NVRTC: ", nvrtcGetErrorString(result));
}

const NvrtcLibrary& nvrtc() {
  static const NvrtcLibrary opened = open_nvrtc();
  return opened;
}

}  // namespace heddle::codegen
