#include "dsl/codegen/nvrtc.h"

#include <algorithm>
#include <memory>
#include <set>
#include <vector>

#include "dsl/codegen/nvrtc_library.h"
#include "dsl/codegen/prelude.h"
#include "dsl/support/cache.h"
#include "runtime/architectures.h"
#include "runtime/driver.h"
#include "runtime/images.h"
#include "runtime/text.h"

namespace heddle::codegen {
namespace {

void check(nvrtcResult result) {
  nvrtc().check(result);
}

std::vector<std::string> options_for(const std::string& architecture) {
  // No contraction into fma, so that every target rounds at the same places.
  std::vector<std::string> options{"--std=c++17", "--fmad=false", "-w",
                                   "--gpu-architecture=" + architecture};
  if (nvrtc_version() >= 12040) options.emplace_back("--minimal");
  // Its own cache would start the driver, and skip ptxas and its report.
  if (nvrtc_version() >= 12090) options.emplace_back("--no-cache");
  return options;
}

// NVRTC gives its own version, which older drivers refuse. The kernels use nothing that their
// architecture's first version lacks, but for one hint. tests/python/cuda12.py holds them to that.
std::string with_oldest_version(std::string ptx, int arch) {
  const int oldest = rt::architecture(arch).ptx_version;
  if (rt::ptx_version_of(ptx) <= oldest) return ptx;
  constexpr std::string_view kHintOf83 = ".pragma \"used_bytes_mask";
  for (size_t at = 0; oldest < 83 && (at = ptx.find(kHintOf83, at)) != std::string::npos;)
    ptx.erase(at, ptx.find(';', at) + 1 - at);
  return rt::with_ptx_version(std::move(ptx), oldest);
}

class Program {
 public:
  Program(const std::string& kernels, const std::vector<std::string>& options) {
    const std::string source = kDevicePrelude + kernels;
    nvrtcProgram created = nullptr;
    check(nvrtc().nvrtcCreateProgram(&created, source.c_str(), "heddle.cu", 0, nullptr, nullptr));
    program_.reset(created);
    std::vector<const char*> words;
    for (const std::string& option : options) words.push_back(option.c_str());
    if (nvrtc().nvrtcCompileProgram(created, static_cast<int>(words.size()), words.data()) !=
        NVRTC_SUCCESS) {
      fail(HEDDLE_ERROR_INTERNAL, "NVRTC refused the generated source:\n", log());
    }
  }

  std::string log() const {
    return text(nvrtc().nvrtcGetProgramLogSize, nvrtc().nvrtcGetProgramLog);
  }
  std::string ptx() const { return text(nvrtc().nvrtcGetPTXSize, nvrtc().nvrtcGetPTX); }
  std::string cubin() const { return bytes(nvrtc().nvrtcGetCUBINSize, nvrtc().nvrtcGetCUBIN); }

 private:
  struct Destroy {
    void operator()(nvrtcProgram program) const { nvrtc().nvrtcDestroyProgram(&program); }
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

// Where x is half of an i64, ptxas makes b + (-x >> k) one instruction, which gives b - (x >> k).
// It leaves ~(x - 1) alone.
std::string without_shifted_negations(std::string ptx) {
  constexpr std::string_view kShift = "shr.s32 \t", kNegation = "neg.s32 \t";
  std::set<std::string> shifted;
  for (size_t at = 0; (at = ptx.find(kShift, at)) != std::string::npos;) {
    at = ptx.find(", ", at) + 2;
    shifted.insert(ptx.substr(at, ptx.find(',', at) - at));
  }
  for (size_t at = 0; (at = ptx.find(kNegation, at)) != std::string::npos; ++at) {
    const size_t first = at + kNegation.size(), end = ptx.find(';', at);
    const std::string operands = ptx.substr(first, end - first);
    const std::string result = operands.substr(0, operands.find(','));
    if (shifted.count(result) == 0) continue;
    ptx.replace(at, end - at,
                cat("add.s32 \t", operands, ", -1;\n\tnot.b32 \t", result, ", ", result));
  }
  return ptx;
}

std::string key_of(const std::string& kernels, const std::vector<std::string>& options) {
  return cat("nvrtc ", nvrtc_version(), " ", join(options, " "), "\n", kDevicePrelude, kernels);
}

// In rising order.
std::vector<int> known_archs() {
  int count = 0;
  check(nvrtc().nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check(nvrtc().nvrtcGetSupportedArchs(known.data()));
  return {std::lower_bound(known.begin(), known.end(), 80), known.end()};
}

// The number that ends just before `label`, after position `from`.
int number_before(const std::string& log, const char* label, size_t from) {
  const size_t end = log.find(label, from);
  return end == std::string::npos ? 0 : std::stoi(log.substr(log.rfind(' ', end - 1), 12));
}

}  // namespace

int nvrtc_version() {
  return nvrtc().version;
}

int newest_arch_for(int arch) {
  const std::vector<int> known = known_archs();
  return *(std::upper_bound(known.begin(), known.end(), arch) - 1);
}

void check_arch(int arch) {
  const std::vector<int> known = known_archs();
  if (std::count(known.begin(), known.end(), arch) == 0) {
    fail(HEDDLE_ERROR_BUILD, "cannot build for sm_", arch, " with NVRTC ",
         rt::cuda_version_text(nvrtc_version()), "; the choices are sm_", join(known, ", sm_"));
  }
}

std::string compile_to_ptx(const std::string& kernels, int arch) {
  const std::vector<std::string> options = options_for(cat("compute_", arch));
  const CacheEntry entry = cached(key_of(kernels, options), [&] {
    return CacheEntry{without_lost_signs(kernels, options).ptx()};
  });
  return with_oldest_version(without_shifted_negations(entry[0]), arch);
}

Assembled assemble(const std::string& kernels, int arch) {
  const std::vector<std::string> options = options_for(cat("sm_", arch));
  const CacheEntry entry = cached(key_of(kernels, options), [&] {
    const Program program = without_lost_signs(kernels, options);
    return CacheEntry{program.ptx(), program.cubin()};
  });
  const std::string ptx = without_shifted_negations(entry[0]);
  return {with_oldest_version(ptx, arch), ptx == entry[0] ? entry[1] : ""};
}

std::map<std::string, Resources> measure_resources(const std::string& kernels, int arch) {
  std::vector<std::string> options = options_for(cat("sm_", arch));
  options.emplace_back("--ptxas-options=-v");
  const std::string log = Program(kernels, options).log();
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
