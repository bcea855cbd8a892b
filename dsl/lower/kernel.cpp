#include "dsl/lower/kernel.h"

#include <algorithm>

#include "dsl/lower/folds.h"
#include "dsl/lower/passes.h"
#include "dsl/lower/sort.h"

namespace heddle::lower {
namespace {

using TagOf = std::function<LoopTag(const For*)>;

Stmt loop_folds(const Stmt& s, Kernel& k) {
  if (folds_in(s).empty()) return s;
  const auto fresh = [&](const std::string& hint) { return k.fresh(hint); };
  const auto declare = [&](const std::string& name, Type type, const Stmt& scope) {
    k.registers.push_back({name, type.element_of(), wide(type.lanes())});
    return scope;
  };
  // The last resort of a module is kept small.
  const int bytes = k.variant.kind().allowed.empty() ? 0 : k.root.bytes_in_flight;
  return unnest(expand_folds(s, bytes, fresh, declare), k);
}

Stmt lowered(const KernelPipeline& pipeline, const Kernel& k) {
  // A fixed target, so that the code does not depend on the machine that builds it.
  static const Halide::Target target("x86-64-linux-no_asserts-no_bounds_query-strict_float");
  try {
    return lower_with_halide(pipeline.output, target);
  } catch (const Halide::Error& error) {
    // Only Halide's bounds can tell, and its message speaks of its own directives.
    const auto says = [&](const std::string& words) {
      return std::string(error.what()).find(words) != std::string::npos;
    };
    for (const auto& [name, stage] : pipeline.stages) {
      if (!says(cat("extent of realization ", name, ".")) &&
          !says(cat("Allocation ", name, " has a dynamic size")))
        continue;
      k.refuse(
          stage,
          "it needs registers for all that one iteration reads, and that has no constant bound",
          "compute it at a loop further in, or keep the loops that read it unfused");
    }
    throw;
  }
}

void run_passes(Kernel& k, const TagOf& tag_of, int arch) {
  Stmt s = substitute_host_lets(k.body, k.variant.host());
  s = normalize_loops(s, k, tag_of);
  measure_block(s, k);
  s = insert_prefetches(s, k);
  s = map_threads(s, k);
  s = mask_branches(s, k);
  s = unroll(s);
  s = distribute_registers(s, k);
  s = define_indices(s, k);
  s = unnest(s, k);
  s = skip_idle(s, k);
  s = vectorize(s, k);
  s = loop_folds(s, k);
  s = schedule_atomics(s, k);
  s = coalesce_stores(s, k);
  s = expand_collectives(s, k);
  s = unnest(skip_masks(s), k);
  s = expand_intrinsics(s);
  check_convergence(s, k);
  s = align_accesses(s, k);
  s = expand_casts(s);
  s = divide_fast(s, k);
  s = unnest(common_subexpression_elimination(s), k);
  s = hide_equalities(s, k);
  s = hoist_loads(s, k);
  lay_out_shared_memory(k, arch);
  k.body = extract_parameters(s, k);
}

}  // namespace

const LocalArray* Kernel::find(const std::vector<LocalArray>& arrays, const std::string& name) {
  const auto at = std::find_if(arrays.begin(), arrays.end(),
                               [&](const LocalArray& array) { return array.name == name; });
  return at == arrays.end() ? nullptr : &*at;
}

bool Kernel::is_global(const std::string& buffer) const {
  return variant.host().find(buffer) != nullptr;
}

std::string Kernel::fresh(const std::string& hint) {
  return cat(hint_of(hint), "#", names_++);
}

void Kernel::refuse(const Stage* stage, const std::string& problem, const std::string& fix) const {
  refuse_schedule(variant.graph(), stage != nullptr ? *stage : root, problem, fix);
}

std::string hint_of(const std::string& name) {
  // Halide numbers its temporaries across the process, so the same kernel would not print the same.
  if (name.size() > 1 && name[0] == 't' && std::isdigit(name[1]) != 0) return "t";
  std::string hint = name.substr(0, name.find_first_of("#$"));
  if (starts_with(hint, "index.")) hint.erase(0, 6);
  for (const char* suffix : {".data", ".tmp"}) {
    if (ends_with(hint, suffix)) hint.erase(hint.rfind('.'));
  }
  return hint;
}

std::vector<Kernel> lower_to_kernels(Variant& variant, const Variant::Step& step, int arch) {
  const Stage& root = *step.root;
  variant.start(root);
  if (root.definition->kind == TensorNode::Kind::sort) return lower_sort(variant, root);
  if (root.definition->kind == TensorNode::Kind::hand_written) {
    std::vector<Kernel> kernels = lower_hand_written(variant, root);
    for (Kernel& kernel : kernels) run_passes(kernel, tag_of_halide_loop, arch);
    return kernels;
  }
  const KernelPipeline pipeline = make_pipeline(variant, step, false);
  Kernel kernel(variant, root);
  if (step.is_rehearsal) kernel.name += "_checks";
  kernel.stages = pipeline.stages;
  kernel.collectives = pipeline.collectives;
  const TagOf tag_of = [&](const For* loop) { return pipeline.tag_of(loop); };
  const Stmt body = sink_loads(lowered(pipeline, kernel), variant.signature(),
                               [&](const For* loop) { return is_block(tag_of(loop).binding); });
  kernel.body = resolve_markers(body, pipeline.output.name());
  run_passes(kernel, tag_of, arch);
  return {kernel};
}

}  // namespace heddle::lower
