#include "dsl/module/compile.h"

#include "schedules/schedule_state.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;

TEST(AModuleForDenseTensors, TakesEveryValueOfAScalar) {
  const Scalar divisor("divisor", i32);
  const Tensor x = placeholder("x", {21}, i32);
  const Tensor y = compute("y", {1}, [&](Expr i) { return cast(u16, i / divisor); });
  const Tensor z = compute("z", {1}, [&](Expr i) {
    return if_then_else(divisor > i / 2 - 1073741823 && i + 3 < 21, x(i + 3), 3);
  });
  const Module module = compile(complete(default_schedule(std::vector{y, z})).graphs,
                                {x, divisor, y, z}, Target::sim(), Variants::for_dense_tensors);
  const Array values = Array::of(i32, {21}, std::vector<double>(21, 7));
  for (const int value : {8, 1, -1}) {
    const auto results = module.run({values, value});
    EXPECT_THAT(results[0].values(), ElementsAre(0));
    EXPECT_THAT(results[1].values(), ElementsAre(7));
  }
}

}  // namespace
}  // namespace heddle::test
