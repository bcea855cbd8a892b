#pragma once

#include "dsl/lower/cpu/cpu.h"

namespace heddle::codegen {

/// A lowered CPU kernel, compiled by Halide's back end.
class CpuFunction {
 public:
  explicit CpuFunction(const lower::CpuKernel& kernel);

  /// Takes a pointer to each of the kernel's parameters.
  void operator()(void** arguments) const;

 private:
  Halide::Callable callable_;
  size_t count_;
};

}  // namespace heddle::codegen
