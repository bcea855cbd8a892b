#include "dsl/module/compile.h"

#include <algorithm>
#include <set>

#include "dsl/codegen/kernel_compiler.h"
#include "dsl/codegen/nvrtc.h"
#include "dsl/codegen/print_kernel.h"
#include "dsl/execute/cpu_backend.h"
#include "dsl/lower/lower.h"
#include "dsl/module/ir_text.h"
#include "dsl/module/module_state.h"
#include "dsl/stages/check_schedule.h"
#include "dsl/stages/fingerprint.h"
#include "dsl/stages/in_place.h"
#include "dsl/stages/nest_text.h"
#include "dsl/stages/staged_rows.h"
#include "runtime/link.h"

namespace heddle {
namespace {

using lower::Assumption;
using lower::Offsets;
using lower::Variant;
using lower::VariantKind;
using stages::Specialization;
using stages::Stage;

// Each kernel with the name of its stage.
using CpuSteps = std::vector<std::pair<std::string, lower::CpuKernel>>;

VariantKind dense_kind(Offsets offsets, bool assumes_multiples) {
  VariantKind kind{
      cat("dense", assumes_multiples ? "" : "_odd", offsets == Offsets::narrow ? "" : "_large"),
      offsets,
      true,
      true,
      {Assumption::typical_size, Assumption::alignment, Assumption::positive,
       offsets == Offsets::narrow ? Assumption::small : Assumption::headroom}};
  if (assumes_multiples)
    kind.allowed.insert(kind.allowed.end(), {Assumption::multiple, Assumption::large_call});
  return kind;
}

// For slices of a packed tensor.
VariantKind pitched_kind() {
  VariantKind kind = dense_kind(Offsets::narrow, true);
  kind.name = "pitched";
  kind.dense_inputs = kind.dense_outputs = false;
  kind.has_dense_rows = true;
  return kind;
}

// A graph that sorts takes long to build, and spends its time elsewhere.
bool has_rows_at_a_pitch(const Specialization& specialization) {
  const stages::StageGraph& graph = specialization.graph;
  const auto has_rows = [](const Tensor& input) { return input.rank() > 1; };
  const auto has_body = [](const Stage& stage) { return stage.definition->body.defined(); };
  return std::any_of(graph.inputs.begin(), graph.inputs.end(), has_rows) &&
         std::all_of(graph.stages.begin(), graph.stages.end(), has_body);
}

// Such a graph takes long to build, and has no rows whose length or number could matter.
bool groups_only_scalars(const stages::StageGraph& graph) {
  const auto groups = [](const Stage& stage) { return stage.definition->is_streamed(); };
  const auto is_flat = [](const Stage& stage) {
    return !stage.has_kernel() || stage.definition->domain.size() <= 1;
  };
  return std::any_of(graph.stages.begin(), graph.stages.end(), groups) &&
         std::all_of(graph.stages.begin(), graph.stages.end(), is_flat);
}

bool has_constant_sizes(const stages::StageGraph& graph) {
  const auto is_constant = [](const Shape& shape) {
    return ir::constant_value(ir::product(shape)).has_value();
  };
  return std::all_of(graph.inputs.begin(), graph.inputs.end(),
                     [&](const Tensor& input) { return is_constant(input.shape()); }) &&
         std::all_of(graph.stages.begin(), graph.stages.end(),
                     [&](const Stage& stage) { return is_constant(stage.definition->domain); });
}

// Whether `blocks` is 0 wherever `condition` holds. False if that is not plain to see.
bool is_none_under(const Expr& condition, const Expr& blocks) {
  using namespace Halide::Internal;
  const std::vector<Expr> facts = ir::conjuncts(condition);
  const auto follows = [&](const Expr& claim) {
    return std::any_of(facts.begin(), facts.end(),
                       [&](const Expr& fact) { return is_const_one(simplify(!fact || claim)); });
  };
  const auto decided = [&](const Expr& e) {
    const IRNodeType type = e.node_type();
    if (type != IRNodeType::LT && type != IRNodeType::LE && type != IRNodeType::GT &&
        type != IRNodeType::GE)
      return Expr();
    return follows(e) ? const_true() : follows(!e) ? const_false() : Expr();
  };
  return is_const_zero(simplify(ir::replace(blocks, decided)));
}

// A sort has kernels for few entries and for many, and most size classes launch only one set.
void drop_idle_kernels(std::vector<lower::Kernel>& kernels, const Variant& variant,
                       const Expr& condition) {
  if (Halide::Internal::is_const(condition)) return;
  std::vector<lower::Kernel> busy;
  for (lower::Kernel& kernel : kernels) {
    if (!is_none_under(condition, variant.in_parameters(kernel.blocks)))
      busy.push_back(std::move(kernel));
  }
  if (!busy.empty()) kernels.swap(busy);
}

class Compiler {
 public:
  Compiler(const std::vector<Specialization>& graphs, const std::vector<Argument>& arguments,
           const Target& target, Variants wanted, const CallArguments* call = nullptr)
      : graphs_(graphs),
        signature_(graphs, arguments),
        state_(std::make_shared<ModuleState>()),
        compiler_(target.arch, target.cubins),
        wanted_(wanted),
        call_(call) {
    state_->target = target;
  }

