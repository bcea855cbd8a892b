// Records that the first release wrote. Never change or remake them. Those on the GPU "Stand-in"
// have made-up times, and the others were measured.
#include <filesystem>

#include "bench/user_operators.h"
#include "schedules/schedule_state.h"
#include "schedules/tuner/review.h"
#include "tests/schedules/tuner/hand_scheduled.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using tuner::Standing;

std::string path_of(const std::string& name) {
  return HEDDLE_TESTS_DIR "/data/released/" + name + "_1.jsonl";
}

// As if the compiler had changed so much that it could make none of their hashes again.
Records with_lost_hashes(Records records) {
  for (Record& record : records.all) {
    record.definition += "-lost";
    record.schedule += "-lost";
  }
  return records;
}

// As `heddle merge --winners` leaves them.
Records without_loops(Records records) {
  for (Record& record : records.all) record.loops.clear();
  return records;
}

Tunable rms_norm() {
  const auto define = [](const std::vector<Tensor>& in) {
    const user::RmsNorm norm = user::rms_norm(in[0], in[1]);
    return Definition{{in[0], in[1], {"out", norm.y}}, [=](const Knobs& knobs) {
                        return user::rms_norm_schedule(norm, in[0], knobs);
                      }};
  };
  return {"rms_norm", define};
}

Tunable library(const std::string& name, const std::vector<std::string>& options) {
  return tunable(registry::find(registry::library(), name), registry::Options(options));
}

struct Case {
  Tunable op;
  std::vector<Tensor> placeholders;
  std::string knobs;  // of the winner

  Chosen chosen(const Records& records) const {
    return choose_schedule(op, placeholders, Target::cuda(90), records);
  }
  void expect_chosen(const Records& records) const {
    EXPECT_THAT(chosen(records).origin, AllOf(StartsWith("the record of"), HasSubstr(knobs)))
        << op.name;
  }
};

Case scaling_case() {
  return {scaling(), {placeholder("x", {1000}, f32)}, "(threads=64,"};
}

Case halved_sums_case() {
  return {halved_sums(),
          {placeholder("x", {100, 64}, f32), placeholder("index", {500}, i64),
           placeholder("source", {500, 64}, f32)},
          "(threads=64,"};
}

Case rms_norm_case() {
  return {rms_norm(),
          {placeholder("x", {8192, 4096}, bf16), placeholder("weight", {4096}, bf16)},
          "(the default knobs, 49.82 us)"};
}

Case pad_case() {
  return {library("pad", {"pads=1,2"}), {placeholder("x", {64, 800}, f32)}, "(threads=64,"};
}

std::vector<Case> default_cases() {
  return {pad_case(),
          {library("cumsum", {"dim=1"}), {placeholder("x", {512, 8192}, f32)}, "(threads=128,"},
          {library("embedding_bag", {}),
           {placeholder("table", {100, 64}, f32), placeholder("index", {50, 8}, i64)},
           "(fold_threads=64,"}};
}

// A small call, which the first release gave kernels for long segments.
std::vector<Case> cases_with_fewer_kernels() {
  return {{library("scatter_reduce", {"dim=0", "reduce=mean"}),
           {placeholder("x", {100}, f32), placeholder("index", {500}, i64),
            placeholder("source", {500}, f32)},
           "(fold_threads=64,"}};
}

TEST(ReleasedRecords, OfSchedulesWrittenByHandAreChosenEvenIfTheirHashesAreLost) {
  const Records records = Records::load(path_of("hand_schedules"));
  for (const Case& each : {scaling_case(), halved_sums_case()}) {
    each.expect_chosen(records);
    each.expect_chosen(with_lost_hashes(records));
    each.expect_chosen(with_lost_hashes(without_loops(records)));
    EXPECT_THAT(each.chosen(records).schedule.loops(), HasSubstr("in 64  [thread_x]"));
  }
  rms_norm_case().expect_chosen(Records::load(path_of("records")));
  rms_norm_case().expect_chosen(with_lost_hashes(Records::load(path_of("records"))));
}

