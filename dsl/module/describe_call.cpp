// What one call of a module would launch, and what would make it slow.
#include <algorithm>

#include "dsl/module/module_state.h"
#include "runtime/call.h"
#include "runtime/tensor_view.h"
#include "runtime/text.h"

namespace heddle {
namespace {

// Below this, a call takes about as long as its launches, however it is mapped.
constexpr int64_t kLargeBytes = 4 << 20;
// An H100 has 132 multiprocessors, and an A100 108.
constexpr int64_t kFewBlocks = 48;

class LaunchList : public rt::Executor {
 public:
  void zero(void* /*memory*/, size_t /*bytes*/) override {}
  void launch(const rt::ReadyLaunch& launch) override { launches.push_back(launch); }

  std::vector<rt::ReadyLaunch> launches;
};

int64_t bytes_of(const heddle_arg& arg) {
  if (arg.kind != HEDDLE_ARG_TENSOR) return 0;
  const DLTensor& tensor = *arg.value.tensor;
  int64_t bytes = tensor.dtype.bits / 8;
  for (int axis = 0; axis < tensor.ndim; ++axis) bytes *= tensor.shape[axis];
  return bytes;
}

// A bundle knows the kind of a variant only by its name.
bool takes_any_strides(const rt::Variant& variant) {
  const std::string kind = variant.name.substr(variant.name.rfind('_') + 1);
  return kind == "strided" || kind == "general";
}

}  // namespace

std::string describe_call(const rt::Plan& plan, const std::vector<heddle_arg>& args) {
  rt::Call call(plan, args.data(), args.size());
  execute::HostScratch scratch(call.workspace_bytes());
  std::vector<std::string> unmet;
  const size_t taken = call.prepare(kDLCPU, scratch.view(), &unmet);
  const rt::Variant& variant = plan.variants[taken];
  LaunchList list;
  call.run(list);

  std::string text = cat("variant ", variant.name, "\n"), slow;
  const auto is_large = [](const heddle_arg& arg) { return bytes_of(arg) >= kLargeBytes; };
  if (takes_any_strides(variant) && std::any_of(args.begin(), args.end(), is_large)) {
    size_t faster = taken;
    while (faster > 0 && takes_any_strides(plan.variants[faster])) --faster;
    // Of the variants that need the same, the first is the fastest.
    while (faster > 0 && faster < taken && unmet[faster - 1] == unmet[faster]) --faster;
    if (faster < taken) {
      slow += cat("slow: variant ", variant.name, " loads one element at a time; ",
                  plan.variants[faster].name, " needs that ", unmet[faster], "\n");
    }
  }
  for (const rt::ReadyLaunch& ready : list.launches) {
    const rt::Launch& launch = variant.launches[ready.index];
    text += cat("  kernel ", launch.kernel, ": ", ready.blocks, " blocks of ", launch.threads,
                " threads\n");
    for (const rt::ValueId id :
         ready.blocks < kFewBlocks ? launch.arguments : std::vector<rt::ValueId>()) {
      const rt::Op& op = variant.program[id];
      if (op.code != rt::Opcode::address || !is_large(args[op.a])) continue;
      slow += cat("slow: kernel ", launch.kernel, " has ", ready.blocks, " blocks for the ",
                  bytes_of(args[op.a]) >> 20, " MB of ", plan.parameters[op.a].name,
                  "; unless it touches little of that, most of the GPU is idle\n");
      break;
    }
  }
  return text + slow;
}

}  // namespace heddle