  std::shared_ptr<ModuleState> run() {
    for (const Specialization& graph : graphs_) {
      if (call_ == nullptr || may_take_call(graph)) add_variants(graph);
      if (has_taken_call_) break;
    }
    if (variants_.empty()) refuse("the schedule needs that ", last_refusal_);

    rt::Plan& plan = state_->plan = signature_.start_plan(workspace_bytes_);
    const Target& target = state_->target;
    plan.arch = target.arch;
    if (target.kind == Target::Kind::cuda) plan.cuda_version = codegen::nvrtc_version();
    for (const Specialization& graph : graphs_) {
      if (graphs_.size() > 1 && call_ == nullptr) {
        plan.schedule += &graph == &graphs_.back()
                             ? "otherwise:\n"
                             : cat("when ", ir::host_text(graph.condition), ":\n");
      }
      // In place, the kernel that would copy the old values never runs.
      for (const Stage& stage : graph.graph.stages) {
        if (launched_.count(&stage) > 0) plan.schedule += stages::nest_text(graph.graph, stage);
      }
    }
    plan.codes = compiler_.finish();
    plan.variants = std::move(variants_);
    rt::link(plan);
    if (call_ != nullptr && !has_taken_call_)
      fail(HEDDLE_ERROR_ARGUMENT, plan.name, " needs that ", choose_variant(plan, *call_).unmet);
    switch (target.kind) {
      case Target::Kind::cuda: state_->backend = execute::make_cuda_backend(plan); break;
      case Target::Kind::sim: state_->backend = execute::make_sim_backend(state_->sources); break;
      case Target::Kind::cpu:
        state_->backend = execute::make_cpu_backend(std::move(cpu_kernels_));
        break;
    }
    return state_;
  }

  /// Sees the kernels of each variant.
  std::function<void(const Variant&, const std::vector<lower::Kernel>&)> on_kernels;

 private:
  // The fastest first. Each later one takes more calls.
  void add_variants(const Specialization& graph) {
    if (state_->target.kind == Target::Kind::cpu) {
      add(graph,
          {"dense", Offsets::wide, true, true, {Assumption::typical_size, Assumption::small}});
      if (graph.is_optional) return;
    } else {
      if (&graph != &graphs_.back() && state_->target.arch < lower::kFirstArchWithClusters &&
          graph.graph.uses_clusters())
        return;
      if (!add_dense_variants(graph)) return;
      if (has_rows_at_a_pitch(graph) && !is_one_of_many(graph)) add(graph, pitched_kind());
      if (graph.is_optional) return;
      add(graph, {"strided",
                  Offsets::narrow,
                  false,
                  true,
                  {Assumption::alignment, Assumption::positive, Assumption::small}});
    }
    std::optional<Variant> last = add(graph, {"general", Offsets::wide, false, false, {}});
    if (!last || call_ != nullptr) return;
    Expr takes_it = ir::const_true();
    for (const Requirement& guard : last->guards()) takes_it = ir::both(takes_it, guard.condition);
    takes_it = last->in_parameters(takes_it);
    if (ir::depends_on_parameters_only(takes_it))
      gets_further_ = ir::both(gets_further_, !takes_it);
  }