TEST(ReleasedRecords, OfAScheduleWrittenByHandOutliveTheDefaultMappingOfItsOtherKernels) {
  Records records = with_lost_hashes(Records::load(path_of("hand_schedules")));
  for (Record& record : records.all) {
    if (record.is_final) record.loops += "kernel gone:\n  for gone.i0 in 7  [block_x]\n";
  }
  halved_sums_case().expect_chosen(records);
}

TEST(ReleasedRecords, OfAScheduleThatItsAuthorHasChangedAreNotChosen) {
  Case changed = scaling_case();
  changed.op = scaling(2, 8);
  changed.knobs = "(the default knobs,";
  changed.expect_chosen(Records::load(path_of("hand_schedules")));
}

TEST(ReleasedRecords, OfDefaultSchedulesAreChosenWhileTheirLoopsAreTheSame) {
  const Records records = Records::load(path_of("default_schedules"));
  for (const Case& each : default_cases()) {
    each.expect_chosen(records);
    each.expect_chosen(with_lost_hashes(records));
  }
}

TEST(ReleasedRecords, OfDefaultSchedulesThatHaveLostKernelsOpenAndAreOutdated) {
  const Records records = Records::load(path_of("default_schedules"));
  for (const Case& each : cases_with_fewer_kernels()) {
    EXPECT_THAT(each.chosen(records).origin,
                AllOf(HasSubstr(each.knobs), HasSubstr("is outdated")));
  }
}

// This guards version_1_text. Nothing else can vouch for a record of a default schedule that has no
// loops, or let a search count old times.
TEST(ReleasedRecords, HaveHashesThatCanBeMadeAgain) {
  const Case pad{library("pad", {"mode=replicate", "pads=1,1,1,1"}),
                 {placeholder("x", {32, 64, 256, 256}, bf16)},
                 "threads=1024"};
  const Case cumsum{
      library("cumsum", {"dim=-1"}), {placeholder("x", {4096, 32768}, bf16)}, "vectors=4"};
  for (const auto& [each, file] : {std::pair{scaling_case(), "hand_schedules"},
                                   {rms_norm_case(), "records"},
                                   {pad, "shipped"},
                                   {cumsum, "shipped"}}) {
    const Records records = Records::load(path_of(file));
    each.expect_chosen(records);
    for (const Record& record : records.all) {
      if (record.name != each.op.name) continue;
      // That hash covers every size, and few long rows are now scanned in one launch.
      if (each.op.name != cumsum.op.name) {
        EXPECT_EQ(tuner::definition_hash(each.op, each.placeholders, 1), record.definition);
      }
      EXPECT_EQ(tuner::Review::of(each.op, each.placeholders, {record}).value().standing(record),
                Standing::exact)
          << record.json();
    }
  }
}

TEST(ReleasedRecords, LetASearchResumeWithoutMeasuringThemAgain) {
  const TemporaryFolder folder;
  TuneOptions options{folder / "records.jsonl"};
  std::filesystem::copy(path_of("hand_schedules"), options.records);
  options.runner = {"python3", HEDDLE_TESTS_DIR "/python/stand_in_runner.py"};
  options.trials = 5;
  std::vector<int> trials;
  options.on_progress = [&](const TuneProgress& progress) { trials.push_back(progress.trials); };
  const Case scale = scaling_case();
  tune(scale.op, scale.placeholders, {Array(f32, {1000})}, options);
  EXPECT_EQ(trials, std::vector{5});
  scale.expect_chosen(Records::load(options.records));
}

