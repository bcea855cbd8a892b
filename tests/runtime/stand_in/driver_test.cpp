// What the runtime asks of the driver, on machines that the tests cannot have.
#include "tests/runtime/stand_in/driver.h"

#include <gmock/gmock.h>
#include <heddle/bundle.h>

#include <cstdlib>
#include <thread>

#include "runtime/bundle.h"
#include "runtime/files.h"
#include "runtime/images.h"

namespace {
thread_local int allocations = 0;
}

__attribute__((noinline)) void* operator new(size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}
__attribute__((noinline)) void operator delete(void* memory) noexcept {
  std::free(memory);
}
__attribute__((noinline)) void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace heddle {
namespace {

using stand_in::machine;
using stand_in::seen;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr const char* kPtx = ".version 8.1";

class StandInDriver : public ::testing::Test {
 protected:
  void SetUp() override {
    machine().archs = {90, 80};
    machine().jit_error.clear();
    machine().refused_image.clear();
    machine().images.clear();
    machine().launches = machine().is_capturing = machine().spoiled_captures = 0;
    seen() = {};
    for (rt::Code& code : plan.codes) {
      code.ptx = kPtx;
      code.cubins = {{80, "sm80"}, {90, "sm90"}, {86, "sm86"}};
    }
  }

  Bundle loaded() const {
    const std::string bytes = rt::encode_bundle(plan);
    return {bytes.data(), bytes.size()};
  }

  // Pads f32[4,8] by 2. Nothing runs, so any addresses will do.
  static void pad(const Bundle& bundle, int device = 0, void* stream = nullptr) {
    pad(bundle, {kDLCUDA, device}, {kDLCUDA, device}, stream);
  }
  static void pad(const Bundle& bundle, DLDevice from, DLDevice to, void* stream = nullptr) {
    alignas(16) static std::array<float, 128> memory;
    std::array<int64_t, 4> sizes{4, 8, 8, 12};
    const DLTensor x{memory.data(), from, 2, {kDLFloat, 32, 1}, &sizes[0], nullptr, 0};
    const DLTensor out{&memory[32], to, 2, x.dtype, &sizes[2], nullptr, 0};
    bundle.call({x, 2, out}, {stream, nullptr, 0, nullptr});
  }

  static void need_shared_memory(rt::Variant& variant, int64_t bytes) {
    variant.launches.at(0).shared_bytes = variant.program.size();
    variant.program.push_back({rt::Opcode::constant, 0, 0, 0, bytes});
  }

  rt::Plan plan =
      rt::decode_bundle(rt::read_file(HEDDLE_TESTS_DIR "/data/released/pad_1.heddle"), "pad");
};

TEST_F(StandInDriver, TakesTheNewestCubinOfTheGpusGenerationAndElsePtx) {
  for (const int arch : {80, 86, 89, 90, 100}) {
    machine().archs[0] = arch;
    pad(loaded());
  }
  EXPECT_THAT(machine().images, ElementsAre("sm80", "sm86", "sm86", "sm90", kPtx));
  EXPECT_EQ(machine().live_libraries, 0);
}

TEST_F(StandInDriver, ACubinRunsUnderAnOlderDriverOfItsMajorVersionButPtxDoesNot) {
  plan.cuda_version = 13020;
  for (rt::Code& code : plan.codes) code.ptx = ".version 9.2";
  pad(loaded());
  EXPECT_THAT(machine().images, ElementsAre("sm90"));
  machine().archs[0] = 100;
  EXPECT_THAT(
      [&] { pad(loaded()); },
      ThrowsMessage<Error>(HasSubstr("by CUDA 13.2, but the driver supports only CUDA 13.0")));
  machine().archs[0] = 90;
  plan.cuda_version = 14000;
  EXPECT_THAT(
      [&] { loaded().preload(); },
      ThrowsMessage<Error>(HasSubstr("by CUDA 14.0, but the driver supports only CUDA 13.0")));
}

TEST_F(StandInDriver, PtxOfAnOldVersionRunsWhateverCompiledIt) {
  plan.cuda_version = 14000;
  pad(loaded());
  EXPECT_THAT(machine().images, ElementsAre(kPtx));
}

TEST(PtxVersions, NeedTheCudaThatBroughtThem) {
  for (const auto& [ptx, cuda] :
       {std::pair{81, 12010}, {85, 12050}, {87, 12080}, {88, 12090}, {90, 13000}}) {
    EXPECT_EQ(rt::cuda_version_for_ptx(ptx), cuda);
    EXPECT_EQ(rt::ptx_version_for_cuda(cuda), ptx);
  }
}

TEST_F(StandInDriver, PtxThatAsksForTooOldAVersionIsTriedWithTheDriversOwn) {
  for (rt::Code& code : plan.codes) code = {code.symbol, ".version 8.1\n.target sm_80"};
  machine().refused_image = ".version 8.1\n.target sm_80";
  pad(loaded());
  EXPECT_THAT(machine().images,
              ElementsAre(".version 8.1\n.target sm_80", ".version 9.0\n.target sm_80"));
  EXPECT_EQ(machine().launches, 1);
}

TEST_F(StandInDriver, TegraSharesNoCubinWithOtherGpus) {
  for (rt::Code& code : plan.codes) code.cubins = {{80, "sm80"}, {87, "sm87"}};
  for (const int arch : {87, 89}) {
    machine().archs[0] = arch;
    pad(loaded());
  }
  for (rt::Code& code : plan.codes) code.cubins = {{87, "sm87"}};
  pad(loaded());
  EXPECT_THAT(machine().images, ElementsAre("sm87", "sm80", kPtx));
}

TEST_F(StandInDriver, ACubinThatTheDriverRefusesGivesWayToTheNextAndThenToPtx) {
  machine().archs[0] = 89;
  machine().refused_image = "sm86";
  pad(loaded());
  machine().archs[0] = 90;
  machine().refused_image = "sm90";
  pad(loaded());
  EXPECT_THAT(machine().images, ElementsAre("sm86", "sm80", "sm90", kPtx));
  EXPECT_EQ(machine().launches, 2);
}

TEST_F(StandInDriver, ACallTakesTheFirstVariantWhoseSharedMemoryItsGpuHas) {
  for (rt::Variant& variant : plan.variants) need_shared_memory(variant, 150 << 10);
  need_shared_memory(plan.variants.back(), 99 << 10);
  for (const auto& [arch, kilobytes] :
       {std::pair{80, 150}, {86, 99}, {89, 99}, {90, 150}, {120, 99}}) {
    machine().archs[0] = arch;
    const Bundle bundle = loaded();
    bundle.preload();
    pad(bundle);
    EXPECT_EQ(seen().launch_shared_bytes, kilobytes << 10) << arch;
  }
}

TEST_F(StandInDriver, APreloadAndACallRefuseAModuleThatNeedsMoreSharedMemory) {
  for (rt::Variant& variant : plan.variants) need_shared_memory(variant, 150 << 10);
  machine().archs[0] = 86;
  const auto refusal = ThrowsMessage<Error>(
      HasSubstr("needs 153600 bytes of shared memory in a block, but this sm_86 has 101376"));
  EXPECT_THAT([&] { loaded().preload(); }, refusal);
  EXPECT_THAT([&] { pad(loaded()); }, refusal);
  EXPECT_EQ(machine().launches, 0);
}

TEST_F(StandInDriver, NoCallGoesOnToAVariantThatTheWorkspaceWasNotSizedFor) {
  const rt::Variant later = plan.variants.back();
  for (rt::Variant& variant : plan.variants) need_shared_memory(variant, 150 << 10);
  plan.variants.back().name = "case1_general";
  plan.variants.push_back(later);
  machine().archs[0] = 86;
  pad(loaded());
  EXPECT_EQ(machine().launches, 1);
  plan.variants.back().program.push_back({rt::Opcode::workspace});
  EXPECT_THAT([&] { pad(loaded()); }, ThrowsMessage<Error>(HasSubstr("needs 153600 bytes")));
}

TEST_F(StandInDriver, AnOlderGpuIsRefusedWithBothArchitectures) {
  machine().archs[0] = 75;
  EXPECT_THAT([&] { pad(loaded()); },
              ThrowsMessage<Error>(HasSubstr("for sm_80 and later, but the GPU is sm_75")));
}

TEST_F(StandInDriver, AFailedJitGivesBothVersionsAndItsLogAndIsTriedAgain) {
  const Bundle bundle = loaded();
  machine().jit_error = "line 7; error: no such opcode";
  EXPECT_THAT([&] { pad(bundle); },
              ThrowsMessage<Error>(AllOf(HasSubstr("CUDA 13.0 compiled for sm_80, on sm_90"),
                                         HasSubstr("a driver for CUDA 13.0"),
                                         HasSubstr("line 7; error: no such opcode"))));
  machine().jit_error.clear();
  pad(bundle);
  EXPECT_EQ(machine().launches, 1);
}

TEST_F(StandInDriver, OneModuleServesEachDeviceWithItsOwnCodeAndContext) {
  const Bundle bundle = loaded();
  for (const int device : {0, 1, 0, 1}) {
    pad(bundle, device);
    EXPECT_EQ(seen().launch_context, &machine().primary.at(device));
    EXPECT_EQ(seen().current, nullptr);
  }
  EXPECT_THAT(machine().images, ElementsAre("sm90", "sm80"));
  EXPECT_THAT([&] { pad(bundle, 2); }, ThrowsMessage<Error>(HasSubstr("open the tensors' device")));
}

TEST_F(StandInDriver, ACallKeepsTheCallersContextAndStream) {
  CUctx_st own{1};
  seen().current = &own;
  pad(loaded(), 1, &own);
  EXPECT_EQ(seen().launch_context, &own);
  EXPECT_EQ(static_cast<void*>(seen().launch_stream), &own);
  EXPECT_EQ(seen().current, &own);
}

TEST_F(StandInDriver, AContextOfAnotherDeviceIsSetAsideButItsStreamIsRefused) {
  CUctx_st own{1};
  CUstream_st own_stream{&own}, right_stream{machine().primary.data()};
  seen().current = &own;
  pad(loaded(), 0, &right_stream);
  EXPECT_EQ(seen().launch_context, machine().primary.data());
  EXPECT_THAT([&] { pad(loaded(), 0, &own_stream); },
              ThrowsMessage<Error>(HasSubstr("on device 0, but the stream is of another device")));
  {
    const Allocation memory(16, {kDLCUDA, 0});
  }
  EXPECT_EQ(machine().live_allocations, 0);
  EXPECT_EQ(heddle_synchronize(0), HEDDLE_OK);
  EXPECT_EQ(seen().current, &own);
}

TEST_F(StandInDriver, ManagedMemoryServesAnyDevice) {
  const DLDevice managed{kDLCUDAManaged, 0};
  pad(loaded(), managed, {kDLCUDA, 1});
  EXPECT_EQ(machine().launch_device, 1);
  CUctx_st own{1};
  seen().current = &own;
  pad(loaded(), managed, managed);
  EXPECT_EQ(seen().launch_context, &own);
  EXPECT_THAT(
      [&] { pad(loaded(), {kDLCUDA, 0}, {kDLCUDA, 1}); },
      ThrowsMessage<Error>(HasSubstr("is on device 1, but earlier tensors are on device 0")));
}

TEST_F(StandInDriver, AllocatingLoadingAndFreeingSpoilNoCapture) {
  machine().is_capturing = 1;
  {
    const Allocation memory(16), pinned(16, {kDLCUDAHost, 0});
    pad(loaded());
  }
  EXPECT_EQ(machine().spoiled_captures, 0);
  EXPECT_EQ(machine().live_libraries, 0);
}

TEST_F(StandInDriver, AfterAPreloadACallNeitherLoadsNorWaitsAndTakesNothingFromTheHeap) {
  const Bundle bundle = loaded();
  bundle.preload();
  EXPECT_EQ(machine().images.size(), plan.codes.size());
  const int before = allocations, waits = machine().waits;
  ASSERT_GT(before, 0);
  pad(bundle);
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(machine().waits, waits);
  EXPECT_EQ(machine().launches, 1);
}

TEST_F(StandInDriver, ThreadsThatStartTogetherShareOneModuleAndItsKernels) {
  const std::string bytes = rt::encode_bundle(plan);
  const Bundle bundle = loaded();
  heddle_module* shared = nullptr;
  std::array<heddle_module*, 8> found{};
  std::vector<std::thread> threads;
  for (heddle_module*& own : found) {
    threads.emplace_back([&] {
      check(heddle_load_once(bytes.data(), bytes.size(), &shared));
      own = shared;
      for (int call = 0; call < 2000; ++call) pad(bundle, call % 2);
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(found, ::testing::Each(AllOf(shared, ::testing::NotNull())));
  EXPECT_EQ(machine().launches, 16'000);
  EXPECT_EQ(machine().images.size(), 2);
  heddle_free(shared);
}

}  // namespace
}  // namespace heddle
