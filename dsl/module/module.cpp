#include <heddle/module.h>

#include <algorithm>
#include <iomanip>

#include "dsl/codegen/nvrtc.h"
#include "dsl/codegen/prelude.h"
#include "dsl/graph/node.h"
#include "dsl/module/compile.h"
#include "dsl/module/module_state.h"
#include "runtime/bundle.h"
#include "runtime/driver.h"
#include "runtime/files.h"

namespace heddle {
namespace {

// Values in the form of the C ABI, which points into them.
class Arguments {
 public:
  explicit Arguments(const std::vector<Value>& values)
      : tensors_(values.size()), args_(values.size()) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i].array) {
        tensors_[i] = values[i].array->dl_tensor();
        args_[i] = {HEDDLE_ARG_TENSOR, {&tensors_[i]}};
      } else if (values[i].integer) {
        args_[i].kind = HEDDLE_ARG_INT;
        args_[i].value.integer = *values[i].integer;
      } else {
        args_[i].kind = HEDDLE_ARG_FLOAT;
        args_[i].value.real = values[i].real;
      }
    }
  }

  const std::vector<heddle_arg>& get() const { return args_; }

 private:
  std::vector<DLTensor> tensors_;
  std::vector<heddle_arg> args_;
};

// `inputs`, with a stand-in for each output.
std::vector<Value> with_gaps(const rt::Plan& plan, const std::vector<Value>& inputs) {
  std::vector<Value> all;
  std::vector<std::string> names;
  for (const rt::Parameter& parameter : plan.parameters) {
    const bool is_given = parameter.role != HEDDLE_OUTPUT && names.size() < inputs.size();
    all.push_back(is_given ? inputs[names.size()] : Value(0));
    if (parameter.role != HEDDLE_OUTPUT) names.push_back(parameter.name);
  }
  if (names.size() != inputs.size()) {
    fail(HEDDLE_ERROR_ARGUMENT, plan.name, " takes ", names.size(), " inputs (", join(names, ", "),
         "), but got ", inputs.size());
  }
  return all;
}

std::vector<Value> with_outputs(const rt::Plan& plan, const std::vector<Value>& inputs) {
  const std::vector<Value> given = with_gaps(plan, inputs);
  const Arguments arguments(given);
  const rt::Call query(plan, arguments.get().data(), given.size());
  std::vector<Value> all = given;
  for (size_t i = 0; i < all.size(); ++i) {
    const rt::Parameter& parameter = plan.parameters[i];
    if (parameter.role != HEDDLE_OUTPUT) continue;
    Array::Sizes shape(parameter.shape.size());
    query.output_shape(i, shape.data(), nullptr);
    all[i] = Array(halide_type(parameter.dtype), shape,
                   {parameter.layout.begin(), parameter.layout.end()});
  }
  return all;
}

execute::Report call_with(const ModuleState& state, const std::vector<Value>& values,
                          execute::Report report = {}) {
  state.backend->call(state.plan, Arguments(values).get(), report);
  return report;
}

const rt::Variant& variant_at(const ModuleState& state, size_t position) {
  const std::vector<rt::Variant>& all = state.plan.variants;
  if (position >= all.size())
    refuse("there is no variant ", position, "; the module has ", all.size());
  return all[position];
}

void need_target(const ModuleState& state, Target::Kind kind, const char* what) {
  if (state.target.kind == kind) return;
  refuse(what, " a module built for ", kind == Target::Kind::cuda ? "cuda" : "sim", ", not for ",
         state.target.name());
}

}  // namespace

std::vector<Value> with_outputs(const Module& module, const std::vector<Value>& inputs) {
  return with_outputs(module.state().plan, inputs);
}

size_t variant_taken(const Module& module, const std::vector<Value>& arguments) {
  const Arguments given(arguments);
  rt::Call call(module.state().plan, given.get().data(), arguments.size());
  return call.prepare(kDLCPU, execute::HostScratch(call.workspace_bytes()).view());
}

Target Target::gpu() {
  const rt::ContextScope context(-1);
  const int arch = rt::driver().arch(context.device());
  if (arch < 80)
    fail(HEDDLE_ERROR_DRIVER, "the GPU is sm_", arch, ", but Heddle needs sm_80 or later");
  Target target{
      Kind::cuda, codegen::newest_arch_for(arch), {}, rt::driver().name(context.device())};
  // A driver that is older than NVRTC, but of its major version, runs its machine code.
  const int driver = rt::driver().version, compiler = codegen::nvrtc_version();
  if (driver < compiler && driver / 1000 == compiler / 1000) target.cubins = {target.arch};
  return target;
}

Target Target::automatic() {
  try {
    return gpu();
  } catch (const Error&) {
    return cpu();
  }
}

std::string Target::name() const {
  if (kind == Kind::cuda) return cat("cuda (sm_", arch, ")");
  return kind == Kind::cpu ? "cpu" : "sim";
}

std::ostream& operator<<(std::ostream& out, const Grade& grade) {
  const auto ratio = [](int64_t part, int64_t whole) {
    return cat(std::fixed, std::setprecision(2),
               static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1)));
  };
  return out << grade.kernel << ": " << grade.sectors_touched << " sectors for "
             << grade.bytes_needed << " bytes ("
             << ratio(grade.sectors_touched * 32, grade.bytes_needed) << " times the least); "
             << grade.bank_conflicts << " bank conflicts in " << grade.shared_requests
             << " shared requests; " << ratio(grade.idle_lanes * 100, grade.lanes)
             << "% of lanes idle";
}

