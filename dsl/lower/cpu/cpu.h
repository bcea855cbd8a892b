// The `cpu` target: the same stages, with a schedule of their own, through Halide's back end.
#pragma once

#include "dsl/lower/kernel.h"

namespace heddle::lower {

/// Elementwise stages are inlined; each other stage is a parallel, vectorized loop nest.
StageGraph schedule_for_cpu(const StageGraph& given, const std::vector<Argument>& arguments);

struct CpuKernel {
  Stmt body;
  std::vector<KernelParameter> parameters;
};

CpuKernel lower_for_cpu(Variant& variant, const Variant::Step& step);

/// The function, given to the JIT, that takes whether a check failed, the fault flag, the status
/// block, the fault's code and its details.
constexpr const char* kReportOnCpu = "heddle_report_fault";
Stmt expand_cpu_intrinsics(const Stmt& s, const std::vector<Collective>& collectives);

/// Likewise, the function that takes a buffer, an offset, a DLPack type code and width, and the
/// bits of the value to add.
constexpr const char* kAddOnCpu = "heddle_atomic_add";
Stmt expand_cpu_atomics(const Stmt& s);

/// Opens the sealed operations, in forms that Halide's back end cannot get wrong.
Stmt open_for_cpu(const Stmt& s);

/// Writes the conversions of fp8 in integer arithmetic.
Stmt expand_fp8(const Stmt& s);

/// Rewrites floating-point operations so that Halide's CPU code gives what the GPU gives.
Stmt match_gpu_floats(const Stmt& s);

/// An i32 argument that the JIT adds to each kernel, and that is always 0.
constexpr const char* kZeroOnCpu = "cpu.zero";
Stmt hide_cpu_constants(const Stmt& s);

Halide::Target cpu_target();

/// Halide's simplifier has no rule for this call, and it costs no instruction.
inline Expr out_of_sight(const Expr& e) {
  return Call::make(e.type(), Call::return_second, {0, e}, Call::PureIntrinsic);
}

/// A Sort as one call to this function, which is given to the JIT.
constexpr const char* kSortOnCpu = "heddle_sort";
Stmt lower_sort_for_cpu(const Variant& variant, const Stage& root);

}  // namespace heddle::lower
