#include "dsl/codegen/cpu/function.h"

#include <dlfcn.h>

#include <array>

#include "dsl/codegen/cpu/externs.h"
#include "dsl/codegen/cpu/kernel_key.h"
#include "dsl/support/cache.h"

namespace heddle::codegen {
namespace {

constexpr const char* kName = "heddle_kernel";

// Halide compiles only pipelines, so an empty one carries the statement past its seam.
class InsertBody : public ir::IRMutator {
 public:
  explicit InsertBody(ir::Stmt body) : body_(std::move(body)) {}

 private:
  using IRMutator::mutate;
  ir::Stmt mutate(const ir::Stmt& /*empty*/) override { return body_; }

  ir::Stmt body_;
};

std::string compile(const lower::CpuKernel& kernel) {
  std::vector<Halide::Argument> arguments;
  const auto add = [&](const std::string& name, Type type) {
    arguments.emplace_back(name, Halide::Argument::InputScalar, type, 0,
                           Halide::ArgumentEstimates());
  };
  for (const lower::KernelParameter& parameter : kernel.parameters)
    add(parameter.name, parameter.is_buffer ? Halide::Handle() : parameter.type);
  add(lower::kTaskOnCpu, i64);
  add(lower::kSpareOnCpu, i64);
  add(lower::kZeroOnCpu, i32);
  Halide::Func empty;
  empty() = 0;
  InsertBody insert(lower::for_halide(kernel.body));
  const Halide::Buffer<uint8_t> file =
      Halide::Internal::lower({empty.function()}, kName, lower::cpu_target(), arguments,
                              Halide::LinkageType::ExternalPlusArgv, {}, false, {&insert})
          .compile_to_buffer();
  return {file.begin(), file.end()};
}

std::string object_file_of(const lower::CpuKernel& kernel) {
  const auto make = [&] {
    return CacheEntry{
        rethrowing_halide_errors("compiling for the CPU", [&] { return compile(kernel); })};
  };
  if (kernel.is_hand_written || library_identity().empty()) return make()[0];
  return cached(
      cat("cpu ", library_identity(), " ", lower::cpu_target().to_string(), "\n", key_of(kernel)),
      make)[0];
}

// Halide's runtime takes long to start, and only hand-written pipelines and `print` need it.
void* of_halide_runtime(const std::string& name) {
  static const std::vector<ir::JITModule> runtime = ir::JITSharedRuntime::get(
      nullptr, Halide::get_host_target().with_feature(Halide::Target::JIT));
  return runtime[0].find_symbol_by_name(name).address;
}

void* outside(const std::string& name) {
  static const std::map<std::string, void*> kOwn{
      {lower::kReportOnCpu, reinterpret_cast<void*>(report_fault)},
      {lower::kAddOnCpu, reinterpret_cast<void*>(add_atomically)},
      {lower::kSortOnCpu, reinterpret_cast<void*>(sort_entries)},
      {lower::kSortRowsOnCpu, reinterpret_cast<void*>(sort_rows)},
      {lower::kSumBinsOnCpu, reinterpret_cast<void*>(sum_bins)}};
  if (const auto own = kOwn.find(name); own != kOwn.end()) return own->second;
  return ir::starts_with(name, "halide_") ? of_halide_runtime(name)
                                          : dlsym(RTLD_DEFAULT, name.c_str());
}

}  // namespace

CpuFunction::CpuFunction(const lower::CpuKernel& kernel)
    : object_(object_file_of(kernel), outside),
      entry_(reinterpret_cast<decltype(entry_)>(object_.address_of(cat(kName, "_argv")))),
      count_(kernel.parameters.size()) {}

void CpuFunction::operator()(void** arguments, int64_t task) const {
  alignas(64) thread_local std::array<char, lower::kSpareBytes> spare{};
  const auto spare_address = reinterpret_cast<int64_t>(spare.data());
  const int32_t zero = 0;
  const halide_buffer_t unused_output{};
  const std::array<const void*, 4> own{&task, &spare_address, &zero, &unused_output};
  std::array<const void*, rt::kMaxLaunchArguments + own.size()> all;
  std::copy(own.begin(), own.end(), std::copy_n(arguments, count_, all.begin()));
  entry_(all.data());
}

}  // namespace heddle::codegen