  // A size class gets only the variant for the most common calls, if there are many or its code is
  // long. Several kernels are more likely than one to have a guard that a call misses.
  bool is_one_of_many(const Specialization& graph) const {
    constexpr size_t kFewClasses = 6, kFewWithSeveralKernels = 12, kLongCode = 24'000;
    const std::vector<Stage>& stages = graph.graph.stages;
    const auto sums_in_pieces = [](const Stage& stage) {
      return ir::calls(stage.definition->body, ir::Intrinsic::pieces);
    };
    const bool has_several =
        std::count_if(stages.begin(), stages.end(), std::mem_fn(&Stage::has_kernel)) > 1;
    return graph.is_optional &&
           (graphs_.size() > (has_several ? kFewWithSeveralKernels : kFewClasses) ||
            longest_kernel_ > kLongCode ||
            std::any_of(stages.begin(), stages.end(), sums_in_pieces));
  }

  // Whether calls are left for other variants.
  bool add_dense_variants(const Specialization& graph) {
    const std::vector<Stage>& stages = graph.graph.stages;
    for (const Offsets offsets : {Offsets::narrow, Offsets::wide_flat}) {
      const bool is_only_one = groups_only_scalars(graph.graph);
      VariantKind kind = dense_kind(offsets, true);
      if (is_only_one) kind.allowed = dense_kind(offsets, false).allowed;
      const std::optional<Variant> first = add(graph, kind);
      if (first && wanted_ == Variants::for_dense_tensors && has_constant_sizes(graph.graph) &&
          !first->guards_a_scalar())
        return false;
      if (is_only_one || is_one_of_many(graph)) break;
      if (first && (!first->assumed(Assumption::multiple).empty() ||
                    !first->assumed(Assumption::large_call).empty()))
        add(graph, dense_kind(offsets, false));
      if (first &&
          (has_constant_sizes(graph.graph) ||
           std::all_of(stages.begin(), stages.end(), std::mem_fn(&Stage::is_hand_written))))
        break;
    }
    return true;
  }

  std::optional<Variant> add(const Specialization& graph, VariantKind kind) {
    if (has_taken_call_) return std::nullopt;
    if (&graph != &graphs_.back())
      kind.name = cat("case", &graph - graphs_.data() + 1, "_", kind.name);
    try {
      kind.is_for_gpu = state_->target.kind != Target::Kind::cpu;
      Variant variant(signature_, graph, kind);
      if (passes_over(variant)) return variant;
      rt::Variant planned;
      planned.name = kind.name;
      if (state_->target.kind == Target::Kind::cpu) {
        const CpuSteps steps = cpu_steps_of(variant);
        if (passes_over(variant)) return variant;
        plan_for_cpu(variant, steps, planned);
      } else {
        std::vector<lower::Kernel> kernels = lower_to_kernels(variant, state_->target.arch);
        if (passes_over(variant)) return variant;
        if (call_ != nullptr) drop_idle_kernels(kernels, variant, graph.condition);
        plan_for_gpu(variant, kernels, planned);
      }
      has_taken_call_ = call_ != nullptr;
      variants_.push_back(std::move(planned));
      for (const Variant::Step& step : variant.steps()) launched_.insert(step.root);
      const Expr bytes = Halide::select(ir::both(gets_further_, graph.condition),
                                        variant.workspace_bytes(), ir::wide(0));
      workspace_bytes_ = ir::folded(Halide::max(workspace_bytes_, bytes));
      return variant;
    } catch (const lower::NeverTaken& never) {
      last_refusal_ = never.what();
      return std::nullopt;
    }
  }

