// libFuzzer's targets, one for each reader of what users hand us. HEDDLE_FUZZ names the one to run.
// Each may refuse its input with a heddle::Error, and anything else is a finding.
#include <heddle/records.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "cli/safetensors.h"
#include "dsl/ops/registry/parse.h"
#include "runtime/bundle.h"
#include "runtime/call.h"

namespace heddle {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void* never_read(size_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// It reads each argument of a launch, as the driver would.
struct Reader : rt::Executor {
  explicit Reader(const rt::Plan& plan) : plan(plan) {}

  void zero(void* /*memory*/, size_t bytes) override { sum = sum + bytes; }
  void launch(const rt::ReadyLaunch& ready) override {
    const size_t count = plan.variants.at(ready.variant).launches.at(ready.index).arguments.size();
    for (size_t i = 0; i < count; ++i) sum = sum + *static_cast<uint64_t*>(ready.arguments[i]);
  }

  const rt::Plan& plan;
  volatile uint64_t sum = 0;
};

// Calls the plan on tensors whose sizes, strides and addresses come from `choices`. Zeros are
// plain.
void call(const rt::Plan& plan, std::string_view choices) {
  static constexpr std::array<int64_t, 8> kSizes{8, 1, 0, 5, 64, 20'000, 1 << 20, INT32_MAX};
  static constexpr std::array<int64_t, 8> kOthers{1,    2,         0,         -1,
                                                  4096, INT32_MIN, INT64_MAX, INT64_MIN};
  size_t turn = 0;
  const auto choose = [&] { return static_cast<uint8_t>(choices[turn++ % choices.size()]) % 8; };
  struct Tensor {
    DLTensor view;
    std::array<int64_t, HEDDLE_MAX_RANK> shape, strides;
  };
  std::vector<Tensor> tensors(plan.parameters.size());
  std::vector<heddle_arg> args(tensors.size());
  for (size_t i = 0; i < args.size(); ++i) {
    auto& [view, shape, strides] = tensors[i];
    const rt::Parameter& parameter = plan.parameters[i];
    for (size_t axis = 0; axis < parameter.shape.size(); ++axis) {
      const rt::Op& size = plan.program[parameter.shape[axis]];
      shape[axis] = size.code == rt::Opcode::constant ? size.constant : kSizes[choose()];
      strides[axis] = kOthers[choose()];
    }
    view = {never_read((i + 1) << 50),
            {kDLCPU, 0},
            static_cast<int>(parameter.shape.size()),
            parameter.dtype,
            shape.data(),
            choose() == 1 ? strides.data() : nullptr,
            static_cast<uint64_t>(kOthers[(choose() + 2) % 8])};
    args[i] = {HEDDLE_ARG_TENSOR, {&view}};
    if (parameter.role != HEDDLE_SCALAR || choose() == 1) continue;
    args[i].kind = HEDDLE_ARG_INT;
    args[i].value.integer = kOthers[choose()];
  }
  rt::Call pending(plan, args.data(), args.size());
  for (size_t i = 0; i < args.size(); ++i) {
    if (plan.parameters[i].role == HEDDLE_OUTPUT)
      pending.output_shape(i, tensors[i].shape.data(), nullptr);
  }
  heddle_status status{plan.faults.empty() ? 0 : plan.faults[0].code, 0, {}};
  pending.prepare(kDLCPU, {never_read(size_t{1} << 60), pending.workspace_bytes(), &status});
  Reader reader(plan);
  pending.run(reader);
  rt::check_status(plan, status);
}

// The bytes of the checksum and the length choose the call, and are then made right.
void fuzz_bundle(const std::string& given) {
  constexpr size_t kChecksum = 12, kLength = 16, kPlan = 24;
  std::string bytes = given;
  if (bytes.size() >= kPlan) {
    const uint32_t checksum = rt::crc32(std::string_view(bytes).substr(kPlan));
    const uint64_t length = bytes.size() - kPlan;
    std::memcpy(&bytes[kChecksum], &checksum, sizeof checksum);
    std::memcpy(&bytes[kLength], &length, sizeof length);
  }
  call(rt::decode_bundle(bytes, "bundle"),
       std::string_view(given).substr(kChecksum, kPlan - kChecksum));
}

void fuzz_safetensors(const std::string& bytes) {
  static const int file = memfd_create("tensors", 0);
  require(ftruncate(file, 0) == 0 && pwrite(file, bytes.data(), bytes.size(), 0) >= 0);
  const cli::TensorFile tensors(cat("/proc/self/fd/", file));
  for (const char* name : {"x", "index"}) {
    const Array array = tensors.get(name).array;
    require(array.count() <= static_cast<int64_t>(bytes.size()));
    array.values();
  }
}

void fuzz_records(const std::string& text) {
  const Records records = Records::parse(text, "records");
  for (const Record& record : records.all) record.json();
  report_html(records);
}

void fuzz_shape(const std::string& text) {
  require(registry::parse_placeholder(text, "shape").rank() <= HEDDLE_MAX_RANK);
}

}  // namespace
}  // namespace heddle

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace heddle;
  static const char* name = std::getenv("HEDDLE_FUZZ");  // NOLINT(concurrency-mt-unsafe): only read
  static const auto target = std::map<std::string, void (*)(const std::string&)>{
      {"bundle", fuzz_bundle},
      {"safetensors", fuzz_safetensors},
      {"records", fuzz_records},
      {"shape", fuzz_shape}}.at(name);
  try {
    target({data, size});
  } catch (const Error& refusal) {
    require(refusal.code() != HEDDLE_ERROR_INTERNAL);
  }
  return 0;
}
