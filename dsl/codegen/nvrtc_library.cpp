#include "dsl/codegen/nvrtc_library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "runtime/architectures.h"
#include "runtime/driver.h"
#include "runtime/text.h"

namespace heddle::codegen {
namespace {

void bind_to(const char* path, NvrtcLibrary& functions) {
  void* library = dlopen(path, RTLD_NOW);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps dlerror's text for each thread
  if (library == nullptr) fail(HEDDLE_ERROR_BUILD, "cannot open HEDDLE_NVRTC: ", dlerror());
  const auto bind = [&](auto& function, const char* symbol) {
    function = reinterpret_cast<std::decay_t<decltype(function)>>(dlsym(library, symbol));
    if (function == nullptr)
      fail(HEDDLE_ERROR_BUILD, "HEDDLE_NVRTC names ", path, ", which lacks ", symbol);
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
  const char* path = std::getenv("HEDDLE_NVRTC");  // NOLINT(concurrency-mt-unsafe): only read
  if (path != nullptr && *path != '\0') bind_to(path, library);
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
