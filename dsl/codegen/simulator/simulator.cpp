#include "dsl/codegen/simulator/simulator.h"

#include <algorithm>
#include <cstring>
#include <list>
#include <memory>
#include <utility>

#include "dsl/codegen/simulator/access_counter.h"
#include "dsl/codegen/simulator/block_order.h"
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

// A block is a cluster of one.
struct Cluster {
  Cluster(int threads, int64_t shared_bytes) : shared(u8, {shared_bytes}), threads(threads) {}

  Array shared;
  std::vector<Thread> threads;
  std::vector<std::unique_ptr<Fiber>> fibers;
  int64_t first_block = 0;
  bool has_met = false;
  int64_t stalled_at = -1;  // the launch's progress, when it last could only wait for other blocks
  AccessCounter counter;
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
                on_pause,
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
        order_(ready.blocks / blocks_) {}

  void run() {
    while (true) {
      std::vector<Clusters::iterator> able;
      for (auto each = running_clusters_.begin(); each != running_clusters_.end(); ++each) {
        if (each->stalled_at != progress_) able.push_back(each);
      }
      const std::optional<size_t> next = order_.pick(running_clusters_.size(), able.size());
      if (!next) break;
      if (*next == able.size()) {
        start_cluster();
      } else {
        go_on(able[*next]);
      }
    }
    if (running_clusters_.empty()) return;
    cluster_ = &running_clusters_.front();
    switch_to(0);
    stop("waits for a block that cannot run while ", running_clusters_.size(), " blocks wait");
  }

 private:
  using Clusters = std::list<Cluster>;

  template <typename... Parts>
  [[noreturn]] void stop(const Parts&... parts) const {
    fail(HEDDLE_ERROR_INTERNAL, "sim: in kernel ", launch_.kernel, ", block ", block, ", thread ",
         thread, " ", parts...);
  }

  // Threads are numbered through their cluster.
  void switch_to(int number) {
    running_ = number;
    thread = number % threads_;
    block = static_cast<int>(cluster_->first_block) + number / threads_;
    shared = static_cast<unsigned char*>(cluster_->shared.data()) +
             number / threads_ * ready_.shared_bytes;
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
    if (kind == Access::store && active) ++self.progress_;
    if (self.watcher_ && active && !is_shared)
      self.watcher_(self.block, self.thread, {address, address + bytes}, kind == Access::store);
    if (self.grade_ != nullptr) {
      self.cluster_->counter.note(self.running_ / self.threads_ * kMostThreads + self.thread,
                                  __builtin_return_address(0), is_shared, address,
                                  active ? bytes : 0);
    }
  }

  static const unsigned* on_meet(Machine* machine, unsigned members, unsigned word) {
    auto& self = *static_cast<Simulator*>(machine);
    Thread& own = self.cluster_->threads[self.running_];
    own.state = Thread::State::waiting;
    own.site = __builtin_return_address(0);
    own.members = members;
    own.word = word;
    ++self.progress_;
    own.fiber->yield();
    return own.received.data();
  }

  static void on_meet_cluster(Machine* machine) {
    auto& self = *static_cast<Simulator*>(machine);
    Thread& own = self.cluster_->threads[self.running_];
    own.state = Thread::State::waiting;
    own.site = __builtin_return_address(0);
    own.members = 0;
    own.waits_for_cluster = true;
    ++self.progress_;
    own.fiber->yield();
    own.waits_for_cluster = false;
  }

  static void on_pause(Machine* machine, bool waits) {
    auto& self = *static_cast<Simulator*>(machine);
    self.order_.interleave();
    if (!waits) ++self.progress_;
    Thread& own = self.cluster_->threads[self.running_];
    own.state = Thread::State::ready;
    own.fiber->yield();
  }

  static void* on_in_block(Machine* machine, void* address, int rank) {
    auto& self = *static_cast<Simulator*>(machine);
    const int64_t bytes = self.ready_.shared_bytes;
    const int64_t offset = static_cast<unsigned char*>(address) - self.shared;
    if (rank < 0 || rank >= self.blocks_ || offset < 0 || offset >= bytes)
      self.stop("reaches outside the shared memory of its cluster");
    if (!self.cluster_->has_met) self.stop("reaches into a block that may not have started");
    return self.remote_ =
               static_cast<unsigned char*>(self.cluster_->shared.data()) + rank * bytes + offset;
  }

  // Runs threads that have not started, for as long as each ends without waiting. So a kernel
  // without barriers costs one switch a block.
  static void start_threads(void* simulator) {
    auto& self = *static_cast<Simulator*>(simulator);
    try {
      do {
        self.switch_to(self.in_turn(self.started_++));
        self.cluster_->threads[self.running_].fiber = self.starting_;
        self.entry_(&self, self.ready_.arguments);
        self.cluster_->threads[self.running_].state = Thread::State::finished;
        ++self.progress_;
      } while (self.started_ < self.count());
    } catch (const std::exception&) {
      self.error_ = std::current_exception();
    }
  }

  int count() const { return blocks_ * threads_; }

  // Odd clusters run their threads backwards, so that a missing barrier shows whichever way data
  // flows.
  int in_turn(int turn) const {
    return cluster_->first_block / blocks_ % 2 == 0 ? turn : count() - 1 - turn;
  }

  static std::vector<std::unique_ptr<Fiber>>& spare_fibers() {
    thread_local std::vector<std::unique_ptr<Fiber>> fibers;
    return fibers;
  }

