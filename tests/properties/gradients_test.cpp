// The gradients of random f64 pipelines, and their second derivatives, agree with central
// differences. HEDDLE_SEEDS=FIRST-LAST takes other seeds than the few that CI runs.
#include <iostream>

#include "tests/properties/gradients_steps.h"
#include "tests/properties/seeds.h"

namespace heddle::test {
namespace {

class RandomGradients : public OnEachTarget {
 protected:
  static void check(const std::string& usual_seeds, int order) {
    const auto [first, last] = seeds_or(usual_seeds);
    const auto builder = [](const Schedule& schedule, const std::vector<Argument>& arguments) {
      const bool is_gpu = GetParam() == Target::Kind::cuda;
      return build(schedule, arguments, is_gpu ? tested_gpu() : Target{GetParam()});
    };
    for (uint64_t seed = first; seed <= last; ++seed) {
      try {
        // A second derivative is a much longer pipeline than its function.
        const SmoothPipeline pipeline(seed, order == 1 ? 4 : 3);
        std::cout << "seed " << seed << ":" << pipeline.text << "\n" << std::flush;
        EXPECT_TRUE(pipeline.point.has_right_gradients(pipeline.outputs, builder, order))
            << "HEDDLE_SEEDS=" << seed;
      } catch (const Error& error) {
        ADD_FAILURE() << "HEDDLE_SEEDS=" << seed << ": " << error.what();
      }
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, RandomGradients,
                         ::testing::Values(Target::Kind::cpu, Target::Kind::sim,
                                           Target::Kind::cuda),
                         target_label);

TEST_P(RandomGradients, AgreeWithDifferences) {
  check(GetParam() == Target::Kind::sim ? "9-10" : "1-8", 1);
}

TEST_P(RandomGradients, HaveSecondDerivativesThatDo) {
  check(GetParam() == Target::Kind::sim ? "11" : "12-13", 2);
}

}  // namespace
}  // namespace heddle::test
