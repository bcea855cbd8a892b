#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "runtime/call.h"
#include "runtime/driver.h"

namespace heddle::rt {

/// A plan on the GPU. Each kernel is loaded when a call first needs it, as a driver library, which
/// serves every context.
class CudaModule {
 public:
  explicit CudaModule(Plan plan);
  ~CudaModule();
  CudaModule(const CudaModule&) = delete;
  CudaModule& operator=(const CudaModule&) = delete;

  const Plan& plan() const { return plan_; }

  void preload(int device_id) const;
  /// Returns the variant that it took.
  size_t call(const heddle_arg* args, size_t count, const Scratch& scratch, CUstream stream) const;
  size_t call(Call& call, const Scratch& scratch, CUstream stream) const;

 private:
  using Kernels = std::vector<CUkernel>;  // for each launch of a variant
  struct Library {
    CUlibrary handle = nullptr;
    std::string jit_log;  // the driver may compile, and write here, as long as the library lives
  };
  static constexpr size_t kQuickDevices = 16;

  void check_can_pass_over(size_t variant, int64_t shared_bytes, CUdevice device) const;
  CUresult try_image(const std::string& image, const Code& code, CUdevice device,
                     CUkernel& kernel) const;
  CUkernel load(const Code& code, CUdevice device) const;
  const Kernels& ready(size_t variant, CUdevice device) const;

  Plan plan_;
  mutable std::mutex loading_;
  mutable std::map<const std::string*, Library> libraries_;  // by their PTX or cubin
  mutable std::map<const Code*, std::string> newer_ptx_;
  mutable std::map<std::pair<size_t, CUdevice>, Kernels> kernels_;
  mutable std::vector<std::atomic<const Kernels*>> quick_;  // the same, without the lock
};

}  // namespace heddle::rt
