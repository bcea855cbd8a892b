#include "dsl/codegen/simulator/simulator.h"

#include <algorithm>
#include <cstring>
#include <deque>

#include "dsl/codegen/simulator/access_counter.h"
#include "dsl/codegen/simulator/fiber.h"
#include "dsl/support/half.h"
#include "runtime/text.h"

namespace heddle::codegen {
namespace {

constexpr int kLanes = 32;

struct Thread {
  enum class State { ready, waiting, finished };

  State state = State::ready;
  Fiber* fiber = nullptr;
  const void* site = nullptr;  // where it waits
  unsigned members = 0;        // for whom; 0 is the block
  unsigned word = 0;
  std::array<unsigned, kLanes> received{};
};

class Simulator : Machine {
 public:
  Simulator(HostLibrary::Entry entry, const rt::Launch& launch, const rt::ReadyLaunch& ready,
            const std::vector<Region>& regions, Grade* grade, const Watcher& watcher)
      : Machine{0, 0, nullptr, on_access, on_meet, heddle::round_to_half, heddle::half_value},
        entry_(entry),
        launch_(launch),
        ready_(ready),
        regions_(regions),
        grade_(grade),
        watcher_(watcher),
        threads_(static_cast<int>(launch.threads)),
        shared_(u8, {ready.shared_bytes}),
        states_(threads_) {
    shared = static_cast<unsigned char*>(shared_.data());
  }

  void run() {
    for (int64_t index = 0; index < ready_.blocks; ++index) {
      block = static_cast<int>(index);
      std::memset(shared, 0xFF, ready_.shared_bytes);
      run_block();
      if (grade_ != nullptr) counter_.finish_block(*grade_);
    }
  }

 private:
  template <typename... Parts>
  [[noreturn]] void stop(const Parts&... parts) const {
    fail(HEDDLE_ERROR_INTERNAL, "sim: in kernel ", launch_.kernel, ", block ", block, ", thread ",
         thread, " ", parts...);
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
    const intptr_t into_shared = address - reinterpret_cast<intptr_t>(self.shared);
    const bool is_shared = into_shared >= 0 && into_shared + bytes <= self.ready_.shared_bytes;
    if (active) self.check_access(address, bytes, is_shared, kind);
    if (kind == Access::prefetch) return;
    if (self.watcher_ && active && !is_shared)
      self.watcher_(self.block, self.thread, {address, address + bytes}, kind == Access::store);
    if (self.grade_ != nullptr) {
      self.counter_.note(self.thread, __builtin_return_address(0), is_shared, address,
                         active ? bytes : 0);
    }
  }

  static const unsigned* on_meet(Machine* machine, unsigned members, unsigned word) {
    auto& self = *static_cast<Simulator*>(machine);
    Thread& own = self.states_[self.thread];
    own.state = Thread::State::waiting;
    own.site = __builtin_return_address(0);
    own.members = members;
    own.word = word;
    own.fiber->yield();
    return own.received.data();
  }

  // Runs threads that have not started, for as long as each ends without waiting. So a kernel
  // without barriers costs one switch a block.
  static void start_threads(void* simulator) {
    auto& self = *static_cast<Simulator*>(simulator);
    try {
      do {
        self.thread = self.in_turn(self.started_++);
        self.states_[self.thread].fiber = self.starting_;
        self.entry_(&self, self.ready_.arguments);
        self.states_[self.thread].state = Thread::State::finished;
      } while (self.started_ < self.threads_);
    } catch (const std::exception&) {
      self.error_ = std::current_exception();
    }
  }

  // Odd blocks run their threads backwards, so that a missing barrier shows whichever way data
  // flows.
  int in_turn(int turn) const { return block % 2 == 0 ? turn : threads_ - 1 - turn; }

  void run_block() {
    thread_local std::deque<Fiber> fibers;
    started_ = 0;
    for (size_t used = 0; started_ < threads_; ++used) {
      starting_ = used < fibers.size() ? &fibers[used] : &fibers.emplace_back();
      starting_->start(start_threads, this);
      if (error_) std::rethrow_exception(error_);
    }
    while (release_waiting()) {
      for (int turn = 0; turn < threads_; ++turn) {
        thread = in_turn(turn);
        if (states_[thread].state == Thread::State::ready) states_[thread].fiber->resume();
        if (error_) std::rethrow_exception(error_);
      }
    }
  }

  // The threads that `waiter` waits for are [first, last), less the lanes that are no members.
  bool try_release(int waiter) {
    const unsigned members = states_[waiter].members;
    const int first = members == 0 ? 0 : waiter / kLanes * kLanes;
    const int last = members == 0 ? threads_ : std::min(first + kLanes, threads_);
    const auto is_member = [&](int other) {
      return members == 0 || (members >> (other - first) & 1) != 0;
    };
    std::array<unsigned, kLanes> words{};
    for (int other = first; other < last; ++other) {
      const Thread& peer = states_[other];
      if (!is_member(other)) continue;
      if (peer.state != Thread::State::waiting || peer.site != states_[waiter].site ||
          peer.members != members) {
        absent_ = other;
        return false;
      }
      words[other % kLanes] = peer.word;
    }
    for (int other = first; other < last; ++other) {
      if (!is_member(other)) continue;
      states_[other].state = Thread::State::ready;
      states_[other].received = words;
    }
    return true;
  }

  // False once every thread has finished.
  bool release_waiting() {
    bool released = false;
    int stuck = -1;
    for (int waiter = 0; waiter < threads_; ++waiter) {
      if (states_[waiter].state != Thread::State::waiting) continue;
      stuck = waiter;
      released = try_release(waiter) || released;
    }
    if (released || stuck < 0) return released;
    thread = stuck;
    stop("waits at a ", states_[stuck].members == 0 ? "barrier" : "shuffle or warp barrier",
         " that thread ", absent_, " does not reach");
  }

  HostLibrary::Entry entry_;
  const rt::Launch& launch_;
  const rt::ReadyLaunch& ready_;
  const std::vector<Region>& regions_;
  Grade* grade_;
  const Watcher& watcher_;
  int threads_;
  Array shared_;
  std::vector<Thread> states_;
  Fiber* starting_ = nullptr;
  int started_ = 0, absent_ = 0;
  std::exception_ptr error_;
  AccessCounter counter_;
};

}  // namespace

void simulate(HostLibrary::Entry entry, const rt::Launch& launch, const rt::ReadyLaunch& ready,
              const std::vector<Region>& regions, Grade* grade, const Watcher& watcher) {
  Simulator(entry, launch, ready, regions, grade, watcher).run();
}

}  // namespace heddle::codegen
