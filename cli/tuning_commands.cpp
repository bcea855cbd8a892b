#include <heddle/default_knobs.h>
#include <unistd.h>

#include <iomanip>
#include <iostream>
#include <set>

#include "cli/operands.h"
#include "cli/operators.h"
#include "cli/output.h"
#include "cli/record_files.h"

namespace heddle::cli {
namespace {

// On a terminal, one line that is written over. Elsewhere, a line for each new best.
class ProgressLine {
 public:
  void operator()(const TuneProgress& progress) {
    const bool is_news =
        std::exchange(best_, progress.best_microseconds) != progress.best_microseconds;
    if (!is_terminal_ && !is_news) return;
    std::cerr << (is_terminal_ ? "\r\033[K" : "") << "trial " << progress.trials << ": best "
              << std::fixed << std::setprecision(1) << best_ << " us, about "
              << std::setprecision(0) << progress.seconds_left << " s left"
              << (is_terminal_ ? "" : "\n") << std::flush;
  }
  void finish() const { std::cerr << (is_terminal_ ? "\r\033[K" : ""); }

 private:
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  double best_ = 0;
};

void print_result(const TuneResult& result, bool is_replayed) {
  std::set<std::string> tried;
  std::string failure;
  int failures = 0;
  for (const Record& record : result.records.all) {
    tried.insert(record.schedule);
    if (record.status != "ok" && failures++ == 0)
      failure = cat(record.knobs_text(), ": ", record.status, ", ", record.message);
  }
  if (!result.best)
    refuse_value("no candidate ran right", failure.empty() ? "" : "; the first was " + failure);
  const Record& best = *result.best;
  std::cout << best.name << " " << best.inputs_text() << " on " << best.gpu
            << (is_replayed ? ", from recorded times" : "") << "\n"
            << tried.size() << (tried.size() == 1 ? " trial, " : " trials, ") << failures
            << " failed, " << result.pruned << " pruned\n"
            << "                 us  x floor\n";
  const auto row = [&](const char* name, double time, const std::string& note) {
    std::cout << std::left << std::setw(9) << name << std::right << std::fixed
              << std::setprecision(1) << std::setw(10) << time << std::setprecision(2)
              << std::setw(9) << time / best.floor << "  " << note << "\n";
  };
  if (result.by_default) row("default", result.by_default->microseconds, "");
  row("best", best.microseconds, best.knobs_text());
  row("floor", best.floor, "each tensor once, at the speed of a copy");
}

TuneOptions tune_options(const Request& request) {
  TuneOptions options;
  options.records = request.records.empty() ? "" : request.records[0];
  const bool is_open_ended = request.seconds || request.search == "exhaustive";
  options.trials = request.trials.value_or(is_open_ended ? INT32_MAX : options.trials);
  options.seconds = request.seconds.value_or(options.seconds);
  options.seconds_per_trial = request.time_limit;
  options.start = knobs_of(request.start);
  options.fixed = knobs_of(request.knobs);
  if (request.search != "model")
    options.search =
        request.search == "random" ? TuneOptions::Search::random : TuneOptions::Search::exhaustive;
  options.seed = request.seed;
  options.tolerance = request.tolerance;
  options.replay = request.replay;
  options.export_to = request.export_to;
  options.arch = parse_architecture(request.arch);
  return options;
}

// The searches of other programs' operators stay as they are.
Records with_known_defaults(const Records& records) {
  std::map<std::string, Entry> operators;
  for (const Entry& entry : program_operators()) {
    for (const Entry& op : {entry, registry::gradient_of(entry)})
      operators.try_emplace(op.name, op);
  }
  Records in_full;
  for (std::vector<Record>& search : records.tasks()) {
    const auto op = operators.find(search[0].name);
    if (op != operators.end())
      search = with_default_knobs(tunable(op->second, Options({})), search);
    in_full.all.insert(in_full.all.end(), search.begin(), search.end());
  }
  return in_full;
}

}  // namespace

void tune(const Request& request) {
  if (!request.export_to.empty() && request.inputs.size() > 1)
    refuse_value("--export takes one file of tensors");
  const Entry op = requested_operator(request);
  // Refuses a file of another kind, before anything is appended to it.
  earlier_records(request.records.at(0));
  for (const std::string& path : request.inputs) {
    const Operands operands(op, request, path);
    TuneOptions options = tune_options(request);
    ProgressLine progress;
    options.on_progress = std::ref(progress);
    const TuneResult result =
        heddle::tune(operands.tunable, operands.placeholders, operands.inputs, options);
    progress.finish();
    report_problems(result.records);
    if (request.export_to.empty()) {
      print_result(result, !request.replay.empty());
      continue;
    }
    std::cout << "Built " << result.records.all.size()
              << " candidates. On a machine with a GPU, run: heddle_runner " << request.export_to
              << "\nThen here: heddle merge " << request.export_to << "/records.jsonl --records "
              << options.records << "\n";
  }
}

void merge(const Request& request) {
  const std::string& into = request.records.at(0);
  const Records more = load_records(request.inputs);
  std::set<std::string> known;
  const Records earlier = earlier_records(into);
  report_problems(earlier);
  for (const Record& record : earlier.all) known.insert(record.json());
  int added = 0;
  for (const std::vector<Record>& task : more.tasks()) {
    std::vector<Record> taken = request.only_winners ? ranked(task) : task;
    if (request.only_winners && !taken.empty()) taken.resize(1);
    for (Record& record : taken) {
      if (request.only_winners) record.loops.clear();
      if (!known.insert(record.json()).second) continue;
      Records::append(into, record);
      ++added;
    }
  }
  std::cout << "Added " << added << " of " << more.all.size() << " records to " << into << "\n";
}

void report(const Request& request) {
  refuse_to_overwrite(request.output, request.inputs);
  refuse_to_overwrite_records(request.output);  // as in -o *.jsonl, with the page's name left out
  const Records records = load_records(request.inputs);
  if (records.all.empty()) refuse_value(join(request.inputs, ", "), " holds no records");
  write_output(request.output, {report_html(with_known_defaults(records))});
}

}  // namespace heddle::cli
