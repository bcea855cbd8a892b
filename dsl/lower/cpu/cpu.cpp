#include "dsl/lower/cpu/cpu.h"

#include "dsl/ir/folds.h"
#include "dsl/lower/halide/hand_written.h"
#include "dsl/lower/halide/primitives.h"
#include "dsl/lower/halide/seam.h"
#include "dsl/lower/passes/folds/expand_folds.h"
#include "dsl/lower/passes/passes.h"
#include "dsl/stages/in_place.h"
#include "dsl/stages/limit_inlining.h"
#include "dsl/stages/row_sorts.h"
#include "dsl/stages/scans.h"

namespace heddle::lower {
namespace {

constexpr int kLanes = 16;
constexpr int kElementsPerTask = 1 << 14;

// A thread takes whole scans, a term at a time.
void schedule_scan(Stage& stage, const std::vector<int>& scanned) {
  const auto is_scanned = [&](int axis) {
    return std::count(scanned.begin(), scanned.end(), axis) > 0;
  };
  stage.nest.erase(std::remove_if(stage.nest.begin(), stage.nest.end(), is_scanned),
                   stage.nest.end());
  while (stage.nest.size() > 1) stage.fuse(stage.nest[0], stage.nest[1]);
  if (!stage.nest.empty())
    stage.loops[stage.split(stage.nest[0], 32, Tail::guard).first].binding = Binding::parallel;
  stage.nest.insert(stage.nest.end(), scanned.begin(), scanned.end());
}

void schedule(Stage& stage) {
  const int rank = stage.definition->element_axes();
  const bool reduces = stage.definition->is<Reduction>();
  const int innermost = stage.nest.empty() ? -1 : stage.nest.back();
  if (innermost < 0) return;
  const auto [vectors, lanes] = stage.split(innermost, kLanes, Tail::guard);
  if (!stage.definition->adds_atomically()) stage.loops[lanes].binding = Binding::vectorized;
  if (rank == 0) return;

  // A task takes a piece of a long row, or several short rows.
  int outer_loops = rank;
  Expr per_iteration =
      product({stage.definition->domain.begin() + rank, stage.definition->domain.end()});
  if (!reduces) {
    const Expr piece = folded(clamp(stage.loops[vectors].extent, 1, kElementsPerTask / kLanes));
    stage.split(vectors, piece, Tail::guard);
    per_iteration = product({piece, kLanes});
  }
  for (; outer_loops > 1; --outer_loops) stage.fuse(stage.nest[0], stage.nest[1]);
  const Expr per_task = folded(max(kElementsPerTask / max(per_iteration, 1), 1));
  stage.loops[stage.split(stage.nest[0], per_task, Tail::guard).first].binding = Binding::parallel;
}

class OnStack : public FoldSite {
  // Halide gives a name back as it is the first time, which could hide a Size.
  std::string fresh(const std::string& hint) override { return unique_name(hint + "#"); }
  std::string fresh_loop() override { return fresh("fold_round"); }

  Stmt declare(const std::string& name, Type type, const Stmt& scope) override {
    return Allocate::make(name, type.element_of(), MemoryType::Stack, {type.lanes()}, const_true(),
                          scope);
  }
};

// A vector's mask is nearly always full, and then its loads and stores need none.
Stmt with_unmasked_copy(const Stmt& statement) {
  const auto* store = statement.as<Store>();
  if (store == nullptr || store->predicate.type().is_scalar() || is_const_one(store->predicate))
    return {};
  const std::vector<Expr> conditions = conjuncts(store->predicate);
  const Stmt full = replace(statement, [&](const Expr& e) {
    const auto is_it = [&](const Expr& condition) { return equal(condition, e); };
    const bool holds =
        e.type() == store->predicate.type() &&
        (is_it(store->predicate) || std::any_of(conditions.begin(), conditions.end(), is_it));
    return holds ? const_true(e.type().lanes()) : Expr();
  });
  return IfThenElse::make(VectorReduce::make(VectorReduce::And, store->predicate, 1), full,
                          statement);
}

}  // namespace

Halide::Target cpu_target() {
  using Halide::Target;
  return Halide::get_host_target()
      .with_feature(Target::NoAsserts)
      .with_feature(Target::NoBoundsQuery)
      .with_feature(Target::StrictFloat);
}

StageGraph schedule_for_cpu(const StageGraph& given, const std::vector<Argument>& arguments) {
  StageGraph graph(given.outputs);
  for (const Stage& stage : StageGraph(graph).stages) {
    if (stage.definition->is<RowSort>()) sort_by_radix(graph, stage.tensor);
  }
  limit_inlining(graph, kInliningThatPays);
  inline_fusible_scans(graph);
  protect_old_values(graph, given, arguments);
  for (Stage& stage : graph.stages) {
    if (stage.level != Level::root || !stage.definition->body.defined()) continue;
    const std::vector<ScanUse> scans = scans_in(graph, stage);
    if (scans.empty()) {
      schedule(stage);
    } else {
      schedule_scan(stage,
                    scanned_axes_in(stage, *scans[0].scan->definition, scans[0].index).value());
    }
  }
  return graph;
}

CpuKernel lower_for_cpu(Variant& variant, const Variant::Step& step) {
  const Stage& root = *step.root;
  Stmt s;
  if (root.definition->is<Sort>()) {
    s = lower_sort_for_cpu(variant, root);
  } else if (root.is_hand_written()) {
    s = in_primitives(lower_hand_written_for_cpu(variant, root, cpu_target()));
  } else {
    const KernelPipeline pipeline = make_pipeline(variant, step, true);
    s = sink_loads(lower_with_halide(pipeline.output, cpu_target()), variant.signature(),
                   [](const For*) { return false; });
    s = restore_accesses(s, pipeline.output.name());
    OnStack site;
    s = expand_cpu_intrinsics(expand_folds(s, 0, site), pipeline.collectives);
    s = rewrite_statements(s, with_unmasked_copy);
  }
  CpuKernel kernel{hide_cpu_constants(match_gpu_floats(open_for_cpu(expand_cpu_atomics(s)))), {}};
  std::set<std::string> seen;
  const auto add = [&](const std::string& name, Type type, bool is_buffer) {
    if (variant.host().find(name) == nullptr || !seen.insert(name).second) return;
    kernel.parameters.push_back(
        {name, type, variable(name, is_buffer ? Type(i64) : type), is_buffer});
  };
  for_each<Load>(kernel.body, [&](const Load* load) { add(load->name, load->type, true); });
  for_each<Store>(kernel.body,
                  [&](const Store* store) { add(store->name, store->value.type(), true); });
  for_each<Variable>(
      kernel.body, [&](const Variable* var) { add(var->name, var->type, var->type.is_handle()); });
  return kernel;
}

}  // namespace heddle::lower
