// Runs a launch of generated code on the host, with a fiber for each thread.
#pragma once

#include <heddle/module.h>

#include "dsl/codegen/simulator/host_library.h"
#include "runtime/call.h"
#include "runtime/tensor_view.h"

namespace heddle::codegen {

/// Global memory that a kernel may touch.
struct Region {
  rt::ByteRange bytes;
  bool is_writable = false;
};

/// Sees each load and store of global memory.
using Watcher = std::function<void(int block, int thread, rt::ByteRange bytes, bool is_store)>;

/// Throws on a misaligned or stray access, on a barrier or shuffle that not all of its threads
/// reach, and where blocks wait for each other without end. Adds to `grade`, if there is one.
void simulate(HostLibrary::Entry entry, const rt::Launch& launch, const rt::ReadyLaunch& ready,
              const std::vector<Region>& regions, Grade* grade, const Watcher& watcher = {});

}  // namespace heddle::codegen
