#include "dsl/codegen/simulator/simulator.h"

#include "runtime/text.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

// Runs 64 threads of a kernel with this body on `int* data`, which holds 64 ints.
void simulate_body(const std::string& body) {
  const codegen::HostLibrary library(cat("namespace heddle { HEDDLE_KERNEL(64) void faulty(int* "
                                         "data) { const int t = thread_index(); ",
                                         body, " } }"),
                                     {"faulty"});
  const Array data(i32, {64});
  void* pointer = data.data();
  void* argument = static_cast<void*>(&pointer);
  const rt::Launch launch{"faulty", 64, 0, 0, {}};
  codegen::simulate(library.entry(0), launch, {0, 0, 1, 16, &argument},
                    {{rt::bytes_of(data.dl_tensor()), true}}, nullptr);
}

TEST(Simulator, ReportsAMisalignedVector) {
  EXPECT_THAT([] { simulate_body("load<4, 4>(data + (t == 5));"); },
              refuses("kernel faulty, block 0, thread 5 loads 16 bytes at a misaligned address"));
}

TEST(Simulator, ReportsAnAccessOutsideItsMemory) {
  EXPECT_THAT([] { simulate_body("store(data + t + 1, 0);"); },
              refuses("thread 63 stores 4 bytes outside"));
  EXPECT_THAT([] { simulate_body("store(shared_at<int>(0) + t, 0);"); },
              refuses("thread 4 stores 4 bytes outside"));
}

TEST(Simulator, ReportsABarrierOrShuffleThatNotAllThreadsReach) {
  EXPECT_THAT([] { simulate_body("if (t != 40) sync_block();"); },
              refuses("barrier that thread 40 does not reach"));
  EXPECT_THAT([] { simulate_body("if (t < 9) shuffle<32>(t, 0); else shuffle<32>(t, 1);"); },
              refuses("shuffle", "does not reach"));
  EXPECT_NO_THROW(simulate_body("if (t < 8) shuffle<8>(t, 0);"));
}

TEST(Simulator, ReportsAWaitThatCannotEnd) {
  const std::string mail =
      "u64* mail = reinterpret_cast<u64*>(data); store(data + t, 0); sync_block(); ";
  EXPECT_THAT([&] { simulate_body(mail + "blocks::await(mail, 0, true, 0);"); },
              refuses("waits for a block that cannot run"));
  EXPECT_NO_THROW(simulate_body(
      mail + "blocks::publish(mail, 0, 7, t == 0); blocks::await(mail, 0, true, 0);"));
}

Grade grade_of_copy(const std::function<void(Stage)>& directives, int size = 1024) {
  const Tensor x = placeholder("x", {size}, f32);
  const Tensor y = map("y", x, [](const Expr& v) { return v; });
  Schedule s(y);
  directives(s[y]);
  return build(s, {x, y}, Target::sim()).grade({Array(f32, {size})}).at(0);
}

TEST(Grade, CountsSectorsAgainstBytes) {
  const auto with_threads_at = [](Loop Split::* half) {
    return grade_of_copy([&](Stage y) { y.bind(y.split(y.axis(0), 32).*half, thread_x); });
  };
  const Grade coalesced = with_threads_at(&Split::inner);
  EXPECT_EQ(coalesced.bytes_needed, 2 * 4096);
  EXPECT_EQ(coalesced.sectors_touched, 2 * 4096 / 32);
  EXPECT_EQ(coalesced.idle_lanes, 0);
  EXPECT_EQ(with_threads_at(&Split::outer).sectors_touched, 2 * 1024);
  EXPECT_THAT(cat(with_threads_at(&Split::outer)), ::testing::HasSubstr("8.00 times the least"));
}

TEST(Grade, CountsIdleLanes) {
  const Grade grade =
      grade_of_copy([](Stage y) { y.bind(y.split(y.axis(0), 32).inner, thread_x); }, 40);
  EXPECT_EQ(grade.lanes, 2 * 64);
  EXPECT_EQ(grade.idle_lanes, 2 * 24);
}

TEST(Grade, CountsBankConflictsWhichARowPitchRemoves) {
  const Tensor x = placeholder("x", {32, 32}, f32);
  const Tensor y = permute(x, {1, 0});
  const auto conflicts = [&](int pitch) {
    Schedule s(y);
    const Tensor tile = s.cache_read(x, Memory::shared);
    const auto [block, row] = s[y].split(s[y].axis(0), 32);
    s[y].bind(block, block_x).bind(row, thread_y).bind(s[y].axis(1), thread_x);
    s[tile]
        .compute_at(block)
        .row_pitch(pitch)
        .bind(s[tile].axis(0), thread_y)
        .bind(s[tile].axis(1), thread_x);
    return build(s, {x, y}, Target::sim()).grade({Array(f32, {32, 32})}).at(0).bank_conflicts;
  };
  EXPECT_EQ(conflicts(32), 32 * 31);
  EXPECT_EQ(conflicts(33), 0);
}

TEST(Grade, NeedsSimWhoseTimeIsRefused) {
  const Tensor x = placeholder("x", {1}, f32);
  const Tensor y = silu(x);
  EXPECT_THAT([&] { build(Schedule(y), {x, y}, Target::cpu()).grade({Array(f32, {1})}); },
              refuses("built for sim"));
  EXPECT_THAT([&] { build(Schedule(y), {x, y}, Target::sim()).time({Array(f32, {1})}); },
              refuses("says nothing of a GPU"));
}

}  // namespace
}  // namespace heddle::test
