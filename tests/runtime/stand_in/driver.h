// A libcuda.so.1 that runs nothing, and remembers what it was asked. It has only the functions of
// CUDA 12.1, and reports the version in STAND_IN_CUDA_VERSION, or else 13000.
#pragma once

#include <cuda.h>

#include <array>
#include <atomic>
#include <string>
#include <vector>

struct CUctx_st {  // NOLINT(readability-identifier-naming): cuda.h's name
  int device;
};

struct CUstream_st {  // NOLINT(readability-identifier-naming): cuda.h's name
  CUcontext context;
};

namespace stand_in {

/// Python reads and sets these by name, through `stand_in_number`.
struct Numbers {
  std::atomic<int> live_libraries{0}, launches{0}, launch_device{-1}, live_allocations{0};
  std::atomic<int> opened_devices{0};  // a bit for each
  /// The calls that would have waited for the GPU, and those of them that held Python's GIL.
  std::atomic<int> waits{0}, waits_with_the_gil{0};
  /// While it is busy no event happens. Synchronizing ends that.
  std::atomic<int> is_busy{0};
  /// While it is set, every stream but the default one is being captured in the global mode.
  std::atomic<int> is_capturing{0}, spoiled_captures{0};
};

struct Machine : Numbers {
  std::array<int, 2> archs{90, 80};
  std::array<CUctx_st, 2> primary{{{0}, {1}}};
  std::string jit_error;      // unless it is empty, no kernel compiles
  std::string refused_image;  // the start of one that does not load
  /// Each image that was loaded, up to its first zero.
  std::vector<std::string> images;
};
Machine& machine();

/// Of this thread.
struct Seen {
  CUcontext current = nullptr, launch_context = nullptr;
  CUstream launch_stream = nullptr;
  unsigned launch_shared_bytes = 0;
  std::array<CUcontext, 4> set_aside{};
  size_t depth = 0;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
};
Seen& seen();

}  // namespace stand_in
