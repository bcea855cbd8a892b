// The `cpu` target: the same stages, with a schedule of their own, through Halide's back end.
#pragma once

#include "dsl/lower/kernel.h"

namespace heddle::lower {

/// Elementwise stages are inlined; each other stage is a parallel, vectorized loop nest.
StageGraph schedule_for_cpu(const std::vector<Tensor>& outputs);

struct CpuKernel {
  Stmt body;
  std::vector<KernelParameter> parameters;
};

CpuKernel lower_for_cpu(Variant& variant, const Variant::Step& step);

/// The function, given to the JIT, that takes the fault flag, the status block, a fault's code and
/// its details.
constexpr const char* kReportOnCpu = "heddle_report_fault";
Stmt expand_cpu_markers(const Stmt& s, const std::vector<Collective>& collectives);

/// Likewise, the function that takes a buffer, an offset, a DLPack type code and width, and the
/// bits of the value to add.
constexpr const char* kAddOnCpu = "heddle_atomic_add";
Stmt expand_cpu_atomics(const Stmt& s);

/// Rewrites floating-point operations so that Halide's CPU code gives what the GPU gives.
Stmt match_gpu_floats(const Stmt& s);

/// An i32 argument that the JIT adds to each kernel, and that is always 0.
constexpr const char* kZeroOnCpu = "cpu.zero";
Stmt hide_cpu_constants(const Stmt& s);

Halide::Target cpu_target();

}  // namespace heddle::lower
