// The runtime among the contexts, streams and threads of an app.
#include <dlfcn.h>
#include <heddle/bundle.h>
#include <malloc.h>

#include <thread>

#include "runtime/architectures.h"
#include "runtime/bundle.h"
#include "runtime/driver.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::Each;

template <typename Function, typename... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  rt::driver().check(reinterpret_cast<Function*>(dlsym(library, name))(arguments...), name);
}
#define NAME_OF(symbol) #symbol
#define DRIVER(function, ...) call_driver<decltype(function)>(NAME_OF(function), __VA_ARGS__)

// Adds a scalar to each of n integers, in place.
const std::string& add_bytes() {
  static const std::string bytes = [] {
    const Tensor x = placeholder("x", {Size("n")}, i32);
    const Scalar step("step", i32);
    const Tensor y = map("y", x, [&](const Expr& v) { return v + step; });
    return build(default_schedule(y), {in_place(x, y), step}, Target::gpu()).bundle();
  }();
  return bytes;
}

struct Counters {
  std::vector<int> read() const {
    std::vector<int> values(count);
    check(heddle_copy(0, values.data(), memory.get(), memory.bytes()));
    return values;
  }

  int64_t count = 1000;
  Allocation memory{4000};
  DLTensor tensor{memory.get(), {kDLCUDA, 0}, 1, {kDLInt, 32, 1}, &count, nullptr, 0};
};

size_t free_device_bytes() {
  size_t free = 0, total = 0;
  DRIVER(cuMemGetInfo, &free, &total);
  return free;
}

class GpuRuntime : public OnGpu {
 protected:
  static Bundle adder() { return {add_bytes().data(), add_bytes().size()}; }
};

TEST_F(GpuRuntime, OneModuleRunsInContextsThatComeAndGo) {
  const Bundle add = adder();
  const Counters in_primary;
  for (int round = 1; round <= 3; ++round) {
    CUcontext own = nullptr;
    CUcontext current = nullptr;
#if CUDA_VERSION >= 13000
    DRIVER(cuCtxCreate, &own, nullptr, 0, 0);
#else
    DRIVER(cuCtxCreate, &own, 0, 0);
#endif
    {
      const Counters in_own;
      add.call({in_own.tensor, round});
      EXPECT_THAT(in_own.read(), Each(round));
    }
    DRIVER(cuCtxGetCurrent, &current);
    EXPECT_EQ(current, own);
    DRIVER(cuCtxDestroy, own);
    add.call({in_primary.tensor, 1});
  }
  EXPECT_THAT(in_primary.read(), Each(3));
}

TEST_F(GpuRuntime, AGraphCapturesAFirstCallAndSeesANewScalarAtEachReplay) {
  const Bundle add = adder();
  const rt::ContextScope context(0);
  const Counters counters;
  const Allocation step(sizeof(int));
  const DLTensor step_tensor{step.get(), {kDLCUDA, 0}, 0, {kDLInt, 32, 1}, nullptr, nullptr, 0};
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  CUgraphExec replay = nullptr;
  DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  DRIVER(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  add.call({counters.tensor, step_tensor}, {stream, nullptr, 0, nullptr});
  DRIVER(cuStreamEndCapture, stream, &graph);
  DRIVER(cuGraphInstantiate, &replay, graph, 0);
  for (const int value : {1, 20, 300}) {
    check(heddle_copy(0, step.get(), &value, sizeof value));
    DRIVER(cuGraphLaunch, replay, stream);
  }
  EXPECT_THAT(counters.read(), Each(321));
  DRIVER(cuGraphExecDestroy, replay);
  DRIVER(cuGraphDestroy, graph);
  DRIVER(cuStreamDestroy, stream);
}

// Other processes would move the free memory, so this suite runs by itself.
class GpuAlone : public GpuRuntime {};

TEST_F(GpuAlone, AHundredThousandCallsFromEightThreadsAndStreamsTakeNoMoreMemory) {
  constexpr int kCallsEach = 12'500;
  const Bundle add = adder();
  const rt::ContextScope context(0);
  const std::array<Counters, 8> counters;
  std::array<CUstream, 8> streams{};
  for (CUstream& stream : streams) DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  const auto heap_after_a_round = [&] {
    std::vector<std::thread> threads;
    for (int i = 0; i < 8; ++i) {
      threads.emplace_back([&, i] {
        for (int call = 0; call < kCallsEach; ++call)
          add.call({counters.at(i).tensor, i}, {streams.at(i), nullptr, 0, nullptr});
      });
    }
    for (std::thread& thread : threads) thread.join();
    check(heddle_synchronize(0));
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
  };
  // The first round fills the driver's own pools. One byte a call would show in the second.
  const size_t settled = heap_after_a_round();
  const size_t free_before = free_device_bytes();
  EXPECT_LT(heap_after_a_round(), settled + 8 * kCallsEach);
  EXPECT_GE(free_device_bytes(), free_before);
  for (int i = 0; i < 8; ++i) EXPECT_THAT(counters.at(i).read(), Each(2 * kCallsEach * i));
  for (CUstream stream : streams) DRIVER(cuStreamDestroy, stream);
}

TEST_F(GpuRuntime, PtxThatTheDriverRefusesComesBackWithItsLog) {
  rt::Plan plan = rt::decode_bundle(add_bytes(), "");
  for (rt::Code& code : plan.codes) code.ptx.replace(code.ptx.rfind("ret;"), 4, "weave;");
  const std::string bytes = rt::encode_bundle(plan);
  EXPECT_THAT([&] { Bundle(bytes.data(), bytes.size()).preload(); },
              refuses("which CUDA ", " compiled for sm_", "with a driver for CUDA", "weave"));
}

TEST_F(GpuRuntime, AllocatingFreeingAndUnloadingSpoilNoCapture) {
  const Bundle add = adder();
  auto other = std::make_unique<Bundle>(adder());
  other->preload();
  const rt::ContextScope context(0);
  const Counters counters;
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  DRIVER(cuStreamCreate, &stream, CU_STREAM_DEFAULT);
  DRIVER(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  const auto is_still_captured = [&] {
    CUstreamCaptureStatus status{};
    DRIVER(cuStreamIsCapturing, stream, &status);
    return status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
  };
  add.call({counters.tensor, 1}, {stream, nullptr, 0, nullptr});
  for (const DLDeviceType kind : {kDLCUDA, kDLCUDAHost}) {
    {
      const Allocation memory(1 << 22, {kind, 0});
      EXPECT_TRUE(is_still_captured()) << "after allocating on " << kind;
    }
    EXPECT_TRUE(is_still_captured()) << "after freeing on " << kind;
  }
  other.reset();
  EXPECT_TRUE(is_still_captured()) << "after unloading";
  DRIVER(cuStreamEndCapture, stream, &graph);
  DRIVER(cuGraphDestroy, graph);
  DRIVER(cuStreamDestroy, stream);
}

TEST_F(GpuRuntime, TheTableOfArchitecturesHasThisGpusLimit) {
  const rt::Driver& cuda = rt::driver();
  EXPECT_EQ(rt::architecture(cuda.arch(0)).shared_bytes,
            cuda.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 0));
}

TEST_F(GpuRuntime, RunningOutOfMemoryIsAnErrorAndTheNextCallWorks) {
  EXPECT_THAT([] { Allocation(size_t{1} << 42); },
              refuses("could not allocate 4398046511104 bytes on the GPU: out of memory"));
  const Counters counters;
  adder().call({counters.tensor, 7});
  EXPECT_THAT(counters.read(), Each(7));
}

}  // namespace
}  // namespace heddle::test
