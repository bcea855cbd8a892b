#include "runtime/images.h"

#include "runtime/architectures.h"
#include "runtime/driver.h"
#include "runtime/text.h"

namespace heddle::rt {
namespace {

constexpr std::string_view kDirective = ".version ";

// For a cubin of the GPU's generation that is no newer than the GPU.
bool runs_on(int cubin_arch, int gpu_arch) {
  return cubin_arch == gpu_arch ||
         (!architecture(cubin_arch).is_tegra && !architecture(gpu_arch).is_tegra);
}

}  // namespace

int ptx_version_of(std::string_view ptx) {
  const size_t at = ptx.find(kDirective);
  if (at == std::string_view::npos) return 0;
  std::istringstream in(std::string(ptx.substr(at + kDirective.size(), 5)));
  int major = 0, minor = 0;
  char dot = 0;
  return in >> major >> dot >> minor ? major * 10 + minor : 0;
}

std::string with_ptx_version(std::string ptx, int version) {
  const size_t at = ptx.find(kDirective) + kDirective.size();
  return ptx.replace(at, ptx.find('\n', at) - at, cat(version / 10, ".", version % 10));
}

// PTX 8.x came with CUDA 12.x, and 9.x with 13.x. CUDA 12.6 brought no new one.
int cuda_version_for_ptx(int ptx_version) {
  const int major = ptx_version / 10 + 4, minor = ptx_version % 10;
  return major * 1000 + (major == 12 && minor >= 6 ? minor + 1 : minor) * 10;
}

int ptx_version_for_cuda(int cuda_version) {
  const int major = cuda_version / 1000, minor = cuda_version % 1000 / 10;
  return (major - 4) * 10 + (major == 12 && minor >= 6 ? minor - 1 : minor);
}

std::vector<const std::string*> usable_images(const Plan& plan, const Code& code, int gpu_arch,
                                              int driver_version) {
  const auto compiler_version = static_cast<int>(plan.cuda_version);
  std::vector<const std::string*> images;
  // A cubin needs a driver of its compiler's major version, but of no minor one.
  if (driver_version / 1000 >= compiler_version / 1000) {
    for (int arch = gpu_arch; arch >= gpu_arch / 10 * 10; --arch) {
      for (const Cubin& cubin : code.cubins) {
        if (static_cast<int>(cubin.arch) == arch && runs_on(arch, gpu_arch))
          images.push_back(&cubin.bytes);
      }
    }
  }
  const bool is_gpu_too_old = gpu_arch < static_cast<int64_t>(plan.arch);
  const int needed = cuda_version_for_ptx(ptx_version_of(code.ptx));
  if (!is_gpu_too_old && driver_version >= needed) images.push_back(&code.ptx);
  if (!images.empty()) return images;
  if (is_gpu_too_old) {
    fail(HEDDLE_ERROR_DRIVER, plan.name, " was compiled for sm_", plan.arch,
         " and later, but the GPU is sm_", gpu_arch);
  }
  fail(HEDDLE_ERROR_DRIVER, plan.name, " was compiled by CUDA ",
       cuda_version_text(compiler_version), ", but the driver supports only CUDA ",
       cuda_version_text(driver_version), "; update it to one for CUDA ", cuda_version_text(needed),
       ", or compile again for an older architecture or with an older NVRTC");
}

}  // namespace heddle::rt
