#include "runtime/bundle.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

// ptxas would merge the negation, the shift and the sum into one wrong instruction.
Tensor halved_negations(const Tensor& v) {
  return compute("y", {4},
                 [&](const Expr& i) { return -cast(i32, v(i)) / 2 + cast(i32, v(i) >> 32); });
}

HEDDLE_TEST_ON_EACH_TARGET(Negations);

TEST_P(Negations, OfHalfAnI64AreShiftedAsWritten) {
  const Tensor v = placeholder("v", {4}, i64);
  const Array given = Array::of(i64, {4}, {1, 3, 4, 0x1p32 + 5});
  EXPECT_EQ(built({v, halved_negations(v)}).run({given})[0].values(),
            (std::vector<double>{-1, -2, -2, -2}));
}

TEST(ShiftedNegations, ReachNeitherThePtxNorACubin) {
  const Tensor v = placeholder("v", {4}, i64), y = halved_negations(v);
  Target target = Target::cuda(90);
  target.cubins = {90};
  const std::string bundle = build(default_schedule(y), {v, y}, target).bundle();
  for (const rt::Code& code : rt::decode_bundle(bundle, "y").codes) {
    EXPECT_THAT(code.ptx, ::testing::HasSubstr("shr.s32"));
    EXPECT_THAT(code.ptx, ::testing::Not(::testing::HasSubstr("neg.s32")));
    EXPECT_TRUE(code.cubins.empty());
  }
}

}  // namespace
}  // namespace heddle::test
