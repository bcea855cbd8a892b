#include "dsl/lower/passes/passes.h"

#include <array>
#include <cstdlib>

#include "dsl/ir/verifier.h"

namespace heddle::lower {
namespace {

// No pass undoes a form that the code has.
struct Pass {
  const char* name;
  Stmt (*run)(const Stmt&, Kernel&);
  Forms needs, leaves = 0;
};

// Gives a pass that takes less, or changes only the kernel, the form of the others.
template <auto function>
Stmt run(const Stmt& s, Kernel& k) {
  using Function = decltype(function);
  if constexpr (std::is_invocable_v<Function, Stmt>) {
    return function(s);
  } else if constexpr (std::is_invocable_v<Function, Kernel&>) {
    function(k);
    return s;
  } else if constexpr (std::is_void_v<std::invoke_result_t<Function, Stmt, Kernel&>>) {
    function(s, k);
    return s;
  } else {
    return function(s, k);
  }
}

Stmt inline_host_lets(const Stmt& s, Kernel& k) {
  return substitute_host_lets(s, k.variant.host());
}

Stmt fit(const Stmt& s, Kernel& k) {
  return k.fitting.edit ? without_unused_lets(k.fitting.edit(s, k)) : s;
}

constexpr Forms kFromHalide = kAccesses;
constexpr Forms kPrintable = kAccesses | kCountedLoops | kOneThread | kMasks | kUnrolled | kFlat |
                             kVectors | kFoldLoops | kShuffles | kOpened;

constexpr std::array kPasses{
    Pass{"substitute_host_lets", inline_host_lets, kAccesses},
    Pass{"normalize_loops", normalize_loops, kAccesses, kCountedLoops},
    Pass{"measure_block", run<measure_block>, kCountedLoops},
    Pass{"insert_prefetches", insert_prefetches, kCountedLoops},
    Pass{"map_threads", map_threads, kCountedLoops, kOneThread},
    Pass{"mask_branches", mask_branches, kOneThread, kMasks},
    Pass{"unroll", run<unroll>, kCountedLoops, kUnrolled},
    Pass{"distribute_registers", distribute_registers, kOneThread | kUnrolled},
    Pass{"define_indices", run<define_indices>, kOneThread},
    Pass{"unnest", unnest, kOneThread | kMasks, kFlat},
    Pass{"settle_masks", settle_masks, kFlat | kMasks | kUnrolled},
    Pass{"skip_idle", skip_idle, kFlat},
    Pass{"merge_gathers", merge_gathers, kFlat | kMasks | kUnrolled},
    Pass{"vectorize", vectorize, kFlat | kMasks | kUnrolled, kVectors},
    Pass{"expand_folds", expand_folds, kVectors, kFoldLoops},
    Pass{"schedule_atomics", schedule_atomics, kVectors | kFoldLoops},
    Pass{"coalesce_stores", coalesce_stores, kFlat | kVectors},
    Pass{"coalesce_gathers", coalesce_gathers, kFlat | kVectors},
    Pass{"expand_collectives", expand_collectives, kFlat | kVectors | kFoldLoops, kShuffles},
    Pass{"skip_masks", skip_masks, kFlat | kVectors},
    Pass{"expand_intrinsics", run<expand_intrinsics>, kVectors | kShuffles, kOpened},
    Pass{"check_convergence", run<check_convergence>, kFlat | kShuffles | kOpened},
    Pass{"align_accesses", align_accesses, kFlat | kVectors},
    Pass{"expand_casts", run<expand_casts>, kOpened},
    Pass{"divide_fast", divide_fast, kFlat | kOpened},
    Pass{"merge_values", merge_values, kOneThread | kMasks, kFlat},
    Pass{"hide_equalities", run<hide_equalities>, kFlat | kOpened},
    Pass{"hide_deep_values", run<hide_deep_values>, kFlat | kOpened},
    Pass{"fit", fit, kFlat | kOpened},
    Pass{"hoist_loads", run<hoist_loads>, kFlat | kFoldLoops},
    Pass{"fence_loads", run<fence_loads>, kFlat | kFoldLoops},
    Pass{"skip_rounds", skip_rounds, kFlat | kOpened},
    Pass{"lay_out_shared_memory", run<lay_out_shared_memory>, kOneThread | kShuffles},
    Pass{"extract_parameters", extract_parameters, kPrintable},
};

constexpr bool each_pass_has_what_it_needs() {
  Forms forms = kFromHalide;
  for (const Pass& pass : kPasses) {
    if ((pass.needs & ~forms) != 0) return false;
    forms |= pass.leaves;
  }
  return true;
}
static_assert(each_pass_has_what_it_needs());

void verify(const Kernel& k, Forms forms, const char* pass) {
  std::set<std::string> given{kThreadIndex, kBlockIndex};
  // Until the code is flat, the axes stand for the indices that define_indices gives them.
  for (int axis = 0; axis < kGpuAxes && (forms & kFlat) == 0; ++axis)
    given.insert(BlockShape::index(static_cast<Binding>(axis)).as<Variable>()->name);
  for (const auto* arrays : {&k.shared, &k.registers}) {
    for (const LocalArray& array : *arrays) given.insert(array.name);
  }
  for (const KernelParameter& parameter : k.parameters) given.insert(parameter.name);
  const std::string flaw = find_flaw(k.body, forms, [&](const std::string& name) {
    return given.count(name) > 0 || k.variant.host().find(name) != nullptr;
  });
  if (!flaw.empty())
    fail(HEDDLE_ERROR_INTERNAL, "kernel ", k.name, " is malformed after ", pass, ": ", flaw);
}

}  // namespace

void run_passes(Kernel& k) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only read
  static const bool verifies = std::getenv("HEDDLE_VERIFY_IR") != nullptr;
  Forms forms = kFromHalide;
  for (const Pass& pass : kPasses) {
    k.apply(pass.name, [&] { return pass.run(k.body, k); });
    forms |= pass.leaves;
    if (verifies) verify(k, forms, pass.name);
  }
}

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  for (const Pass& pass : kPasses) names.emplace_back(pass.name);
  return names;
}

}  // namespace heddle::lower
