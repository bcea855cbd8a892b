#include "dsl/codegen/simulator/simulator.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <utility>

#include "dsl/codegen/simulator/access_counter.h"
#include "dsl/codegen/simulator/fiber.h"
#include "dsl/support/half.h"
#include "runtime/text.h"

namespace heddle::codegen {
namespace {

constexpr int kLanes = 32;
constexpr int kMostThreads = 1024;  // of a block

struct Thread {
  enum class State { ready, waiting, finished };

  State state = State::ready;
  Fiber* fiber = nullptr;
  const void* site = nullptr;  // where it waits
  unsigned members = 0;        // for whom; 0 is the block
  bool waits_for_cluster = false;
  unsigned word = 0;
  std::array<unsigned, kLanes> received{};
};

class Simulator : Machine {
 public:
  Simulator(HostLibrary::Entry entry, const rt::Launch& launch, const rt::ReadyLaunch& ready,
            const std::vector<Region>& regions, Grade* grade, const Watcher& watcher)
      : Machine{0,
                0,
                nullptr,
                on_access,
                on_meet,
                on_meet_cluster,
                on_in_block,
                heddle::round_to_half,
                heddle::half_value},
        entry_(entry),
        launch_(launch),
        ready_(ready),
        regions_(regions),
        grade_(grade),
        watcher_(watcher),
        threads_(static_cast<int>(launch.threads)),
        blocks_(static_cast<int>(launch.cluster_blocks)),
        shared_(u8, {blocks_ * ready.shared_bytes}),
        states_(static_cast<size_t>(blocks_) * threads_) {}

  void run() {
    for (first_block_ = 0; first_block_ < ready_.blocks; first_block_ += blocks_) {
      std::memset(shared_.data(), 0xFF, blocks_ * ready_.shared_bytes);
      run_cluster();
      if (grade_ != nullptr) counter_.finish_block(*grade_);
    }
  }

 private:
  template <typename... Parts>
  [[noreturn]] void stop(const Parts&... parts) const {
    fail(HEDDLE_ERROR_INTERNAL, "sim: in kernel ", launch_.kernel, ", block ", block, ", thread ",
         thread, " ", parts...);
  }

  // Threads are numbered through their cluster.
  void switch_to(int number) {
    running_ = number;
    thread = number % threads_;
    block = static_cast<int>(first_block_) + number / threads_;
    shared = static_cast<unsigned char*>(shared_.data()) + number / threads_ * ready_.shared_bytes;
  }

  void check_access(int64_t address, int bytes, bool is_shared, Access kind) const {
    const char* verb = kind == Access::store ? "stores " : "loads ";
    if (address % bytes != 0) stop(verb, bytes, " bytes at a misaligned address");
    const auto holds = [&](const Region& region) {
      return region.bytes.first <= address && address + bytes <= region.bytes.last &&
             (region.is_writable || kind != Access::store);
    };
    if (!is_shared && std::none_of(regions_.begin(), regions_.end(), holds)) {
      stop(verb, bytes, " bytes outside its tensors, workspace and shared memory");
    }
  }

  static void on_access(Machine* machine, const void* pointer, int bytes, bool active,
                        Access kind) {
    auto& self = *static_cast<Simulator*>(machine);
    const auto address = reinterpret_cast<intptr_t>(pointer);
    const bool is_remote = pointer != nullptr && pointer == std::exchange(self.remote_, nullptr);
    const intptr_t into_shared = is_remote ? 0 : address - reinterpret_cast<intptr_t>(self.shared);
    const bool is_shared = into_shared >= 0 && into_shared + bytes <= self.ready_.shared_bytes;
    if (active) self.check_access(address, bytes, is_shared, kind);
    if (kind == Access::prefetch) return;
    if (self.watcher_ && active && !is_shared)
      self.watcher_(self.block, self.thread, {address, address + bytes}, kind == Access::store);
    if (self.grade_ != nullptr) {
      self.counter_.note(self.running_ / self.threads_ * kMostThreads + self.thread,
                         __builtin_return_address(0), is_shared, address, active ? bytes : 0);
    }
  }

  static const unsigned* on_meet(Machine* machine, unsigned members, unsigned word) {
    auto& self = *static_cast<Simulator*>(machine);
    Thread& own = self.states_[self.running_];
    own.state = Thread::State::waiting;
    own.site = __builtin_return_address(0);
    own.members = members;
    own.word = word;
    own.fiber->yield();
    return own.received.data();
  }

  static void on_meet_cluster(Machine* machine) {
    auto& self = *static_cast<Simulator*>(machine);
    Thread& own = self.states_[self.running_];
    own.state = Thread::State::waiting;
    own.site = __builtin_return_address(0);
    own.members = 0;
    own.waits_for_cluster = true;
    own.fiber->yield();
    own.waits_for_cluster = false;
  }

