// The threads of the `cpu` target.
#pragma once

#include <cstdint>
#include <functional>

namespace heddle::execute {

/// HL_NUM_THREADS, or else the cores that this thread may run on.
int thread_count();

/// Calls `body`, which must not throw, with each number below `count`, and waits for all. Waking a
/// thread takes as long as a kernel's task or two, so it needs `tasks_for_a_thread` to repay that.
/// While the other threads are busy, all tasks run on the calling one.
void run_tasks(int64_t count, const std::function<void(int64_t)>& body, int tasks_for_a_thread = 2);

}  // namespace heddle::execute
