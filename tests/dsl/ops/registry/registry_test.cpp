#include <set>

#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using registry::Applied;
using registry::Entry;
using registry::Options;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const Entry& library(const std::string& name) {
  return registry::find(registry::library(), name);
}

TEST(Registry, EachOperatorHasItsOwnNameAndASentence) {
  std::set<std::string> names;
  for (const Entry& entry : registry::library()) {
    EXPECT_TRUE(names.insert(entry.name).second) << entry.name;
    EXPECT_THAT(entry.summary, ::testing::MatchesRegex("[A-Z][^.]+\\.")) << entry.name;
  }
  EXPECT_THAT(names, ::testing::IsSupersetOf({"pad", "index_add", "embedding_bag"}));
}

TEST(Registry, AnEntryBuildsAndRunsWithItsScalars) {
  const Module module = build(tunable(library("pad"), Options({"pads=left,1", "value=7"})),
                              {placeholder("x", {2}, f32)}, Target::cpu());
  EXPECT_THAT(module.run({Array::of(f32, {2}, {1, 2}), 2})[0].values(), ElementsAre(7, 7, 1, 2, 7));
}

TEST(Registry, RefusesUnknownOperatorsTensorsAndOptions) {
  const Tensor x = placeholder("x", {4}, f32);
  const Tensor mask = placeholder("mask", {4}, boolean);
  const Options none({});
  EXPECT_THAT([] { library("pod"); }, refuses("no operator pod; the choices are pad, "));
  EXPECT_THAT([&] { library("masked_fill").apply({x}, none); },
              refuses("masked_fill takes the tensors (x, mask), not (x)"));
  const std::vector swapped{mask, x};
  EXPECT_THAT([&] { library("masked_fill").apply(swapped, none); }, refuses("not (mask, x)"));
  EXPECT_THAT([&] { library("cumsum").apply({x}, Options({"axis=0"})); },
              refuses("cumsum has no option axis (given 0); it has dim"));
}

TEST(Registry, AnEntryCarriesAScheduleToTheTuner) {
  const auto negate = [](const std::vector<Tensor>& in, const Options& options) {
    const Tensor y = map("y", in[0], [](const Expr& v) { return -v; });
    const auto schedule = [y](const Knobs& knobs) {
      Schedule s(y, knobs);
      s[y].bind(s[y].split(s[y].axis(0), 48).inner, thread_x);
      return s;
    };
    return Applied{{}, {y}, {}, options.has("bare") ? std::any(schedule) : Scheduler(schedule)};
  };
  const Entry entry{"negate", "Flips each sign.", {"x"}, {{"bare", "a mistake"}}, negate};
  const std::vector x{placeholder("x", {96}, f32)};
  EXPECT_THAT(tunable(entry, Options({})).define(x).scheduled({}).loops(),
              HasSubstr("in 48  [thread_x]"));
  EXPECT_THAT([&] { tunable(entry, Options({"bare=1"})).define(x); },
              refuses("the schedule of negate must be a heddle::Scheduler"));
}

}  // namespace
}  // namespace heddle::test
