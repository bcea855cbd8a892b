// The loop of a search: propose a batch, build it, measure it, record it.
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <filesystem>

#include "dsl/support/temporary_folder.h"
#include "runtime/files.h"
#include "schedules/runner/job.h"
#include "schedules/runner/runner.h"
#include "schedules/schedule_state.h"
#include "schedules/tuner/builder.h"
#include "schedules/tuner/review.h"

namespace heddle {
namespace tuner {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

// Enough to keep cores busy, and few enough that the model learns between them.
constexpr int kBatch = 8;
constexpr size_t kMostEarlierWinners = kBatch / 2;

std::vector<std::string> own_runner() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(shipped_records), &library);
  const fs::path beside = fs::path(library.dli_fname).parent_path() / "../bin/heddle_runner";
  return {fs::exists(beside) ? beside.string() : "heddle_runner", "--serve"};
}

class Tuner {
 public:
  Tuner(const Tunable& op, const std::vector<Tensor>& placeholders,
        const std::vector<Value>& inputs, const TuneOptions& options)
      : op_(op),
        placeholders_(placeholders),
        inputs_(inputs),
        options_(options),
        definition_(op.define(placeholders)),
        search_(options.search, options.seed) {
    if (options.trials < 1 || !(options.seconds > 0) || !(options.seconds_per_trial > 0))
      refuse("a search needs at least one trial and some time");
    if (!options.replay.empty() && !options.export_to.empty())
      refuse("a search cannot both replay and export");
    for (const Knobs& given : {options.fixed, options.start})
      complete(definition_.scheduled(given));
    describe_task();
  }

  TuneResult run() {
    if (options_.replay.empty()) {
      prepare_job();
    } else {
      load_replay();
    }
    const bool resumes = !options_.records.empty() && fs::exists(options_.records);
    const Records earlier = resumes ? load(options_.records) : Records();
    resume(earlier);
    searching_since_ = Clock::now();
    std::vector<Record> batch;
    if (!options_.start.empty()) accept(values_of(options_.start), batch);
    accept_earlier_winners(earlier, batch);
    accept({}, batch);
    const bool is_blind =
        !options_.export_to.empty() || options_.search != TuneOptions::Search::model;
    while (trials_ < options_.trials && seconds_since(started_) < options_.seconds) {
      const auto wanted =
          static_cast<size_t>(std::min(is_blind ? 4 * kBatch : kBatch, options_.trials - trials_));
      batch.resize(std::min(batch.size(), wanted));
      search_.propose(wanted - batch.size(),
                      [&](const Values& values) { return accept(values, batch); });
      if (batch.empty()) break;
      for (const Record& candidate : built(std::exchange(batch, {}))) take(candidate);
    }
    if (runner_) {
      std::vector<Record> finalists = runner::finalists(result_.records.all);
      for (const Record& finalist : runner_->measure_finalists(built(std::move(finalists))))
        keep(finalist);
    }
    if (!options_.export_to.empty()) {
      const std::string lines =
          join(exported_, "", [](const Record& record) { return record.json() + "\n"; });
      rt::write_file(runner::candidates_path(folder_), {lines});
      result_.records.all = exported_;
    }
    for (const Record& record : ranked(result_.records.all)) {
      if (!result_.best) result_.best = record;
      if (record.is_default) result_.by_default = record;
    }
    return result_;
  }

 private:
  static double seconds_since(Clock::time_point then) {
    return std::chrono::duration<double>(Clock::now() - then).count();
  }

  void describe_task() {
    task_.name = op_.name;
    task_.options = op_.options;
    task_.definition = definition_hash(op_, placeholders_);
    task_.arch = options_.arch;
    std::map<std::string, Array::Sizes> shapes;
    auto value = inputs_.begin();
    for (const Argument& argument : definition_.arguments) {
      if (value == inputs_.end() || (!argument.input && !argument.scalar)) continue;
      if (argument.input && value->array) shapes[argument.input->name()] = value->array->shape();
      ++value;
    }
    for (const Tensor& placeholder : placeholders_) {
      Record::Input& input = task_.inputs.emplace_back(input_of(placeholder));
      const auto given = shapes.find(input.name);
      if (given == shapes.end() || given->second.size() != input.shape.size())
        refuse("tune: ", input.name, " needs an array of rank ", input.shape.size(),
               " among the inputs");
      input.shape = given->second;
    }
    const Probe by_default(definition_, {});
    default_hash_ = by_default.hash;
    widen(by_default.space);
  }

  void prepare_job() {
    if (!options_.export_to.empty()) {
      folder_ = options_.export_to;
      std::error_code error;
      fs::create_directories(folder_, error);
      if (error || !fs::is_empty(folder_, error))
        fail(HEDDLE_ERROR_FILE, "cannot export to ", folder_, ": ",
             error ? error.message() : "it is not empty");
      write_job(folder_, definition_, inputs_, options_.tolerance);
      return;
    }
    if (options_.runner.empty()) {
      try {
        task_.arch = Target::gpu().arch;
      } catch (const Error& error) {
        fail(error.code(), "tuning measures on a GPU, but ", error.what(),
             "; export the candidates for another machine, or replay recorded measurements");
      }
    }
    folder_ = scratch_.emplace("heddle-tune").path();
    write_job(folder_, definition_, inputs_, options_.tolerance);
    runner_.emplace(options_.runner.empty() ? own_runner() : options_.runner, folder_,
                    options_.seconds_per_trial);
    task_.gpu = runner_->gpu();
  }

  Records load(const std::string& path) {
    Records records = Records::load(path);
    std::vector<std::string>& problems = result_.records.problems;
    problems.insert(problems.end(), records.problems.begin(), records.problems.end());
    return records;
  }