  void start_cluster() {
    if (ended_clusters_.empty())
      ended_clusters_.emplace_back(count(), blocks_ * ready_.shared_bytes);
    running_clusters_.splice(running_clusters_.end(), ended_clusters_, ended_clusters_.begin());
    cluster_ = &running_clusters_.back();
    cluster_->first_block = order_.start() * blocks_;
    cluster_->has_met = false;
    std::memset(cluster_->shared.data(), 0xFF, blocks_ * ready_.shared_bytes);
    ++progress_;
    for (started_ = 0; started_ < count();) {
      if (spare_fibers().empty()) spare_fibers().push_back(std::make_unique<Fiber>());
      starting_ = cluster_->fibers.emplace_back(std::move(spare_fibers().back())).get();
      spare_fibers().pop_back();
      starting_->start(start_threads, this);
      if (error_) std::rethrow_exception(error_);
    }
  }

  // Takes each thread to its next barrier or pause.
  void go_on(Clusters::iterator cluster) {
    cluster_ = &*cluster;
    const int64_t before = progress_;
    if (!release_waiting()) {
      if (grade_ != nullptr) cluster->counter.finish_block(*grade_);
      std::move(cluster->fibers.rbegin(), cluster->fibers.rend(),
                std::back_inserter(spare_fibers()));
      cluster->fibers.clear();
      ended_clusters_.splice(ended_clusters_.end(), running_clusters_, cluster);
      return;
    }
    for (int turn = 0; turn < count(); ++turn) {
      switch_to(in_turn(turn));
      if (cluster_->threads[running_].state == Thread::State::ready)
        cluster_->threads[running_].fiber->resume();
      if (error_) std::rethrow_exception(error_);
    }
    if (progress_ == before) cluster->stalled_at = progress_;
  }

  // The threads that `waiter` waits for are [first, last), less the lanes that are no members.
  std::pair<int, int> awaited_by(int waiter) const {
    if (cluster_->threads[waiter].waits_for_cluster) return {0, count()};
    const int start = waiter / threads_ * threads_;
    const Thread& own = cluster_->threads[waiter];
    const auto first_few = static_cast<int>(own.word >> 1);
    if (own.members == 0) return {start, start + (first_few > 0 ? first_few : threads_)};
    const int first = start + waiter % threads_ / kLanes * kLanes;
    return {first, std::min(first + kLanes, start + threads_)};
  }

  bool try_release(int waiter) {
    const unsigned members = cluster_->threads[waiter].members;
    const int first = awaited_by(waiter).first, last = awaited_by(waiter).second;
    const auto is_member = [&](int other) {
      return members == 0 || (members >> (other - first) & 1) != 0;
    };
    std::array<unsigned, kLanes> words{};
    for (int other = first; other < last; ++other) {
      const Thread& peer = cluster_->threads[other];
      if (!is_member(other)) continue;
      if (peer.state != Thread::State::waiting || peer.site != cluster_->threads[waiter].site ||
          peer.members != members) {
        absent_ = other % threads_;
        return false;
      }
      words[(other - first) % kLanes] |= peer.word;
    }
    for (int other = first; other < last; ++other) {
      if (!is_member(other)) continue;
      cluster_->threads[other].state = Thread::State::ready;
      cluster_->threads[other].received = words;
    }
    cluster_->has_met = cluster_->has_met || cluster_->threads[waiter].waits_for_cluster;
    return true;
  }

  // False once every thread has finished.
  bool release_waiting() {
    bool released = false;
    int stuck = -1, tried_block = -1;
    for (int waiter = 0; waiter < count(); ++waiter) {
      released = released || cluster_->threads[waiter].state == Thread::State::ready;
      if (cluster_->threads[waiter].state != Thread::State::waiting) continue;
      // One try for each block's barrier is enough.
      const bool is_barrier = cluster_->threads[waiter].members == 0;
      if (is_barrier && std::exchange(tried_block, waiter / threads_) == waiter / threads_)
        continue;
      stuck = waiter;
      released = try_release(waiter) || released;
    }
    if (released || stuck < 0) return released;
    switch_to(stuck);
    stop("waits at a ",
         cluster_->threads[stuck].members == 0 ? "barrier" : "shuffle or warp barrier",
         " that thread ", absent_, " does not reach");
  }

  HostLibrary::Entry entry_;
  const rt::Launch& launch_;
  const rt::ReadyLaunch& ready_;
  const std::vector<Region>& regions_;
  Grade* grade_;
  const Watcher& watcher_;
  int threads_, blocks_;  // of a block, and of a cluster
  BlockOrder order_;
  Clusters running_clusters_, ended_clusters_;
  Cluster* cluster_ = nullptr;  // that of the running thread
  Fiber* starting_ = nullptr;
  int running_ = 0, started_ = 0, absent_ = 0;
  int64_t progress_ = 0;    // counts what could end another block's wait
  void* remote_ = nullptr;  // the next access is to this place in another block
  std::exception_ptr error_;
};

}  // namespace

void simulate(HostLibrary::Entry entry, const rt::Launch& launch, const rt::ReadyLaunch& ready,
              const std::vector<Region>& regions, Grade* grade, const Watcher& watcher) {
  Simulator(entry, launch, ready, regions, grade, watcher).run();
}

}  // namespace heddle::codegen