  // Guards come first in the program, so that a call evaluates no more of a variant that it skips.
  static ir::ProgramBuilder start_program(Variant& variant, rt::Variant& planned) {
    ir::ProgramBuilder program(variant.host(), planned.program);
    for (const Requirement& guard : variant.guards()) planned.guards.push_back(program.add(guard));
    planned.zeroed_bytes = program.add(variant.cleared_bytes());
    return program;
  }

  static std::vector<rt::ValueId> arguments_of(
      const std::vector<lower::KernelParameter>& parameters, ir::ProgramBuilder& program) {
    std::vector<rt::ValueId> ids;
    ids.reserve(parameters.size());
    for (const lower::KernelParameter& parameter : parameters)
      ids.push_back(program.add(parameter.value));
    return ids;
  }

  static CpuSteps cpu_steps_of(Variant& variant) {
    CpuSteps steps;
    for (const Variant::Step& step : variant.steps()) {
      for (const lower::CpuKernel& kernel : rethrowing_halide_errors(
               "stage " + step.root->name, [&] { return lower_for_cpu(variant, step); }))
        steps.emplace_back(step.root->name, kernel);
    }
    return steps;
  }

  void plan_for_cpu(Variant& variant, const CpuSteps& steps, rt::Variant& planned) {
    ir::ProgramBuilder program = start_program(variant, planned);
    std::vector<lower::CpuKernel>& kernels = cpu_kernels_.emplace_back();
    for (const auto& [stage, kernel] : steps) {
      planned.launches.push_back({stage, 1, program.add(kernel.tasks), program.add(Expr(0)),
                                  arguments_of(kernel.parameters, program)});
      kernels.push_back(kernel);
    }
  }

  // Adds a variant with only these guards if they turn the call away.
  bool passes_over(const ir::HostValues& host, const std::vector<Requirement>& guards) {
    rt::Plan plan = signature_.start_plan(ir::wide(0));
    rt::Variant& stub = plan.variants.emplace_back();
    ir::ProgramBuilder program(host, stub.program);
    for (const Requirement& guard : guards) stub.guards.push_back(program.add(guard));
    stub.zeroed_bytes = program.add(Expr(0));
    rt::link(plan);
    if (choose_variant(plan, *call_).variant) return false;
    variants_.push_back(stub);
    return true;
  }
  bool passes_over(Variant& variant) {
    return call_ != nullptr && passes_over(variant.host(), variant.guards());
  }
  bool may_take_call(const Specialization& graph) {
    return !passes_over(signature_.host, {{graph.condition, ir::host_text(graph.condition)}});
  }

  void plan_for_gpu(Variant& variant, const std::vector<lower::Kernel>& kernels,
                    rt::Variant& planned) {
    if (on_kernels) on_kernels(variant, kernels);
    ir::ProgramBuilder program = start_program(variant, planned);
    std::string source;
    std::map<std::string, uint32_t> codes;
    longest_kernel_ = 0;
    const bool waits = kernels.size() > 1 && state_->target.arch >= 90;
    std::vector<KernelInfo>& infos = state_->kernels.emplace_back();
    for (const lower::Kernel& kernel : kernels) {
      const std::string symbol = cat(kernel.name, "_", planned.name);
      const auto threads = static_cast<int>(kernel.block.threads());
      const auto print = [&](const std::string& name) {
        std::string text = codegen::print_kernel(kernel, name, waits);
        longest_kernel_ = std::max(longest_kernel_, text.size());
        return text;
      };
      const auto [code, is_new] = codes.try_emplace(symbol);
      if (is_new && state_->target.kind == Target::Kind::cuda)
        code->second = compiler_.add(symbol, print);
      planned.launches.push_back({symbol, static_cast<uint32_t>(threads),
                                  program.add(kernel.blocks), program.add(kernel.shared_bytes),
                                  arguments_of(kernel.parameters, program), code->second, waits,
                                  static_cast<uint32_t>(kernel.cluster_blocks)});
      if (!is_new) continue;
      source += "\n" + print(symbol);
      infos.push_back({symbol, planned.name, threads, kernel.block.text(),
                       ir::constant_value(kernel.shared_bytes)});
    }
    state_->sources.push_back(
        cat("\n// Variant ", planned.name, "\n", codegen::in_namespace(source)));
  }

