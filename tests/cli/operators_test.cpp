// This program's heddle_add_operators uses Operator and Instance as the first release had them.
#include "cli/operators.h"

#include <heddle/command.h>

#include "tests/schedules/tuner/hand_scheduled.h"
#include "tests/support/targets.h"

void heddle_add_operators(std::vector<heddle::cli::Operator>& operators) {
  using namespace heddle;
  const auto scale = [](const std::vector<Tensor>& in, const cli::Options&) {
    const Scalar gain("gain", f32);
    const Tensor out = map("out", in[0], [&](const Expr& v) { return v * gain; });
    return cli::Instance{{gain}, {out}, {}, {{"gain", "3"}}};
  };
  cli::Operator rescheduled = operators.at(0);
  rescheduled.name = "my_" + rescheduled.name;
  rescheduled.define = [define = rescheduled.define](const std::vector<Tensor>& in,
                                                     const cli::Options& options) {
    cli::Instance instance = define(in, options);
    instance.schedule = test::flat_schedule(instance.outputs.at(0).output.value(), 4);
    return instance;
  };
  operators.push_back(rescheduled);
  operators.push_back({"gather", {"x"}, {{"gain", "multiplies x"}}, false, scale});
}

namespace heddle::test {
namespace {

TEST(ProgramOperators, MayGiveOneOfTheLibrarysAnotherSchedule) {
  const Tunable op = tunable(cli::find_operator("my_pad"), cli::Options({"pads=1,1"}));
  EXPECT_THAT(op.define({placeholder("x", {5000}, f32)}).scheduled({{"threads", 96}}).loops(),
              ::testing::HasSubstr("in 96  [thread_x]"));
}

TEST(ProgramOperators, ReplaceTheLibrarysOfTheSameName) {
  EXPECT_EQ(cli::program_operators().size(), registry::library().size() + 1);
  const registry::Entry own = cli::find_operator("gather");
  const std::vector x{placeholder("x", {2}, f32)};
  const cli::Options none({});
  EXPECT_EQ(own.apply(x, none).values.at("gain"), "3");
  const Module module = build(tunable(own, none), x, Target::cpu());
  EXPECT_THAT(module.run({Array::of(f32, {2}, {1, 2}), 5.0})[0].values(),
              ::testing::ElementsAre(5, 10));
}

}  // namespace
}  // namespace heddle::test