  static void* on_in_block(Machine* machine, void* address, int rank) {
    auto& self = *static_cast<Simulator*>(machine);
    const int64_t bytes = self.ready_.shared_bytes;
    const int64_t offset = static_cast<unsigned char*>(address) - self.shared;
    if (rank < 0 || rank >= self.blocks_ || offset < 0 || offset >= bytes)
      self.stop("reaches outside the shared memory of its cluster");
    if (!self.has_cluster_met_) self.stop("reaches into a block that may not have started");
    return self.remote_ = static_cast<unsigned char*>(self.shared_.data()) + rank * bytes + offset;
  }

  // Runs threads that have not started, for as long as each ends without waiting. So a kernel
  // without barriers costs one switch a block.
  static void start_threads(void* simulator) {
    auto& self = *static_cast<Simulator*>(simulator);
    try {
      do {
        self.switch_to(self.in_turn(self.started_++));
        self.states_[self.running_].fiber = self.starting_;
        self.entry_(&self, self.ready_.arguments);
        self.states_[self.running_].state = Thread::State::finished;
      } while (self.started_ < self.count());
    } catch (const std::exception&) {
      self.error_ = std::current_exception();
    }
  }

  int count() const { return blocks_ * threads_; }

  // Odd clusters run their threads backwards, so that a missing barrier shows whichever way data
  // flows.
  int in_turn(int turn) const {
    return first_block_ / blocks_ % 2 == 0 ? turn : count() - 1 - turn;
  }

  void run_cluster() {
    thread_local std::deque<Fiber> fibers;
    started_ = 0;
    has_cluster_met_ = false;
    for (size_t used = 0; started_ < count(); ++used) {
      starting_ = used < fibers.size() ? &fibers[used] : &fibers.emplace_back();
      starting_->start(start_threads, this);
      if (error_) std::rethrow_exception(error_);
    }
    while (release_waiting()) {
      for (int turn = 0; turn < count(); ++turn) {
        switch_to(in_turn(turn));
        if (states_[running_].state == Thread::State::ready) states_[running_].fiber->resume();
        if (error_) std::rethrow_exception(error_);
      }
    }
  }

  // The threads that `waiter` waits for are [first, last), less the lanes that are no members.
  std::pair<int, int> awaited_by(int waiter) const {
    if (states_[waiter].waits_for_cluster) return {0, count()};
    const int start = waiter / threads_ * threads_;
    if (states_[waiter].members == 0) return {start, start + threads_};
    const int first = start + waiter % threads_ / kLanes * kLanes;
    return {first, std::min(first + kLanes, start + threads_)};
  }

  bool try_release(int waiter) {
    const unsigned members = states_[waiter].members;
    const int first = awaited_by(waiter).first, last = awaited_by(waiter).second;
    const auto is_member = [&](int other) {
      return members == 0 || (members >> (other - first) & 1) != 0;
    };
    std::array<unsigned, kLanes> words{};
    for (int other = first; other < last; ++other) {
      const Thread& peer = states_[other];
      if (!is_member(other)) continue;
      if (peer.state != Thread::State::waiting || peer.site != states_[waiter].site ||
          peer.members != members) {
        absent_ = other % threads_;
        return false;
      }
      words[(other - first) % kLanes] = peer.word;
    }
    for (int other = first; other < last; ++other) {
      if (!is_member(other)) continue;
      states_[other].state = Thread::State::ready;
      states_[other].received = words;
    }
    has_cluster_met_ = has_cluster_met_ || states_[waiter].waits_for_cluster;
    return true;
  }

  // False once every thread has finished.
  bool release_waiting() {
    bool released = false;
    int stuck = -1;
    for (int waiter = 0; waiter < count(); ++waiter) {
      if (states_[waiter].state != Thread::State::waiting) continue;
      stuck = waiter;
      released = try_release(waiter) || released;
    }
    if (released || stuck < 0) return released;
    switch_to(stuck);
    stop("waits at a ", states_[stuck].members == 0 ? "barrier" : "shuffle or warp barrier",
         " that thread ", absent_, " does not reach");
  }

  HostLibrary::Entry entry_;
  const rt::Launch& launch_;
  const rt::ReadyLaunch& ready_;
  const std::vector<Region>& regions_;
  Grade* grade_;
  const Watcher& watcher_;
  int threads_, blocks_;  // of a block, and of a cluster
  Array shared_;
  std::vector<Thread> states_;
  Fiber* starting_ = nullptr;
  int64_t first_block_ = 0;
  int running_ = 0, started_ = 0, absent_ = 0;
  bool has_cluster_met_ = false;
  void* remote_ = nullptr;  // the next access is to this place in another block
  std::exception_ptr error_;
  AccessCounter counter_;
};

}  // namespace

void simulate(HostLibrary::Entry entry, const rt::Launch& launch, const rt::ReadyLaunch& ready,
              const std::vector<Region>& regions, Grade* grade, const Watcher& watcher) {
  Simulator(entry, launch, ready, regions, grade, watcher).run();
}

}  // namespace heddle::codegen