TEST(ReleasedRecords, ThatANewDefaultScheduleHasOutdatedAreNamedOnceAndStartTheNextSearch) {
  const TemporaryFolder folder;
  TuneOptions options{folder / "records.jsonl"};
  for (Record record : with_lost_hashes(Records::load(path_of("default_schedules"))).all) {
    if (record.is_final) record.loops += "kernel gone:\n  for gone.i0 in 7  [block_x]\n";
    Records::append(options.records, record);
  }
  const Case pad = pad_case();
  ::testing::internal::CaptureStderr();
  for (int build = 0; build < 2; ++build) {
    EXPECT_THAT(pad.chosen(Records::load(options.records)).origin,
                AllOf(StartsWith("the default schedule, since"), HasSubstr("is outdated")));
  }
  options.runner = {"python3", HEDDLE_TESTS_DIR "/python/stand_in_runner.py"};
  options.trials = 1;
  const TuneResult result = tune(pad.op, pad.placeholders, {Array(f32, {64, 800})}, options);
  EXPECT_EQ(::testing::internal::GetCapturedStderr(),
            "heddle: warning: the record of pad pads=1,2 for x=f32[64,800] on Stand-in "
            "(threads=64, 10 us) is outdated, since the operator or its schedule has changed. Tune "
            "again: the search will start from its knobs.\n");
  EXPECT_EQ(result.records.all.at(0).knobs_text(), "threads=64");
  pad.expect_chosen(Records::load(options.records));
}

// A default schedule may stop offering a knob to the search, but must still take it by name.
TEST(ReleasedKnobs, AreStillAccepted) {
  const Tensor x = placeholder("x", {4096, 1024}, f32);
  const Tensor index = placeholder("index", {4096}, i64);
  const Tensor table = placeholder("table", {1000, 1024}, f32);
  const Tensor bins = placeholder("bins", {256}, f32);
  const Tensor weights = placeholder("weights", {4096}, f32);
  const Tensor long_rows = placeholder("long_rows", {4096, 32768}, bf16);
  const Tensor moment = placeholder("moment", {1000}, f32);
  const Tensor grad = placeholder("grad", {512, 1024}, f32);
  const Bags bags{placeholder("bags", {512, 8}, i64)};
  using Choices = std::map<std::string, std::vector<KnobValue>>;
  const std::vector<std::pair<std::vector<Tensor>, Choices>> released{
      {{pad(x, {1, 1}, PadMode::replicate)},
       {{"threads", {32, 64, 128, 256, 512, 1024}},
        {"vectors", {1, 2, 4, 8}},
        {"vector_bytes", {4, 8, 16}},
        {"prefetch_kb", {0, 1024, 2048, 4096, 8192}}}},
      {{permute(x, {1, 0})}, {{"tile", {32, 64, 128}}}},
      {{user::softmax(x).y}, {{"row_reductions", {"fused", "separate"}}}},
      {{cumsum(long_rows, 1)}, {{"prefetch_rounds", {0, 1}}}},
      {{index_add(table, 0, index, x)},
       {{"fold_threads", {32, 64, 128, 256, 512}},
        {"fold_vectors", {1, 2, 4}},
        {"bytes_in_flight", {32, 64, 128, 256}},
        {"blocks", {4096, 16'384, 65'536}},
        {"threads", {128}},
        {"prefetch_kb", {0}}}},
      {{index_add(bins, 0, index, weights)},
       {{"fold_threads", {64}}, {"fold_vectors", {2}}, {"vectors", {4}}}},
      {{index_add(bins, 0, index, weights, 1, Sum::fp32_atomic)},
       {{"combine_in_warps", {0, 1}}, {"privatize", {0, 1}}}},
      {update_rows("step", {table, moment}, bags, grad, rowwise_adagrad({0.1F, 1e-8F})),
       {{"row_threads", {4, 8, 16, 32, 128, 512}}}}};
  for (const auto& [outputs, choices] : released) {
    for (const auto& [name, values] : choices) {
      for (const KnobValue& value : values)
        EXPECT_NO_THROW(complete(default_schedule(outputs, {{name, value}}))) << name << value.text;
    }
  }
}

}  // namespace
}  // namespace heddle::test
