#include <heddle/notebook.h>

#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

const std::string& hostile() {
  static const std::string text = "<script>'\"&";
  return text;
}

TEST(Views, AHeatMapHasEachValueAndSaysWhatItLeavesOut) {
  const View small = view(Array::of(f32, {2, 2}, {1, -0.5, NAN, 1000000}), "a");
  EXPECT_EQ(small.text, "a: f32[2,2]\n      1   -0.5\n    nan 1000000");
  EXPECT_THAT(small.html, AllOf(HasSubstr(">-0.5</td>"), HasSubstr("hsl(24,90%,60%)'>1000000<")));
  EXPECT_THAT(view(counting(i32, {5, 4, 30})).html,
              HasSubstr("the first 16 of 20 rows, and 24 of 30 columns"));
  EXPECT_EQ(view(Array(f32, {3, 0})).text, "f32[3,0]");
  EXPECT_EQ(view(Array(f32, {})).text, "f32[]\n      0");
}

TEST(Views, ATensorHasItsTypeAndShapeAndEachResultItsValues) {
  const Tensor x = placeholder("x", {Size("n"), 6}, bf16), y = placeholder("y", {}, i32);
  const std::string note = "// A Tensor is only a definition. For values, build and run it.";
  EXPECT_EQ(view(x).text, "x: bf16[n,6]\n" + note);
  EXPECT_EQ(view(x.sum(1), "sums").text, "sums: bf16[n]\n" + note);
  EXPECT_EQ(view(std::vector{x, y}).text, "x: bf16[n,6]\ny: i32[]\n" + note);
  EXPECT_EQ(view(Arrays{{counting(i32, {2}), Array(f32, {})}}).text,
            "[0]: i32[2]\n      0      1\n[1]: f32[]\n      0");
}

TEST(Views, UserTextIsEscapedEverywhere) {
  Record record{hostile(),
                hostile(),
                "d",
                {{hostile(), "f32", {1}, {""}, {0}}},
                hostile(),
                90,
                {{hostile(), hostile()}},
                "s"};
  record.status = "ok";
  record.microseconds = record.floor = 1;
  record.loops = hostile();
  Record failed = record;
  failed.schedule = failed.status = failed.message = hostile();
  const Timing timing{hostile(), hostile(), 2, 1, true};
  for (const View& shown : {view(Array(f32, {1}), hostile()), view(std::vector<Grade>{{hostile()}}),
                            view(Tensor::full({1}, 0), hostile()), view(std::vector{timing}),
                            view_roofline({1, 1, 1e9}, {timing}),
                            view(TuneResult{{{record, failed}, {}}, record, record})}) {
    EXPECT_THAT(shown.html,
                AllOf(Not(HasSubstr("<script")), HasSubstr("&lt;script&gt;&apos;&quot;&amp;")));
  }
}

TEST(Views, HighlightedCodeIsStillTheCode) {
  const Tensor x = placeholder("x", {100}, bf16);
  const Tensor y = pad(x, {1, 1});
  const Module module = build(default_schedule(y), {x, y}, Target::cuda());
  for (const View& shown : {view_cuda(module), view_ptx(module), view(module)}) {
    std::string plain;
    for (size_t at = 0; at < shown.html.size(); ++at) {
      if (shown.html[at] == '<') {
        at = shown.html.find('>', at);
      } else if (shown.html[at] == '&') {
        plain += std::map<char, char>{{'l', '<'}, {'g', '>'}, {'a', '&'}, {'q', '"'}}.at(
            shown.html[at + 1]);
        at = shown.html.find(';', at);
      } else {
        plain += shown.html[at];
      }
    }
    EXPECT_EQ(plain, shown.text);
    EXPECT_THAT(shown.html, HasSubstr("font-weight:bold"));
  }
}

TEST(Views, TheThreadsOfThePictureAreThoseOfTheSchedule) {
  const Tensor x = placeholder("x", {2, 3}, f32);
  const Tensor y = compute("y", {2, 4}, [&](const Expr& i, const Expr& j) { return x(i, j / 2); });
  Schedule s(y);
  s[y].bind(s[y].axis(0), block_x).bind(s[y].axis(1), thread_x);
  const Module module = build(s, {x, y}, Target::sim());
  const std::vector<Value> inputs{Array(f32, {2, 3})};
  EXPECT_THAT(view_threads(module, inputs, "y").text,
              AllOf(HasSubstr("stores each element of y\n   0   0   0   0\n   1   1   1   1\n"),
                    HasSubstr("lane\n   0   1   2   3\n   0   1   2   3")));
  EXPECT_THAT(view_threads(module, inputs, "x").text,
              AllOf(HasSubstr("loads each element of x"), HasSubstr("others too)\n  0+  2+  ·")));
  EXPECT_THAT([&] { view_threads(module, inputs, "z"); }, refuses("no tensor z", "x, y"));
  EXPECT_THAT([&] { view_threads(build(s, {x, y}, Target::cpu()), inputs, "y"); },
              refuses("built for sim, not for cpu"));
}

TEST(Views, WithNoGpuATimeIsStoredOrAbsentAndSaysWhich) {
  if (has_gpu()) GTEST_SKIP() << "this machine has a GPU";
  const Tensor x = placeholder("x", {32, 64, 256, 256}, bf16);
  const Tensor y = pad(x, {1, 1, 1, 1}, PadMode::replicate);
  const auto shown = [&](int threads) {
    Schedule s(y);
    const auto [block, thread] = s[y].split(s[y].fuse_all(), threads);
    s[y].bind(block, block_x).bind(thread, thread_x);
    const char* stored = HEDDLE_TESTS_DIR "/../tutorials/notebooks/measured.jsonl";
    return view(time_on_gpu("a thread to an element", s, {x, y}, stored)).html;
  };
  EXPECT_THAT(shown(256), HasSubstr("stored measurements from an NVIDIA"));
  EXPECT_THAT(shown(128), AllOf(HasSubstr("no stored measurement"), Not(HasSubstr("µs"))));
}

}  // namespace
}  // namespace heddle::test