  const std::vector<Specialization>& graphs_;
  lower::Signature signature_;
  std::shared_ptr<ModuleState> state_;
  codegen::KernelCompiler compiler_;
  Variants wanted_;
  const CallArguments* call_;  // if only its variant is wanted
  bool has_taken_call_ = false;
  std::vector<rt::Variant> variants_;
  std::set<const Stage*> launched_;
  std::vector<std::vector<lower::CpuKernel>> cpu_kernels_;
  Expr workspace_bytes_ = ir::wide(0);
  Expr gets_further_ = ir::const_true();  // no graph so far is sure to take the call
  size_t longest_kernel_ = 0;             // in characters, of the last variant
  std::string last_refusal_;
};

void prepare(std::vector<Specialization>& graphs, const std::vector<Argument>& arguments,
             const Target& target) {
  if (target.kind == Target::Kind::cpu) {
    graphs = lower::schedule_for_cpu(graphs.back().graph, arguments);
  } else {
    codegen::check_arch(target.arch);
    for (const Specialization& each : std::exchange(graphs, {})) {
      stages::check_schedule(each.graph);
      for (Specialization& staged : stages::with_rows_staged(each, arguments))
        graphs.push_back(std::move(staged));
    }
    for (auto& [condition, graph, is_optional] : graphs) {
      for (const Tensor& copy : stages::protect_old_values(graph, graph, arguments))
        stages::map_flat(*graph.find(copy));
    }
  }
  for (const int arch : target.cubins) {
    codegen::check_arch(arch);
    if (arch < target.arch)
      refuse("a module for sm_", target.arch, " cannot hold a cubin for sm_", arch);
  }
}

}  // namespace

std::shared_ptr<ModuleState> compile_for_call(std::vector<Specialization> graphs,
                                              const std::vector<Argument>& given,
                                              const Target& target, const CallArguments& call) {
  const std::vector<Argument> arguments = graph::with_distinct_names(given);
  prepare(graphs, arguments, target);
  return rethrowing_halide_errors(
      "build", [&] { return Compiler(graphs, arguments, target, Variants::all, &call).run(); });
}

Module compile(std::vector<Specialization> graphs, const std::vector<Argument>& given,
               const Target& target, Variants variants) {
  const std::vector<Argument> arguments = graph::with_distinct_names(given);
  prepare(graphs, arguments, target);
  const std::shared_ptr<ModuleState> state = rethrowing_halide_errors("build", [&] {
    const auto compiled = [&] { return Compiler(graphs, arguments, target, variants).run(); };
    const std::vector<Stage>& stages = graphs.back().graph.stages;
    if (target.kind != Target::Kind::cuda ||
        std::any_of(stages.begin(), stages.end(), std::mem_fn(&Stage::is_hand_written)))
      return compiled();
    return cached_module(
        cat(static_cast<int>(variants), "\n", stages::fingerprint(graphs, arguments)), target,
        compiled);
  });
  if (target.kind == Target::Kind::cpu) return Module(state);
  state->explanation = stages::explanation(graphs);
  state->trace = [graphs = std::move(graphs), arguments, variants, arch = target.arch](
                     const std::string& after, const std::string& name) {
    std::string text;
    Compiler compiler(graphs, arguments, Target::sim(arch), variants);
    compiler.on_kernels = [&](const Variant& variant, const std::vector<lower::Kernel>& kernels) {
      if (variant.kind().name == name) text = ir_text(variant.graph(), kernels, after);
    };
    compiler.run();
    return text;
  };
  return Module(state);
}

}  // namespace heddle