  // The records of this task that stand at least so well, with the hashes of today. With no GPU at
  // hand, the task is that of the first one that has such records.
  std::vector<Record> records_of_task(const Records& records, Standing worst) {
    std::vector<Record> own;
    for (const std::vector<Record>& search : records.tasks()) {
      Record task = task_;
      task.definition = search[0].definition;
      if (task.gpu.empty() && (search[0].arch == task.arch || !options_.replay.empty()))
        task.gpu = search[0].gpu;
      if (search[0].task() != task.task()) continue;
      const std::optional<Review> review = Review::of(op_, placeholders_, search);
      if (!review) continue;
      for (Record record : search) {
        if (record.status == "built" || review->standing(record) > worst) continue;
        stamp(record, probe(record.knobs).value());
        task_.gpu = record.gpu;
        own.push_back(record);
      }
    }
    return own;
  }

  void load_replay() {
    for (const Record& record : records_of_task(load(options_.replay), Standing::holds))
      recorded_.try_emplace(record.schedule, record);
    if (recorded_.empty())
      refuse(options_.replay, " has no measurement of this ", op_.name, " on ",
             task_.inputs_text());
  }

  void resume(const Records& earlier) {
    for (const Record& record : records_of_task(earlier, Standing::exact)) {
      result_.records.all.push_back(record);
      if (seen_.insert(record.schedule).second) learn(record);
    }
    resumed_ = trials_;
  }

  // Their times no longer count, but their knobs are the best guess that there is.
  void accept_earlier_winners(const Records& earlier, std::vector<Record>& batch) {
    std::vector<Record::Input> measured = task_.inputs;
    for (Record::Input& input : measured) input.symbols.assign(input.shape.size(), "");
    for (const Review& search : searches_near(op_, placeholders_, measured, task_.arch, earlier)) {
      const Record& winner = search.order().front();
      const Standing standing = search.standing(winner);
      if (standing == Standing::exact || batch.size() >= kMostEarlierWinners) continue;
      if (accept(winner.knobs, batch) && standing == Standing::outdated) warn_of_outdated(winner);
    }
  }

  void widen(Space space) {
    for (const auto& [name, value] : options_.fixed) space.erase(name);
    search_.widen(space);
  }

  std::optional<Probe> probe(const Values& values) {
    try {
      Probe found(definition_, values);
      widen(found.space);
      return found;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  void stamp(Record& record, const Probe& probe) const {
    probe.stamp(record);
    record.definition = task_.definition;
    record.is_default = probe.hash == default_hash_;
  }

  // Takes the values unless a constraint refuses them, or others gave the same schedule.
  bool accept(const Values& values, std::vector<Record>& batch) {
    Values all = values_of(options_.fixed);
    all.insert(values.begin(), values.end());
    const std::optional<Probe> found = probe(all);
    if (!found) ++result_.pruned;
    if (!found || (!options_.replay.empty() && recorded_.count(found->hash) == 0) ||
        !seen_.insert(found->hash).second)
      return false;
    Record& candidate = batch.emplace_back(task_);
    stamp(candidate, *found);
    return true;
  }

  std::vector<Record> built(std::vector<Record> batch) const {
    return options_.replay.empty() ? build_candidates(op_, placeholders_, std::move(batch), folder_)
                                   : batch;
  }

  void take(Record candidate) {
    if (candidate.status == "failed") {
      ++result_.pruned;
      search_.observe(candidate.knobs, std::nullopt);
    } else if (!options_.export_to.empty()) {
      exported_.push_back(candidate);
      ++trials_;
    } else if (seconds_since(started_) < options_.seconds || trials_ == 0) {
      candidate.loops.clear();
      const Record measured =
          runner_ ? runner_->measure(candidate) : recorded_.at(candidate.schedule);
      keep(measured);
      learn(measured);
      report_progress();
    }
  }

  void keep(const Record& record) {
    result_.records.all.push_back(record);
    if (!options_.records.empty()) Records::append(options_.records, record);
  }

  void learn(const Record& record) {
    ++trials_;
    search_.observe(record.knobs,
                    record.status == "ok" ? std::optional(record.microseconds) : std::nullopt);
  }

  void report_progress() const {
    if (!options_.on_progress) return;
    const std::vector<Record> order = ranked(result_.records.all);
    const double for_trials =
        seconds_since(searching_since_) / (trials_ - resumed_) * (options_.trials - trials_);
    options_.on_progress(
        {trials_, order.empty() ? 0 : order[0].microseconds,
         std::max(std::min(for_trials, options_.seconds - seconds_since(started_)), 0.0)});
  }

  const Tunable& op_;
  const std::vector<Tensor>& placeholders_;
  const std::vector<Value>& inputs_;
  const TuneOptions& options_;
  Definition definition_;
  Search search_;
  Clock::time_point started_ = Clock::now(), searching_since_;

  Record task_;  // what all its records have in common
  std::string default_hash_, folder_;
  std::optional<TemporaryFolder> scratch_;
  std::optional<runner::Runner> runner_;
  std::map<std::string, Record> recorded_;  // to replay, by schedule
  std::vector<Record> exported_;
  std::set<std::string> seen_;
  int trials_ = 0, resumed_ = 0;
  TuneResult result_;
};

}  // namespace
}  // namespace tuner

TuneResult tune(const Tunable& op, const std::vector<Tensor>& placeholders,
                const std::vector<Value>& inputs, const TuneOptions& options) {
  return tuner::Tuner(op, placeholders, inputs, options).run();
}

}  // namespace heddle
