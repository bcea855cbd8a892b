#include <filesystem>
#include <fstream>

#include "runtime/files.h"
#include "schedules/runner/expected.h"
#include "schedules/runner/job.h"
#include "schedules/runner/runner.h"
#include "schedules/tuner/builder.h"
#include "tests/schedules/tuner/hand_scheduled.h"
#include "tests/support/indices.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

std::vector<Tensor> sized(const Expr& size) {
  return {placeholder("x", {size}, f32)};
}

class Tuning : public ::testing::Test {
 protected:
  TuneOptions with_stand_in(const std::vector<std::string>& faults = {}) const {
    TuneOptions options{path_};
    options.runner = {"python3", HEDDLE_TESTS_DIR "/python/stand_in_runner.py"};
    options.runner.insert(options.runner.end(), faults.begin(), faults.end());
    return options;
  }

  static TuneResult tuned(const TuneOptions& options, int size = 1000) {
    return tune(scaling(), sized(size), {random_values(f32, {size})}, options);
  }

  std::string origin(const Tunable& op, const Expr& size,
                     const Target& target = Target::cuda(90)) const {
    return choose_schedule(op, sized(size), target, Records::load(path_)).origin;
  }

  TemporaryFolder folder_;
  std::string path_ = folder_ / "records.jsonl";
};

TEST_F(Tuning, ACrashAHangAndAWrongResultAreRecordedAndNeverWin) {
  TuneOptions options = with_stand_in({"crash=32", "hang=96", "wrong=64", "failed=512"});
  options.seconds_per_trial = 2;
  options.start = {{"threads", 1024}};
  std::vector<int> trials;
  options.on_progress = [&](const TuneProgress& progress) { trials.push_back(progress.trials); };
  const TuneResult result = tuned(options);
  ASSERT_TRUE(result.best && result.by_default);
  EXPECT_EQ(result.best->knobs_text(), "threads=128");
  EXPECT_TRUE(result.best->is_final);
  EXPECT_EQ(result.by_default->microseconds, 202);
  EXPECT_EQ(result.pruned, 2);
  EXPECT_THAT(trials, ElementsAre(1, 2, 3, 4, 5, 6, 7));

  const Records records = Records::load(path_);
  EXPECT_EQ(records.all[0].knobs_text(), "threads=1024");
  std::map<std::string, std::string> outcomes;
  for (const Record& record : records.all)
    outcomes[record.knobs_text()] = record.status + ": " + record.message;
  EXPECT_EQ(outcomes["threads=32"], "crashed: the process ended with signal 11");
  EXPECT_EQ(outcomes["threads=96"], "timeout: it had not finished after 2 s");
  EXPECT_EQ(outcomes["threads=64"], "wrong: as told");
  EXPECT_THAT(build(scaling(), sized(1000), Target::sim(), records).loops(),
              HasSubstr("in 128  [thread_x]"));
}

TEST_F(Tuning, ASearchResumesAfterAKillInMidWriteAndMeasuresNothingTwice) {
  TuneOptions options = with_stand_in();
  options.trials = 3;
  tuned(options);
  std::ofstream(path_, std::ios::app) << Records::load(path_).all[0].json().substr(0, 70);
  options.trials = 64;
  const TuneResult result = tuned(options);
  EXPECT_THAT(result.records.problems,
              ElementsAre(StartsWith(path_ + ":7: it is no whole JSON object")));
  const Records records = Records::load(path_);
  EXPECT_EQ(std::count_if(records.all.begin(), records.all.end(),
                          [](const Record& r) { return !r.is_final; }),
            7);
  EXPECT_EQ(result.best.value().knobs_text(), "threads=64");
  tuned(options);
  EXPECT_EQ(Records::load(path_).all.size(), records.all.size());
}

