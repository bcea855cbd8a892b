#include "dsl/lower/generate.h"

#include "dsl/lower/halide/seam.h"
#include "dsl/lower/passes/passes.h"

namespace heddle::lower {
namespace {

constexpr const char* kHalide = "halide";
constexpr const char* kSinkLoads = "sink_loads";
constexpr const char* kRestoreAccesses = "restore_accesses";

// Only Halide's bounds can tell whether a stage fits in registers. Where Halide refuses, the stage
// to blame is the one that it accepts in other memory.
Stmt lowered(KernelPipeline& pipeline, const Kernel& k) {
  // A fixed target, so that the code does not depend on the machine that builds it.
  static const Halide::Target target("x86-64-linux-no_asserts-no_bounds_query-strict_float");
  const Stage* moved = nullptr;
  for (size_t next = 0;; ++next) {
    try {
      const Stmt s = lower_with_halide(pipeline.output, target);
      if (moved == nullptr) return s;
      break;
    } catch (const Halide::Error&) {
      if (next == pipeline.in_registers.size()) throw;
      auto& [function, stage] = pipeline.in_registers[next];
      function.schedule().memory_type() = MemoryType::Auto;
      moved = stage;
    }
  }
  k.refuse(moved,
           "it needs registers for all that one iteration reads, and that has no constant bound",
           "compute it at a loop further in, or keep the loops that read it unfused");
}

}  // namespace

Kernel generate(Variant& variant, const Variant::Step& step, int arch, Fitting fitting) {
  variant.start(*step.root);
  Kernel k(variant, *step.root, std::move(fitting));
  k.arch = arch;
  if (step.is_rehearsal) k.name += "_checks";
  std::string output;
  k.apply(kHalide, [&] {
    KernelPipeline pipeline = make_pipeline(variant, step);
    k.stages = pipeline.stages;
    k.collectives = pipeline.collectives;
    k.loops = pipeline.tags;
    output = pipeline.output.name();
    return merge_bounds(lowered(pipeline, k));
  });
  const auto is_in_grid = [&](const For* loop) {
    const LoopTag& tag = k.loops.at(loop->name);
    // An edit may put the loop into a kernel with a grid of its own.
    return is_block(tag.binding) || (starts_with_a_serial_loop(k) && !k.fitting.edit &&
                                     tag.stage == &k.root && tag.loop == k.root.nest[0]);
  };
  k.apply(kSinkLoads, [&] { return sink_loads(k.body, variant.signature(), is_in_grid); });
  k.apply(kRestoreAccesses, [&] { return restore_accesses(k.body, output); });
  run_passes(k);
  k.fitting.edit = nullptr;  // it refers to its caller's locals
  return k;
}

std::vector<std::string> lowering_steps() {
  std::vector<std::string> steps = pass_names();
  steps.insert(steps.begin(), {kHalide, kSinkLoads, kRestoreAccesses});
  return steps;
}

}  // namespace heddle::lower
