// The prelude as ordinary C++, which also puts it before the compiler's warnings and clang-tidy.
#include <gtest/gtest.h>

// clang-format off
#include "dsl/codegen/prelude/types.cuh"
#include "dsl/codegen/prelude/machine.h"
#include "dsl/codegen/prelude/host.cuh"
#include "dsl/codegen/prelude/arithmetic.cuh"
#include "dsl/codegen/prelude/fp8.cuh"
#include "dsl/codegen/prelude/memory.cuh"
#include "dsl/codegen/prelude/atomics.cuh"
#include "dsl/codegen/prelude/threads.cuh"
#include "dsl/codegen/prelude/blocks.cuh"
#include "dsl/codegen/prelude/sort.cuh"
#include "dsl/codegen/prelude/sort_buckets.cuh"
#include "dsl/codegen/prelude/sort_few.cuh"
#include "dsl/codegen/prelude/bin_sums.cuh"
#include "dsl/codegen/prelude/bitonic.cuh"
// clang-format on

namespace heddle {
namespace {

TEST(Prelude, NarrowLanesShareWordsAndWrapAroundAlone) {
  const Vec<i8, 5> sums = ramp<5>(i8{125}, i8{1}) + i8{1};
  EXPECT_EQ(sizeof sums, 8);
  EXPECT_EQ(sums[1], 127);
  EXPECT_EQ(sums[2], -128);
  EXPECT_EQ(sums[4], -126);
}

TEST(Prelude, AMaskOfTheFirstLanesSelects) {
  const Vec<int, 4> picked = select(First<4>{3}, ramp<4>(0, 10), -1);
  EXPECT_EQ(picked[2], 20);
  EXPECT_EQ(picked[3], -1);
  EXPECT_FALSE(all_on<4>(First<4>{3}));
  EXPECT_FALSE(any_on<4>(First<4>{-2}));
  EXPECT_EQ(lanes_before<8>(-5, INT32_MAX).count, 8);
  EXPECT_EQ(lanes_before<8>(5, INT32_MIN).count, 0);
}

TEST(Prelude, BitCountsKeepToTheWidthOfTheirType) {
  EXPECT_EQ(popcount(i16{-1}), 16);
  EXPECT_EQ(count_leading_zeros(u8{3}), 6);
  EXPECT_EQ(count_leading_zeros(0U), 32);
  EXPECT_EQ(count_trailing_zeros(i64{0}), 64);
}

}  // namespace
}  // namespace heddle
