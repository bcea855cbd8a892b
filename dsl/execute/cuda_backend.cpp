#include <algorithm>
#include <deque>
#include <map>

#include "dsl/execute/backend.h"
#include "runtime/cuda_module.h"
#include "runtime/measure.h"
#include "runtime/tensor_view.h"
#include "runtime/text.h"

// NOLINTBEGIN(performance-no-int-to-ptr): the driver's addresses are integers
namespace heddle::execute {
namespace {

using rt::DeviceMemory;
using rt::driver;

// The twin on the GPU of some host memory, with the same alignment.
class DeviceCopy {
 public:
  explicit DeviceCopy(rt::ByteRange range)
      : range_(range),
        memory_(bytes() + kAlignment),
        first_(memory_.address() + range.first % kAlignment) {
    driver().check(driver().cuMemcpyHtoD(first_, on_host(), bytes()), "copy to the GPU");
  }

  bool holds(const DLTensor& host) const { return range_.overlaps(rt::bytes_of(host)); }
  void* twin_of(const DLTensor& host) const {
    return reinterpret_cast<void*>(first_ + (rt::address_of(host) - range_.first));
  }

  void copy_back(const DLTensor& host) const {
    const auto [first, last] = rt::bytes_of(host);
    driver().check(driver().cuMemcpyDtoH(reinterpret_cast<void*>(first),
                                         first_ + (first - range_.first), last - first),
                   "copy from the GPU");
  }

 private:
  static constexpr int64_t kAlignment = 256;

  size_t bytes() const { return range_.last - range_.first; }
  void* on_host() const { return reinterpret_cast<void*>(range_.first); }

  rt::ByteRange range_;
  DeviceMemory memory_;
  CUdeviceptr first_;
};

// Slices that interleave share a copy. Copied back apart, each would undo the other's results.
std::deque<DeviceCopy> copies_of(const std::vector<heddle_arg>& args) {
  std::multimap<int64_t, int64_t> ranges;
  for (const heddle_arg& arg : args) {
    if (arg.kind != HEDDLE_ARG_TENSOR || rt::is_empty(*arg.value.tensor)) continue;
    const auto [first, last] = rt::bytes_of(*arg.value.tensor);
    ranges.emplace(first, last);
  }
  std::deque<DeviceCopy> copies;
  for (auto next = ranges.begin(); next != ranges.end();) {
    rt::ByteRange whole{next->first, next->second};
    for (; next != ranges.end() && next->first < whole.last; ++next)
      whole.last = std::max(whole.last, next->second);
    copies.emplace_back(whole);
  }
  return copies;
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const rt::Plan& plan) : module_(plan) {}

  void call(const rt::Plan& plan, const std::vector<heddle_arg>& args,
            Report& report) const override {
    // Checked first, so that a bad call copies nothing.
    rt::Call on_host(plan, args.data(), args.size());
    const size_t workspace_bytes = on_host.workspace_bytes();
    heddle_status status{};
    on_host.prepare(kDLCPU, {reinterpret_cast<void*>(int64_t{1} << 62), workspace_bytes, &status});

    const rt::ContextScope context(-1);
    const rt::Driver& cuda = driver();
    const std::deque<DeviceCopy> copies = copies_of(args);
    std::vector<DLTensor> twins(args.size());
    std::vector<std::pair<const DeviceCopy*, const DLTensor*>> written;
    std::vector<heddle_arg> on_device = args;
    for (size_t i = 0; i < args.size(); ++i) {
      if (args[i].kind != HEDDLE_ARG_TENSOR) continue;
      const DLTensor& host = *args[i].value.tensor;
      on_device[i].value.tensor = &(twins[i] = host);
      twins[i].device = {kDLCUDA, context.device()};
      twins[i].data = nullptr;
      for (const DeviceCopy& copy : copies) {
        if (!copy.holds(host)) continue;
        twins[i].data = copy.twin_of(host);
        if (plan.parameters[i].is_written()) written.emplace_back(&copy, &host);
      }
    }
    const DeviceMemory workspace(workspace_bytes);
    const DeviceMemory device_status(sizeof status);
    cuda.check(cuda.cuMemcpyHtoD(device_status.address(), &status, sizeof status),
               "clear the status");
    const auto launch = [&] {
      const rt::Scratch scratch{workspace.pointer(), workspace_bytes,
                                static_cast<heddle_status*>(device_status.pointer())};
      report.variant = module_.call(on_device.data(), on_device.size(), scratch, nullptr);
    };
    launch();
    cuda.check(cuda.cuCtxSynchronize(), cat("run ", plan.name).c_str());
    for (const auto& [copy, host] : written) copy->copy_back(*host);
    cuda.check(cuda.cuMemcpyDtoH(&status, device_status.address(), sizeof status),
               "read the status");
    rt::check_status(plan, status);
    if (report.wants_time) {
      rt::Stopwatch stopwatch;
      report.microseconds = median_time([&] { return stopwatch.microseconds(launch); });
    }
  }

 private:
  rt::CudaModule module_;
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(const rt::Plan& plan) {
  return std::make_unique<CudaBackend>(plan);
}

}  // namespace heddle::execute
// NOLINTEND(performance-no-int-to-ptr)
