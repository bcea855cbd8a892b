// Every schedule gives the right answer or a clear refusal, and the default one never refuses.
// HEDDLE_SEEDS=FIRST-LAST takes other seeds than the few that CI runs, and HEDDLE_SHRINK_SECONDS
// bounds the time that each failure may take to shrink.
#include <iostream>

#include "tests/properties/seeds.h"
#include "tests/properties/trial.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

std::string setting(const char* name, const char* otherwise) {
  const char* given = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): only read
  return given != nullptr ? given : otherwise;
}

HEDDLE_TEST_ON_EACH_TARGET(Properties);

TEST_P(Properties, EveryScheduleGivesTheRightAnswerOrAClearRefusal) {
  const auto [first, last] = seeds_or("1-12");
  const std::chrono::seconds patience(std::stoi(setting("HEDDLE_SHRINK_SECONDS", "30")));
  pipelines::Counts counts;
  for (uint64_t seed = first; seed <= last; ++seed) {
    std::cout << "seed " << seed << "\n" << std::flush;  // before, in case it crashes
    const bool is_gpu = GetParam() == Target::Kind::cuda;
    // Odd seeds take the paths for sm_80.
    const Target target{GetParam(), seed % 2 == 1 ? 80 : is_gpu ? Target::gpu().arch : 90};
    for (const std::string& report : pipelines::run_trial(seed, target, patience, counts))
      ADD_FAILURE() << "HEDDLE_SEEDS=" << seed << ": " << report;
  }
  std::cout << counts.pipelines << " pipelines: " << counts.right_calls << " calls were right; "
            << counts.refused_calls << " calls and " << counts.refused_schedules
            << " schedules were refused\n";
  if (last - first >= 10) EXPECT_GT(counts.right_calls, counts.refused_calls);
}

}  // namespace
}  // namespace heddle::test
