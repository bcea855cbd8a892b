#include "dsl/execute/cpu_backend.h"

#include <chrono>
#include <cstring>
#include <mutex>

#include "dsl/codegen/cpu_jit.h"

namespace heddle::execute {
namespace {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(std::vector<std::vector<lower::CpuKernel>> kernels)
      : kernels_(std::move(kernels)) {}

  void call(const rt::Plan& plan, const std::vector<heddle_arg>& args,
            Report& report) const override {
    rt::Call call(plan, args.data(), args.size());
    HostScratch scratch(call.workspace_bytes());
    report.variant = call.prepare(kDLCPU, scratch.view());
    Launcher launcher(*this);
    call.run(launcher);
    rt::check_status(plan, scratch.status());
    if (!report.wants_time) return;
    report.microseconds = median_time([&] {
      const auto start = std::chrono::steady_clock::now();
      call.run(launcher);
      return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
          .count();
    });
  }

 private:
  class Launcher final : public rt::Executor {
   public:
    explicit Launcher(const CpuBackend& backend) : backend_(backend) {}

    void zero(void* memory, size_t bytes) override { std::memset(memory, 0, bytes); }
    void launch(const rt::ReadyLaunch& launch) override {
      backend_.compiled(launch.variant, launch.index)(launch.arguments);
    }

   private:
    const CpuBackend& backend_;
  };

  const codegen::CpuFunction& compiled(size_t variant, size_t index) const {
    const std::scoped_lock lock(mutex_);
    return compiled_.try_emplace({variant, index}, kernels_[variant][index]).first->second;
  }

  std::vector<std::vector<lower::CpuKernel>> kernels_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<size_t, size_t>, codegen::CpuFunction> compiled_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(std::vector<std::vector<lower::CpuKernel>> kernels) {
  return std::make_unique<CpuBackend>(std::move(kernels));
}

}  // namespace heddle::execute
