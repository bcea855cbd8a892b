#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "runtime/call.h"
#include "runtime/driver.h"

namespace heddle::rt {

/// A plan on the GPU. Each variant's PTX is loaded when a call first takes it, as a driver library,
/// which serves every context and device.
class CudaModule {
 public:
  explicit CudaModule(Plan plan);
  ~CudaModule();
  CudaModule(const CudaModule&) = delete;
  CudaModule& operator=(const CudaModule&) = delete;

  const Plan& plan() const { return plan_; }

  /// Returns the variant that it took.
  size_t call(const heddle_arg* args, size_t count, const Scratch& scratch, CUstream stream) const;

 private:
  struct Loaded {
    std::atomic<uint64_t> ready_devices{0};  // a bit each
    CUlibrary library = nullptr;
    std::vector<CUkernel> kernels;
    std::string jit_log;  // the driver may compile, and write here, as long as the library lives
  };

  void check_support(CUdevice device) const;
  void load(const Variant& variant, Loaded& loaded, CUdevice device) const;
  const Loaded& ready(size_t variant, CUdevice device) const;

  Plan plan_;
  mutable std::vector<Loaded> loaded_;
  mutable std::mutex loading_;
};

}  // namespace heddle::rt
