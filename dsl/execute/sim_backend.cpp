#include <cstring>
#include <map>
#include <mutex>

#include "dsl/codegen/simulator/simulator.h"
#include "dsl/execute/backend.h"

namespace heddle::execute {
namespace {

codegen::Region writable(const void* memory, size_t bytes) {
  const auto first = reinterpret_cast<intptr_t>(memory);
  return {{first, first + static_cast<int64_t>(bytes)}, true};
}

class Launcher final : public rt::Executor {
 public:
  Launcher(const rt::Variant& variant, const codegen::HostLibrary& library,
           std::vector<codegen::Region> regions, Report& report)
      : variant_(variant), library_(library), regions_(std::move(regions)), report_(report) {
    for (int64_t at = 0; report.watched != nullptr && at < report.watched->count(); ++at)
      watched_.emplace(reinterpret_cast<intptr_t>(report.watched->address(at)), at);
  }

  void zero(void* memory, size_t bytes) override { std::memset(memory, 0, bytes); }

  void launch(const rt::ReadyLaunch& ready) override {
    const rt::Launch& launch = variant_.launches[ready.index];
    Grade* grade =
        report_.wants_grades ? &report_.grades.emplace_back(Grade{launch.kernel}) : nullptr;
    const codegen::Watcher watcher = [&](int block, int thread, rt::ByteRange bytes, bool stores) {
      const auto end = watched_.lower_bound(bytes.last);
      for (auto at = watched_.lower_bound(bytes.first); at != end; ++at)
        report_.touches.push_back({launch.kernel, block, thread, at->second, stores});
    };
    codegen::simulate(library_.entry(ready.index), launch, ready, regions_, grade,
                      watched_.empty() ? nullptr : watcher);
  }

 private:
  const rt::Variant& variant_;
  const codegen::HostLibrary& library_;
  std::vector<codegen::Region> regions_;
  Report& report_;
  std::multimap<int64_t, int64_t> watched_;  // the positions of elements, by their address
};

class SimBackend final : public Backend {
 public:
  explicit SimBackend(std::vector<std::string> sources) : sources_(std::move(sources)) {}

  void call(const rt::Plan& plan, const std::vector<heddle_arg>& args,
            Report& report) const override {
    rt::Call call(plan, args.data(), args.size());
    HostScratch scratch(call.workspace_bytes());
    report.variant = call.prepare(kDLCPU, scratch.view());
    std::vector<codegen::Region> regions{writable(scratch.view().workspace, call.workspace_bytes()),
                                         writable(&scratch.status(), sizeof(heddle_status))};
    for (size_t i = 0; i < args.size(); ++i) {
      if (args[i].kind != HEDDLE_ARG_TENSOR) continue;
      regions.push_back({rt::bytes_of(*args[i].value.tensor), plan.parameters[i].is_written()});
    }
    Launcher launcher(plan.variants[report.variant], library(plan, report.variant),
                      std::move(regions), report);
    call.run(launcher);
    rt::check_status(plan, scratch.status());
  }

 private:
  const codegen::HostLibrary& library(const rt::Plan& plan, size_t variant) const {
    std::vector<std::string> names;
    for (const rt::Launch& launch : plan.variants[variant].launches) names.push_back(launch.kernel);
    const std::scoped_lock lock(mutex_);
    return libraries_.try_emplace(variant, sources_[variant], names).first->second;
  }

  std::vector<std::string> sources_;
  mutable std::mutex mutex_;
  mutable std::map<size_t, codegen::HostLibrary> libraries_;
};

}  // namespace

std::unique_ptr<Backend> make_sim_backend(std::vector<std::string> sources) {
  return std::make_unique<SimBackend>(std::move(sources));
}

}  // namespace heddle::execute
