#include "dsl/codegen/nvrtc.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>
#include <mutex>
#include <vector>

#include "dsl/codegen/prelude.h"
#include "dsl/support/cache.h"
#include "runtime/driver.h"
#include "runtime/text.h"

namespace heddle::codegen {
namespace {

// No contraction into fma, so that every target rounds at the same places.
constexpr std::array kOptions{"--std=c++17", "--fmad=false", "--minimal", "-w"};

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) fail(HEDDLE_ERROR_BUILD, "NVRTC: ", nvrtcGetErrorString(result));
}

// NVRTC opens this library by its bare name, which fails in NVIDIA's wheel unless it is open
// already.
void open_builtins_beside_nvrtc() {
  Dl_info nvrtc{};
  if (dladdr(reinterpret_cast<void*>(nvrtcVersion), &nvrtc) == 0) return;
  const std::string name = "libnvrtc-builtins.so." + rt::cuda_version_text(nvrtc_version());
  dlopen(std::filesystem::path(nvrtc.dli_fname).replace_filename(name).c_str(), RTLD_LAZY);
}

class Program {
 public:
  Program(const std::string& kernels, const std::vector<std::string>& extra_options) {
    static std::once_flag once;
    std::call_once(once, open_builtins_beside_nvrtc);
    const std::string source = kDevicePrelude + kernels;
    nvrtcProgram created = nullptr;
    check(nvrtcCreateProgram(&created, source.c_str(), "heddle.cu", 0, nullptr, nullptr));
    program_.reset(created);
    std::vector<const char*> options(kOptions.begin(), kOptions.end());
    for (const std::string& option : extra_options) options.push_back(option.c_str());
    if (nvrtcCompileProgram(created, static_cast<int>(options.size()), options.data()) !=
        NVRTC_SUCCESS) {
      fail(HEDDLE_ERROR_INTERNAL, "NVRTC refused the generated source:\n", log());
    }
  }

  std::string log() const { return text(nvrtcGetProgramLogSize, nvrtcGetProgramLog); }
  std::string ptx() const { return text(nvrtcGetPTXSize, nvrtcGetPTX); }
  std::string cubin() const { return bytes(nvrtcGetCUBINSize, nvrtcGetCUBIN); }

 private:
  struct Destroy {
    void operator()(nvrtcProgram program) const { nvrtcDestroyProgram(&program); }
  };

  std::string bytes(decltype(nvrtcGetPTXSize)* get_size, decltype(nvrtcGetPTX)* get) const {
    size_t size = 0;
    check(get_size(program_.get(), &size));
    std::string all(size, '\0');
    check(get(program_.get(), all.data()));
    return all;
  }

  std::string text(decltype(nvrtcGetPTXSize)* get_size, decltype(nvrtcGetPTX)* get) const {
    const std::string all = bytes(get_size, get);
    return all.substr(0, all.find('\0'));
  }

  std::unique_ptr<std::remove_pointer_t<nvrtcProgram>, Destroy> program_;
};

// ptxas 13.0 takes a choice between 1 and -0 for one between 1 and 0. Only NVRTC's folding shows
// where one arises, and choosing by bits everywhere would keep it from predicating instructions.
Program without_lost_signs(const std::string& kernels, std::vector<std::string> options) {
  Program program(kernels, options);
  const std::string ptx = program.ptx();
  if (ptx.find("0f3F800000, 0f80000000") == std::string::npos &&
      ptx.find("0f80000000, 0f3F800000") == std::string::npos)
    return program;
  options.emplace_back("-DHEDDLE_CHOOSE=choose_bits");
  return {kernels, options};
}

std::string key_of(const std::string& kernels, const std::string& option) {
  return cat("nvrtc ", nvrtc_version(), " ", join(kOptions, " "), " ", option, "\n", kDevicePrelude,
             kernels);
}

// In rising order.
std::vector<int> known_archs() {
  int count = 0;
  check(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check(nvrtcGetSupportedArchs(known.data()));
  return {std::lower_bound(known.begin(), known.end(), 80), known.end()};
}

// The number that ends just before `label`, after position `from`.
int number_before(const std::string& log, const char* label, size_t from) {
  const size_t end = log.find(label, from);
  return end == std::string::npos ? 0 : std::stoi(log.substr(log.rfind(' ', end - 1), 12));
}

}  // namespace

int nvrtc_version() {
  int major = 0;
  int minor = 0;
  check(nvrtcVersion(&major, &minor));
  return major * 1000 + minor * 10;
}

int newest_arch_for(int arch) {
  const std::vector<int> known = known_archs();
  return *(std::upper_bound(known.begin(), known.end(), arch) - 1);
}

void check_arch(int arch) {
  const std::vector<int> known = known_archs();
  if (std::count(known.begin(), known.end(), arch) == 0) {
    fail(HEDDLE_ERROR_BUILD, "cannot build for sm_", arch, "; the choices are sm_",
         join(known, ", sm_"));
  }
}

std::string compile_to_ptx(const std::string& kernels, int arch) {
  const std::string option = cat("--gpu-architecture=compute_", arch);
  return cached(key_of(kernels, option),
                [&] { return CacheEntry{without_lost_signs(kernels, {option}).ptx()}; })[0];
}

Assembled assemble(const std::string& kernels, int arch) {
  const std::string option = cat("--gpu-architecture=sm_", arch);
  const CacheEntry entry = cached(key_of(kernels, option), [&] {
    const Program program = without_lost_signs(kernels, {option, "--no-cache"});
    return CacheEntry{program.ptx(), program.cubin()};
  });
  return {entry[0], entry[1]};
}

std::map<std::string, Resources> measure_resources(const std::string& kernels, int arch) {
  const std::string log =
      Program(kernels, {cat("--gpu-architecture=sm_", arch), "--ptxas-options=-v", "--no-cache"})
          .log();
  const std::string heading = "Compiling entry function '";
  std::map<std::string, Resources> found;
  for (size_t at = log.find(heading); at != std::string::npos; at = log.find(heading, at)) {
    at += heading.size();
    found[log.substr(at, log.find('\'', at) - at)] = {
        number_before(log, " registers", at), number_before(log, " bytes spill stores", at)};
  }
  return found;
}

}  // namespace heddle::codegen
