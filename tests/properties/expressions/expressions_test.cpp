// Every expression builds in silence, and gives what the interpreter gives. A seed makes one module
// of up to 98 expressions. HEDDLE_SEEDS=FIRST-LAST takes other seeds than the few that CI runs.
#include <iostream>

#include "tests/properties/expressions/program_text.h"
#include "tests/properties/expressions/random_batch.h"
#include "tests/properties/expressions/watch.h"
#include "tests/properties/seeds.h"
#include "tests/support/targets.h"

namespace heddle::test::expressions {
namespace {

// Shrinking takes many builds, and one fault fails many seeds.
constexpr int kMostShrunk = 3;

HEDDLE_TEST_ON_EACH_TARGET(Expressions);

TEST_P(Expressions, GiveWhatTheInterpreterGives) {
  const auto [first, last] = seeds_or("1-6");
  int right = 0, failed_seeds = 0;
  for (uint64_t seed = first; seed <= last; ++seed) {
    std::cout << "seed " << seed << "\n" << std::flush;  // before, in case it crashes
    const bool is_gpu = GetParam() == Target::Kind::cuda;
    // Odd seeds take the paths for sm_80.
    const Target target{GetParam(), seed % 2 == 1 ? 80 : is_gpu ? Target::gpu().arch : 90};
    const Batch batch = random_batch(seed);
    const std::optional<Failure> failure = watched_check(batch, target);
    if (!failure) {
      right += count_expressions(batch);
    } else if (++failed_seeds > kMostShrunk) {
      ADD_FAILURE() << "HEDDLE_SEEDS=" << seed << ": " << failure->message;
    } else {
      const Finding small = shrink({batch, *failure}, target);
      ADD_FAILURE() << "HEDDLE_SEEDS=" << seed << ": " << small.failure.message << "\n\n"
                    << program_text(small, target);
    }
  }
  std::cout << right << " expressions were right; " << failed_seeds << " seeds failed\n";
}

}  // namespace
}  // namespace heddle::test::expressions
