// How far this process has got with compiling, for a front end to show from another thread.
#pragma once

#include <atomic>

namespace heddle {

struct CompileProgress {
  std::atomic<int> kernels_started{0}, kernels_finished{0};
};

inline CompileProgress compile_progress;

}  // namespace heddle
