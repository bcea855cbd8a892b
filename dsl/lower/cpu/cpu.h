// The `cpu` target: the same stages, in loops of its own, through Halide's back end.
#pragma once

#include "dsl/lower/kernel.h"

namespace heddle::lower {

/// Decides which stages are stored, and the order of their loops. A call takes the first graph
/// whose condition holds.
std::vector<Specialization> schedule_for_cpu(const StageGraph& given,
                                             const std::vector<Argument>& arguments);

struct CpuKernel {
  Stmt body;   // of one task
  Expr tasks;  // a host value; they may run in any order, or at once
  std::vector<KernelParameter> parameters = {};
  bool is_hand_written = false;
};

std::vector<CpuKernel> lower_for_cpu(Variant& variant, const Variant::Step& step);
/// The body in the form that Halide's back end takes. That is left until a kernel first runs.
Stmt for_halide(const Stmt& body);

/// Each kernel takes these after its parameters: the number of the task as an i64, the address of
/// spare memory as another, and an i32 that is always 0.
constexpr const char* kTaskOnCpu = "cpu.task";
constexpr const char* kSpareOnCpu = "cpu.spare";
constexpr const char* kZeroOnCpu = "cpu.zero";
/// Masked loads find zeros at the first of these places in it, and masked stores go to the second.
/// The widest vector fits on each side of both.
constexpr int kZerosInSpare = 1024, kSinkInSpare = 3072, kSpareBytes = 4096;

/// The functions of codegen/cpu/externs.h, as kernels name them.
constexpr const char* kReportOnCpu = "heddle_report_fault";
constexpr const char* kAddOnCpu = "heddle_atomic_add";
constexpr const char* kSortOnCpu = "heddle_sort";
constexpr const char* kSortRowsOnCpu = "heddle_sort_rows";
constexpr const char* kSumBinsOnCpu = "heddle_sum_bins";

/// A Sort, a RowSort or a BinSums, as a call to one of those.
CpuKernel lower_to_outside_call(Variant& variant, const Stage& root);
Stmt expand_cpu_checks(const Stmt& s);
Stmt expand_cpu_atomics(const Stmt& s);

/// Opens the sealed operations, in forms that Halide's back end cannot get wrong.
Stmt open_for_cpu(const Stmt& s);

/// Writes the conversions of fp8 in integer arithmetic.
Stmt expand_fp8(const Stmt& s);

/// Writes the common functions of f32 as arithmetic, which takes a whole vector at once.
Stmt expand_functions(const Stmt& s);

/// Rewrites floating-point operations so that Halide's CPU code gives what the GPU gives.
Stmt match_gpu_floats(const Stmt& s);

Stmt hide_cpu_constants(const Stmt& s);

const Halide::Target& cpu_target();

/// Halide's simplifier has no rule for this call, and it costs no instruction.
inline Expr out_of_sight(const Expr& e) {
  return Call::make(e.type(), Call::return_second, {0, e}, Call::PureIntrinsic);
}

}  // namespace heddle::lower
