#include "dsl/codegen/cpu_jit.h"

#include "dsl/codegen/cpu_externs.h"

namespace heddle::codegen {
namespace {

// Halide compiles only pipelines, so an empty one carries the statement past its seam.
class InsertBody : public ir::IRMutator {
 public:
  explicit InsertBody(ir::Stmt body) : body_(std::move(body)) {}

 private:
  using IRMutator::mutate;
  ir::Stmt mutate(const ir::Stmt& /*empty*/) override { return body_; }

  ir::Stmt body_;
};

Halide::Callable compile(const lower::CpuKernel& kernel) {
  std::vector<Halide::Argument> arguments;
  arguments.reserve(kernel.parameters.size() + 1);
  for (const lower::KernelParameter& parameter : kernel.parameters) {
    arguments.emplace_back(parameter.name, Halide::Argument::InputScalar,
                           parameter.is_buffer ? Halide::Handle() : parameter.type, 0,
                           Halide::ArgumentEstimates());
  }
  arguments.emplace_back(lower::kZeroOnCpu, Halide::Argument::InputScalar, i32, 0,
                         Halide::ArgumentEstimates());
  Halide::Func empty;
  empty() = 0;
  Halide::Pipeline pipeline(empty);
  pipeline.set_jit_externs({{lower::kReportOnCpu, Halide::JITExtern(report_fault)},
                            {lower::kAddOnCpu, Halide::JITExtern(add_atomically)},
                            {lower::kSortOnCpu, Halide::JITExtern(sort_entries)}});
  InsertBody insert(kernel.body);
  pipeline.add_custom_lowering_pass(&insert, nullptr);
  return pipeline.compile_to_callable(arguments, lower::cpu_target());
}

}  // namespace

CpuFunction::CpuFunction(const lower::CpuKernel& kernel)
    : callable_(rethrowing_halide_errors("compiling for the CPU", [&] { return compile(kernel); })),
      count_(kernel.parameters.size()) {}

void CpuFunction::operator()(void** arguments) const {
  Halide::JITUserContext context;
  Halide::JITUserContext* context_pointer = &context;
  const int32_t zero = 0;
  halide_buffer_t unused_output{};
  std::vector<const void*> all{static_cast<void*>(&context_pointer)};
  all.insert(all.end(), arguments, arguments + count_);
  all.push_back(&zero);
  all.push_back(&unused_output);
  rethrowing_halide_errors("running on the CPU",
                           [&] { return callable_.call_argv_fast(all.size(), all.data()); });
}

}  // namespace heddle::codegen
