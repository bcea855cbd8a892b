#include "dsl/execute/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <system_error>
#include <thread>

namespace heddle::execute {
namespace {

constexpr int kMostThreads = 256;
// A thread takes runs of neighbouring tasks, so that it goes through memory in order.
constexpr int kRunsForAThread = 8;

struct Job {
  const std::function<void(int64_t)>& body;
  int64_t count, run;
  std::atomic<int64_t> next{0};
  int callers_core = sched_getcpu();

  void take_tasks() {
    for (int64_t first = 0; (first = next.fetch_add(run)) < count;) {
      for (int64_t task = first; task < std::min(first + run, count); ++task) body(task);
    }
  }
};

// Empty if the machine has more cores than a set holds.
cpu_set_t cores_of(pid_t thread) {
  cpu_set_t cores{};
  sched_getaffinity(thread, sizeof cores, &cores);
  return cores;
}

bool has_cores(pid_t thread, const cpu_set_t& cores) {
  const cpu_set_t own = cores_of(thread);
  return CPU_EQUAL(&own, &cores);
}

// Linux often wakes a thread on the core of its waker if no other is idle, as none is while the
// threads of an OpenMP library spin after their own work. The two would then take turns.
void leave_core(int core) {
  if (sched_getcpu() != core) return;
  const cpu_set_t allowed = cores_of(0), of_process = cores_of(getpid());
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof others, &others) != 0) return;
  // The move takes a while, in which the user may have chosen other cores.
  if (has_cores(0, others) && has_cores(getpid(), of_process))
    sched_setaffinity(0, sizeof allowed, &allowed);
}

class Pool {
 public:
  // It is never destroyed, since its threads outlive `main`. The child of a fork has none of them.
  static Pool& shared() {
    static Pool* pool = [] {
      pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
      return new Pool;
    }();
    return *pool;
  }

  void run(Job& job, int helpers) {
    std::unique_lock lock(mutex_);
    const bool is_free = job_ == nullptr;
    if (is_free) {
      start_threads(helpers);
      job_ = &job;
      wanted_ = helpers;
    }
    lock.unlock();
    for (int i = 0; is_free && i < helpers; ++i) has_work_.notify_one();
    job.take_tasks();
    if (!is_free) return;
    lock.lock();
    wanted_ = 0;
    is_done_.wait(lock, [&] { return working_ == 0; });
    job_ = nullptr;
  }

 private:
  void start_threads(int count) {
    try {
      for (; started_ < count; ++started_) std::thread([this] { help(); }).detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer do the same work
    }
  }

  [[noreturn]] void help() {
    for (std::unique_lock lock(mutex_);;) {
      has_work_.wait(lock, [&] { return wanted_ > 0; });
      --wanted_;
      ++working_;
      Job& job = *job_;
      lock.unlock();
      leave_core(job.callers_core);
      job.take_tasks();
      lock.lock();
      if (--working_ == 0) is_done_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable has_work_, is_done_;
  Job* job_ = nullptr;
  int started_ = 0, wanted_ = 0, working_ = 0;
};

}  // namespace

int thread_count() {
  const char* given = std::getenv("HL_NUM_THREADS");  // NOLINT(concurrency-mt-unsafe): only read
  int64_t count = given != nullptr ? std::strtoll(given, nullptr, 10) : 0;
  if (cpu_set_t cores; count <= 0) {
    count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                            : std::thread::hardware_concurrency();
  }
  return static_cast<int>(std::clamp<int64_t>(count, 1, kMostThreads));
}

void run_tasks(int64_t count, const std::function<void(int64_t)>& body, int tasks_for_a_thread) {
  const int64_t useful = count / tasks_for_a_thread;
  const int64_t threads = useful > 1 ? std::min<int64_t>(thread_count(), useful) : 1;
  Job job{body, count, std::max<int64_t>(count / (threads * kRunsForAThread), 1)};
  if (threads == 1) return job.take_tasks();
  Pool::shared().run(job, static_cast<int>(threads) - 1);
}

}  // namespace heddle::execute
