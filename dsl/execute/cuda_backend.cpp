#include <algorithm>
#include <deque>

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

// A host tensor's twin on the GPU, with the same strides and the same alignment.
class DeviceCopy {
 public:
  DeviceCopy(const DLTensor& host, CUdevice device)
      : tensor(host),
        range_(rt::bytes_of(host)),
        memory_(bytes() + kAlignment),
        first_(memory_.address() + range_.first % kAlignment) {
    tensor.device = {kDLCUDA, device};
    tensor.data = bytes() == 0
                      ? nullptr
                      : reinterpret_cast<void*>(first_ + (rt::address_of(host) - range_.first));
    if (bytes() > 0)
      driver().check(driver().cuMemcpyHtoD(first_, on_host(), bytes()), "copy to the GPU");
  }

  void copy_back() const {
    if (bytes() > 0)
      driver().check(driver().cuMemcpyDtoH(on_host(), first_, bytes()), "copy from the GPU");
  }

  DLTensor tensor;

 private:
  static constexpr int64_t kAlignment = 256;

  size_t bytes() const { return range_.last - range_.first; }
  void* on_host() const { return reinterpret_cast<void*>(range_.first); }

  rt::ByteRange range_;
  DeviceMemory memory_;
  CUdeviceptr first_;
};

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const rt::Plan& plan) : module_(plan) {}

  void call(const rt::Plan& plan, const std::vector<heddle_arg>& args,
            Report& report) const override {
    // Checked here too, because copies on the device would hide arguments that overlap.
    rt::Call on_host(plan, args.data(), args.size());
    const size_t workspace_bytes = on_host.workspace_bytes();
    heddle_status status{};
    on_host.prepare(kDLCPU, {reinterpret_cast<void*>(int64_t{1} << 62), workspace_bytes, &status});

    const rt::ContextScope context(-1);
    const rt::Driver& cuda = driver();
    std::deque<DeviceCopy> copies;
    std::vector<const DeviceCopy*> written;
    std::vector<heddle_arg> on_device = args;
    for (size_t i = 0; i < args.size(); ++i) {
      if (args[i].kind != HEDDLE_ARG_TENSOR) continue;
      on_device[i].value.tensor =
          &copies.emplace_back(*args[i].value.tensor, context.device()).tensor;
      if (plan.parameters[i].is_written()) written.push_back(&copies.back());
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
    for (const DeviceCopy* copy : written) copy->copy_back();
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
