#pragma once

#include "dsl/codegen/cpu/loaded_object.h"
#include "dsl/lower/cpu/cpu.h"

namespace heddle::codegen {

/// A lowered CPU kernel as machine code, from the cache or else from Halide's back end.
class CpuFunction {
 public:
  explicit CpuFunction(const lower::CpuKernel& kernel);

  /// Runs one task. Takes a pointer to each of the kernel's parameters.
  void operator()(void** arguments, int64_t task) const;

 private:
  LoadedObject object_;
  int (*entry_)(const void* const*);
  size_t count_;
};

}  // namespace heddle::codegen
