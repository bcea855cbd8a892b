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

CpuKernel lower_for_cpu(Variant& variant, const Stage& root);

/// Rewrites floating-point operations so that Halide's CPU code gives what the GPU gives.
Stmt match_gpu_floats(const Stmt& s);

Halide::Target cpu_target();

}  // namespace heddle::lower