Module Module::load(const std::string& path) {
  auto state = std::make_shared<ModuleState>();
  state->plan = rt::read_bundle(path);
  state->target = Target::cuda(static_cast<int>(state->plan.arch));
  state->backend = execute::make_cuda_backend(state->plan);
  return Module(state);
}

Target Module::target() const {
  return state_->target;
}

std::vector<heddle_parameter> Module::parameters() const {
  std::vector<heddle_parameter> all;
  for (const rt::Parameter& parameter : state_->plan.parameters) all.push_back(parameter.view());
  return all;
}

Arrays Module::run(const std::vector<Value>& inputs) const {
  const std::vector<Value> all = with_outputs(state_->plan, inputs);
  call_with(*state_, all);
  Arrays results;
  for (size_t i = 0; i < all.size(); ++i) {
    if (state_->plan.parameters[i].is_written()) results.push_back(*all[i].array);
  }
  return results;
}

std::string Module::call(const std::vector<Value>& arguments) const {
  return state_->plan.variants[call_with(*state_, arguments).variant].name;
}

double Module::time(const std::vector<Value>& inputs) const {
  if (state_->target.kind == Target::Kind::sim)
    refuse("time on sim says nothing of a GPU; use grade");
  execute::Report report;
  report.wants_time = true;
  return call_with(*state_, with_outputs(state_->plan, inputs), report).microseconds;
}

std::vector<Grade> Module::grade(const std::vector<Value>& inputs) const {
  need_target(*state_, Target::Kind::sim, "a grade needs");
  execute::Report report;
  report.wants_grades = true;
  return call_with(*state_, with_outputs(state_->plan, inputs), report).grades;
}

std::vector<Touch> Module::touches(const std::vector<Value>& inputs,
                                   const std::string& tensor) const {
  need_target(*state_, Target::Kind::sim, "touches need");
  const std::vector<Value> all = with_outputs(state_->plan, inputs);
  const std::vector<rt::Parameter>& parameters = state_->plan.parameters;
  for (size_t i = 0; i < all.size(); ++i) {
    if (parameters[i].name != tensor || !all[i].array) continue;
    execute::Report report;
    report.watched = all[i].array.get();
    return call_with(*state_, all, report).touches;
  }
  refuse(state_->plan.name, " has no tensor ", tensor, "; its arguments are ",
         join(parameters, ", ", [](const rt::Parameter& parameter) { return parameter.name; }));
}

size_t Module::workspace_bytes(const std::vector<Value>& inputs) const {
  const std::vector<Value> all = with_gaps(state_->plan, inputs);
  return rt::Call(state_->plan, Arguments(all).get().data(), all.size()).workspace_bytes();
}

std::string Module::loops() const {
  return state_->plan.schedule;
}

std::string Module::explain() const {
  if (state_->explanation.empty())
    refuse("only a module built for cuda or sim knows why it was mapped so");
  return state_->explanation;
}

std::string Module::ir(const std::string& after, size_t variant) const {
  if (!state_->trace) refuse("only a module built for cuda or sim has IR to show");
  return state_->trace(after, variant_at(*state_, variant).name);
}

std::string Module::cuda_source(bool with_prelude) const {
  if (state_->sources.empty()) refuse("only a module built for cuda or sim has CUDA source");
  return (with_prelude ? codegen::kDevicePrelude : "") + join(state_->sources, "");
}

std::string Module::ptx(size_t variant) const {
  need_target(*state_, Target::Kind::cuda, "PTX needs");
  const std::vector<rt::Launch>& launches = variant_at(*state_, variant).launches;
  if (launches.size() == 1) return state_->plan.codes[launches[0].code].ptx;
  if (state_->sources.empty())
    refuse("a loaded bundle has no one PTX file for the ", launches.size(), " kernels of variant ",
           variant_at(*state_, variant).name);
  return codegen::compile_to_ptx(state_->sources[variant], state_->target.arch);
}

std::vector<std::string> Module::variants() const {
  std::vector<std::string> names;
  for (const rt::Variant& variant : state_->plan.variants) names.push_back(variant.name);
  return names;
}

std::vector<KernelInfo> Module::kernels() const {
  if (state_->sources.empty()) refuse("only a module built for cuda or sim reports its kernels");
  std::vector<KernelInfo> all;
  for (size_t variant = 0; variant < state_->sources.size(); ++variant) {
    auto resources = codegen::measure_resources(state_->sources[variant], state_->target.arch);
    for (KernelInfo kernel : state_->kernels[variant]) {
      kernel.registers = resources[kernel.name].registers;
      kernel.spilled_bytes = resources[kernel.name].spilled_bytes;
      all.push_back(kernel);
    }
  }
  return all;
}

std::string Module::describe() const {
  return describe_plan(state_->plan, state_->target);
}

std::string Module::summary() const {
  return summarize_plan(state_->plan, state_->target);
}

std::string Module::describe_call(const std::vector<Value>& inputs) const {
  if (state_->target.kind == Target::Kind::cpu)
    refuse("a module built for cpu launches no kernels");
  const std::vector<Value> all = with_outputs(state_->plan, inputs);
  return heddle::describe_call(state_->plan, Arguments(all).get());
}

std::string Module::bundle() const {
  need_target(*state_, Target::Kind::cuda, "a bundle needs");
  return rt::encode_bundle(state_->plan);
}

void Module::save(const std::string& path) const {
  rt::write_file(path, {bundle()});
}

}  // namespace heddle
