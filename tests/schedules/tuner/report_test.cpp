#include <gmock/gmock.h>
#include <heddle/default_knobs.h>

#include <regex>

#include "schedules/tuner/keys.h"
#include "tests/schedules/tuner/hand_scheduled.h"

namespace heddle::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// A time of 0 is a wrong result.
Record trial(const std::string& threads, double microseconds, double floor = 0) {
  Record record{
      "pad",  "pads=1,1", "d1", {{"x", "f32", {8}, {""}, {0}}}, "A GPU", 90, {{"threads", threads}},
      threads};
  record.status = microseconds > 0 ? "ok" : "wrong";
  record.microseconds = microseconds;
  record.floor = floor;
  return record;
}

std::vector<std::string> ticks_of_the_curve(double least, double most) {
  const std::string page = search_report({trial("32", least), trial("64", most)});
  const std::string curve = page.substr(0, page.find("</svg>"));
  const std::regex tick(">([^<>]*) µs</text>");
  return {std::sregex_token_iterator(curve.begin(), curve.end(), tick, 1), {}};
}

TEST(TuningReport, EscapesWhatUsersWroteAndNeedsNoOtherFile) {
  Records records{{trial("32", 9), trial("<b>", 0), trial("64", 7)}, {}};
  records.all[2].loops = "for <i> in 3";
  const std::string page = report_html(records);
  EXPECT_THAT(page, HasSubstr("<pre>for &lt;i&gt; in 3"));
  EXPECT_THAT(page, HasSubstr("<li>threads=&lt;b&gt;: wrong"));
  EXPECT_THAT(page, HasSubstr("<title>threads=32: 9.0 µs</title>"));
  for (const char* part : {"<b>", "src=", "href=", "nan"}) EXPECT_THAT(page, Not(HasSubstr(part)));
}

TEST(TuningReport, OfOneTrialHasNoChartAndNoEmptySectionAndSaysWhatTheFloorIs) {
  EXPECT_THAT(search_report({trial("32", 9, 6)}),
              AllOf(HasSubstr(" 1 trial."), HasSubstr(">1.50<"), HasSubstr(">threads=32<"),
                    HasSubstr("floor</i> is the time to read"), Not(HasSubstr("<svg")),
                    Not(HasSubstr("<h3>"))));
}

TEST(TuningReport, MentionsNoFloorAndNoFailureThatItDoesNotHave) {
  EXPECT_THAT(search_report({trial("32", 9), trial("64", 8)}),
              AllOf(HasSubstr(" 2 trials."), Not(HasSubstr("loor")), Not(HasSubstr("fail"))));
}

TEST(TuningReport, HasRoundTicksOverAnyRange) {
  EXPECT_THAT(ticks_of_the_curve(41.9, 130), ElementsAre("50", "60", "80", "100", "120"));
  EXPECT_THAT(ticks_of_the_curve(3.9, 4),
              ElementsAre("3.8", "3.85", "3.9", "3.95", "4", "4.05", "4.1"));
  EXPECT_THAT(ticks_of_the_curve(87, 1300), ElementsAre("100", "200", "500", "1000"));
  EXPECT_THAT(ticks_of_the_curve(7, 123456), ElementsAre("10", "100", "1000", "10000", "100000"));
  EXPECT_EQ(ticks_of_the_curve(1e-320, 1.7e308).size(), 12);
}

TEST(TuningReport, TellsFailuresFromCandidatesThatHaveNotRun) {
  Record built = trial("128", 0);
  built.status = "built";
  EXPECT_THAT(search_report({built}), AllOf(HasSubstr("1 candidate is built but not yet measured"),
                                            Not(HasSubstr("trial")), Not(HasSubstr("ran right"))));
  EXPECT_THAT(search_report({built, trial("128", 5), trial("128", 0)}),
              AllOf(HasSubstr("1 trial, of which 1 failed. No candidate ran right.<"),
                    HasSubstr("<li>threads=128: wrong")));
}

TEST(TuningReport, OfSeveralSearchesStartsWithARowForEach) {
  Records records{{trial("32", 9, 3), trial("32", 0)}, {}};
  records.all[1].name = records.all[1].definition = "other";
  const std::string page = report_html(records);
  EXPECT_THAT(page.substr(0, page.find("<h2>")),
              AllOf(HasSubstr("floor</i> is"), HasSubstr(">pad pads=1,1<"), HasSubstr(">3.00<"),
                    HasSubstr(">other pads=1,1<"), HasSubstr(">none<")));
}

// The knobs of a record of the default, as the report gets them.
std::string default_knobs_of(const Tunable& measured, const Tunable& today) {
  Record record = trial("", 1);
  record.name = measured.name;
  record.options = "";
  tuner::Probe(measured.define({placeholder("x", {8}, f32)}), {}).stamp(record);
  return with_default_knobs(today, {record})[0].knobs_text();
}

TEST(TuningReport, GetsTheValuesOfDefaultsOnlyFromTheOperatorThatWasMeasured) {
  EXPECT_EQ(default_knobs_of(scaling(), scaling()), "threads=256");
  EXPECT_EQ(default_knobs_of(scaling(), scaling(3)), "the default knobs");
  EXPECT_EQ(default_knobs_of(scaling(), halved_sums()), "the default knobs");
}

TEST(TuningReport, GetsNoValueForAKnobWithTwoDefaults) {
  const auto define = [](const std::vector<Tensor>& in) {
    const Tensor y = in[0] * 2;
    return Definition{{in[0], y}, [y](const Knobs& knobs) {
                        Schedule s(y, knobs);
                        const Split first = s[y].split(s[y].axis(0), s.knob("both", {2, 4}));
                        const Split second = s[y].split(first.outer, s.knob("both", {4, 2}));
                        s[y].split(second.outer, s.knob("one", {8, 16}));
                        return s;
                      }};
  };
  EXPECT_EQ(default_knobs_of({"twice", define}, {"twice", define}), "one=8");
}

}  // namespace
}  // namespace heddle::test
