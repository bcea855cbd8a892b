#include "runtime/tensor_view.h"

#include <gtest/gtest.h>

#include <bitset>
#include <random>

namespace heddle::rt {
namespace {

struct View {
  explicit View(std::mt19937& dice) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      shape[axis] = 1 + static_cast<int64_t>(dice() % 4);
      strides[axis] = static_cast<int64_t>(dice() % 25) - 12;
    }
    item = 1 << dice() % 3;
    start = 500 + item * static_cast<int64_t>(dice() % 12);
  }

  DLTensor tensor() {
    return {nullptr,
            {kDLCPU, 0},
            3,
            {kDLUInt, static_cast<uint8_t>(8 * item), 1},
            shape.data(),
            strides.data(),
            static_cast<uint64_t>(start)};
  }

  std::bitset<1024> bytes() const {
    std::bitset<1024> all;
    for (int64_t at = 0; at < shape[0] * shape[1] * shape[2]; ++at) {
      const int64_t offset = at % shape[0] * strides[0] + at / shape[0] % shape[1] * strides[1] +
                             at / shape[0] / shape[1] * strides[2];
      for (int64_t byte = 0; byte < item; ++byte) all.set(start + offset * item + byte);
    }
    return all;
  }

  std::array<int64_t, 3> shape{}, strides{};
  int64_t item, start;
};

TEST(SharedMemory, IsFoundExactlyForAnyStrides) {
  std::mt19937 dice(1);  // NOLINT(bugprone-random-generator-seed): every run tests the same
  int interleaved = 0;
  for (int trial = 0; trial < 20'000; ++trial) {
    View a(dice), b(dice);
    const bool share = (a.bytes() & b.bytes()).any();
    ASSERT_EQ(may_share_memory(a.tensor(), b.tensor()), share) << trial;
    interleaved += !share && bytes_of(a.tensor()).overlaps(bytes_of(b.tensor())) ? 1 : 0;
  }
  EXPECT_GT(interleaved, 1000);
}

TEST(SharedMemory, IsRuledOutForTheHalvesOfAHugeCache) {
  std::array<int64_t, 3> shape{10'000'000, 16, 1024}, strides{32'768, 1024, 1};
  DLTensor keys{nullptr, {kDLCPU, 0}, 3, {kDLBfloat, 16, 1}, shape.data(), strides.data(), 0};
  DLTensor values = keys;
  values.byte_offset = 32'768;
  EXPECT_FALSE(may_share_memory(keys, values));
  EXPECT_FALSE(may_share_memory(values, keys));
  values.byte_offset -= 2;
  EXPECT_TRUE(may_share_memory(keys, values));
}

}  // namespace
}  // namespace heddle::rt
