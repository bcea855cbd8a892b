#include "dsl/execute/cpu_backend.h"

#include <chrono>
#include <cstring>
#include <mutex>

#include "dsl/codegen/cpu/function.h"
#include "dsl/execute/thread_pool.h"

namespace heddle::execute {
namespace {

// New pages cost a fault each, which can take longer than a call's own work. So a thread keeps its
// workspace for the next call, unless it is huge.
std::shared_ptr<Array> workspace_of(size_t bytes) {
  constexpr int64_t kMostKeptBytes = int64_t{256} << 20;
  thread_local std::shared_ptr<Array> kept;
  const auto size = static_cast<int64_t>(bytes);
  if (kept != nullptr && kept->count() >= size) return kept;
  auto workspace = std::make_shared<Array>(u8, Array::Sizes{size});
  if (size <= kMostKeptBytes) kept = workspace;
  return workspace;
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(std::vector<std::vector<lower::CpuKernel>> kernels)
      : kernels_(std::move(kernels)) {}

  void call(const rt::Plan& plan, const std::vector<heddle_arg>& args,
            Report& report) const override {
    rt::Call call(plan, args.data(), args.size());
    const std::shared_ptr<Array> workspace = workspace_of(call.workspace_bytes());
    heddle_status status{};
    report.variant = call.prepare(kDLCPU, {workspace->data(), call.workspace_bytes(), &status});
    Launcher launcher(*this);
    call.run(launcher);
    rt::check_status(plan, status);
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
      const codegen::CpuFunction& function = backend_.compiled(launch.variant, launch.index);
      run_tasks(launch.blocks, [&](int64_t task) { function(launch.arguments, task); });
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