TEST_F(Tuning, ABuildTakesTheBestRecordThenTheNearestThenTheDefault) {
  tuned(with_stand_in(), 1000);
  tuned(with_stand_in({"wrong=64", "wrong=32"}), 100'000);
  EXPECT_EQ(origin(scaling(), 1000), "the record of x=f32[1000] on Stand-in (threads=64, 10 us)");
  EXPECT_THAT(origin(scaling(), 30'000),
              StartsWith("the nearest record, of x=f32[100000] on Stand-in (threads=96"));
  EXPECT_EQ(origin(scaling(), 1000, Target::cuda(80)), "the default schedule");
  EXPECT_THAT(origin(scaling(3), 1000), StartsWith("the default schedule"));
  EXPECT_THAT(origin(scaling(2, 8), 1000), HasSubstr("(the default knobs"));

  const Module module = build(scaling(), sized(Size("n")), Target::sim(), Records::load(path_));
  for (const auto& [size, threads] : {std::pair{8, 64}, {10'000, 64}, {10'004, 96}}) {
    const Array values = Array::of(f32, {size}, std::vector<double>(size, 3));
    const std::string kernel = "kernel y_" + module.call({values}) + ": size-dependent blocks of " +
                               std::to_string(threads);
    EXPECT_THAT(module.describe(), HasSubstr(kernel));
    EXPECT_THAT(values.values(), ::testing::Each(6));
  }
}

TEST_F(Tuning, ARecordServesOnlyShapesNearItsOwn) {
  tuned(with_stand_in());
  for (const int size : {125, 8000})
    EXPECT_THAT(origin(scaling(), size), StartsWith("the nearest"));
  for (const int size : {0, 124, 8001}) EXPECT_EQ(origin(scaling(), size), "the default schedule");
}

TEST_F(Tuning, ARecordOutlivesItsCompilerButItsTimeIsMeasuredAgain) {
  TuneOptions options = with_stand_in();
  options.records.clear();
  for (Record record : tuned(options).records.all) {
    record.compiler = "another";
    record.definition += "-lost";
    record.schedule += "-lost";
    record.microseconds /= 2;
    Records::append(path_, record);
  }
  EXPECT_EQ(origin(scaling(), 1000), "the record of x=f32[1000] on Stand-in (threads=64, 5 us)");
  EXPECT_THAT(origin(scaling(2, 8), 1000), HasSubstr("(the default knobs"));

  options.records = path_;
  options.trials = 1;
  EXPECT_EQ(tuned(options).best.value().knobs_text(), "threads=64");
  EXPECT_EQ(origin(scaling(), 1000), "the record of x=f32[1000] on Stand-in (threads=64, 10 us)");
}

TEST_F(Tuning, AnEditedOperatorIsToldOfItsOutdatedRecordUntilItIsTunedAgain) {
  tuned(with_stand_in(), 3000);
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(origin(scaling(3), 3000),
            "the default schedule, since the record of x=f32[3000] on Stand-in (threads=64, 10 us) "
            "is outdated");
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              StartsWith("heddle: warning: the record of scale for x=f32[3000] on Stand-in"));
  const TuneResult result = tune(scaling(3), sized(3000), {Array(f32, {3000})}, with_stand_in());
  EXPECT_EQ(result.records.all.at(0).knobs_text(), "threads=64");
  EXPECT_THAT(origin(scaling(3), 3000), StartsWith("the record of"));
}

TEST_F(Tuning, RecordedTimesReplayWithNoRunner) {
  tuned(with_stand_in({"wrong=64"}));
  TuneOptions options;
  options.replay = path_;
  EXPECT_EQ(tuned(options).best.value().microseconds, 42);
  EXPECT_THAT([&] { tuned(options, 999); },
              refuses("has no measurement of this scale on x=f32[999]"));
}

TEST_F(Tuning, AnExportHoldsTheInputsTheRightOutputsAndABundleForEachCandidate) {
  TuneOptions options;
  options.export_to = folder_ / "job";
  const Array values = Array::of(f32, {2}, {1, -3});
  tune(scaling(), sized(2), {values}, options);
  EXPECT_THAT(values.values(), ElementsAre(1, -3));
  const runner::Expected expected(rt::read_file(runner::expected_path(options.export_to, 0)),
                                  {kDLFloat, 32, 1},
                                  runner::Job::load(options.export_to).arguments.at(0).tolerance);
  const auto difference = [&](const std::vector<double>& got) {
    return expected.difference(static_cast<char*>(Array::of(f32, {2}, got).data()))
        .value_or("none");
  };
  EXPECT_EQ(difference({2.0001, -6}), "none");
  EXPECT_EQ(difference({2, -6.01}), "element 1 is -6.01, not -6");
  EXPECT_EQ(difference({NAN, -6}), "element 0 is nan, not 2");
  const Records candidates = Records::load(runner::candidates_path(options.export_to));
  ASSERT_EQ(candidates.all.size(), 7);
  for (const Record& candidate : candidates.all)
    EXPECT_THAT(Module::load(runner::bundle_path(options.export_to, candidate.schedule)).variants(),
                ElementsAre("dense"));
  EXPECT_THAT([&] { tune(scaling(), sized(2), {values}, options); }, refuses("it is not empty"));
}

TEST_F(Tuning, RefusesBadKnobsAndSaysWhenThereIsNoGpu) {
  TuneOptions options;
  options.start = {{"threads", 16}};
  EXPECT_THAT([&] { tuned(options); },
              refuses("threads=16 break a constraint: a block is at least a warp"));
  options.start = {{"warps", 2}};
  EXPECT_THAT([&] { tuned(options); }, refuses("no knob warps; it has threads"));
  if (!has_gpu())
    EXPECT_THAT([&] { tuned({}); },
                refuses("tuning measures on a GPU, but no NVIDIA driver", "replay"));
}

class GpuTuning : public OnGpu {};

TEST_F(GpuTuning, InPlaceTensorsAreRestoredSoEveryCandidateIsRight) {
  const TuneResult result = tune(scaling(), sized(1 << 20), {random_values(f32, {1 << 20})}, {});
  for (const Record& record : result.records.all) EXPECT_EQ(record.status, "ok") << record.message;
  EXPECT_EQ(result.best.value().gpu, Target::gpu().gpu_name);
  EXPECT_GT(result.best.value().microseconds, result.best.value().floor);
}

TEST_F(GpuTuning, TheRunnerOutlivesWrongFaultyAndSlowBundles) {
  const TemporaryFolder job;
  const Tensor x = placeholder("x", {64}, f32);
  const auto save = [&](const char* name, const std::function<Expr(const Expr&)>& function) {
    const Tensor y = map("y", x, function);
    build(default_schedule(y), {in_place(x, y)}, Target::gpu())
        .save(runner::bundle_path(job.path(), name));
  };
  save("right", [](const Expr& v) { return v + v; });
  save("wrong", [](const Expr& v) { return v * 3; });
  save("faulty",
       [](const Expr& v) { return Halide::select(check_data(v > 1e9F, "too small"), v, 0); });
  save("slow", [](const Expr& v) {
    return fold(100'000'000, {v},
                [](const Values& a, const Expr&) { return Values{Halide::sin(a[0])}; })[0];
  });
  tuner::write_job(job.path(), scaling().define({x}), {random_values(f32, {64})}, -1);
  runner::Runner runner({"heddle_runner", "--serve"}, job.path(), 3);
  std::vector<std::string> statuses;
  for (const char* name : {"wrong", "faulty", "slow", "right"}) {
    Record candidate;
    candidate.schedule = name;
    statuses.push_back(runner.measure(candidate).status);
  }
  EXPECT_THAT(statuses, ElementsAre("wrong", "failed", "timeout", "ok"));
}

}  // namespace
}  // namespace heddle::test
