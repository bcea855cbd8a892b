// The threads of the `cpu` target.
#pragma once

#include <cstdint>
#include <functional>

namespace heddle::execute {

/// HL_NUM_THREADS, or else the cores that this thread may run on.
int thread_count();

/// Calls `body`, which must not throw, with each number below `count`, and waits for all. A few
/// tasks run on the calling thread alone, and so do all while the others are busy.
void run_tasks(int64_t count, const std::function<void(int64_t)>& body);

}  // namespace heddle::execute
