#include "dsl/lower/cpu/cpu.h"

#include "dsl/lower/cpu/tiles.h"
#include "dsl/lower/halide/hand_written.h"
#include "dsl/lower/halide/primitives.h"
#include "dsl/lower/passes/folds/expand_folds.h"

namespace heddle::lower {
namespace {

class OnStack : public FoldSite {
  std::string fresh(const std::string& hint) override { return fresh_name(hint.c_str()); }
  std::string fresh_loop() override { return fresh("fold_round"); }

  Stmt declare(const std::string& name, Type type, const Stmt& scope) override {
    return Allocate::make(name, type.element_of(), MemoryType::Stack, {type.lanes()}, const_true(),
                          scope);
  }
};

std::vector<KernelParameter> parameters_of(const Stmt& body, const HostValues& host) {
  std::vector<KernelParameter> parameters;
  std::set<std::string> seen;
  const auto add = [&](const std::string& name, Type type, bool is_buffer) {
    if (host.find(name) == nullptr || !seen.insert(name).second) return;
    parameters.push_back({name, type, variable(name, is_buffer ? Type(i64) : type), is_buffer});
  };
  const auto on_expr = [&](const Expr& e) {
    if (const auto* load = e.as<Load>()) add(load->name, load->type, true);
    if (const auto* var = e.as<Variable>()) add(var->name, var->type, var->type.is_handle());
  };
  walk(body, on_expr, [&](const Stmt& s) {
    if (const auto* store = s.as<Store>()) add(store->name, store->value.type(), true);
  });
  return parameters;
}

}  // namespace

const Halide::Target& cpu_target() {
  using Halide::Target;
  static const Target target = Halide::get_jit_target_from_environment()
                                   .without_feature(Target::JIT)
                                   .with_feature(Target::NoRuntime)
                                   .with_feature(Target::NoAsserts)
                                   .with_feature(Target::NoBoundsQuery)
                                   .with_feature(Target::StrictFloat);
  return target;
}

std::vector<CpuKernel> lower_for_cpu(Variant& variant, const Variant::Step& step) {
  const Stage& root = *step.root;
  const Node& node = *root.definition;
  std::vector<CpuKernel> kernels;
  if (node.is<Sort>() || node.is<RowSort>() || node.is<BinSums>()) {
    kernels = {lower_to_outside_call(variant, root)};
  } else if (root.is_hand_written()) {
    const Stmt body = in_primitives(lower_hand_written_for_cpu(variant, root, cpu_target()));
    kernels = {{expand_cpu_atomics(body), wide(1), {}, true}};
  } else {
    kernels = in_tiles(work_of(variant, step), variant, "cpu#" + root.name);
  }
  for (CpuKernel& kernel : kernels) kernel.parameters = parameters_of(kernel.body, variant.host());
  return kernels;
}

Stmt for_halide(const Stmt& body) {
  OnStack site;
  const Stmt plain = rewrite(expand_cpu_checks(expand_folds(body, 0, site)), [](const Expr& e) {
    const auto* var = e.as<Variable>();
    return var != nullptr && var->param.defined() ? variable(var->name, var->type) : Expr();
  });
  return hide_cpu_constants(match_gpu_floats(open_for_cpu(plain)));
}

}  // namespace heddle::lower
