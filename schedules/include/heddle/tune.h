// Searching a schedule's knobs by measurement, and building with what was found.
#pragma once

#include <heddle/records.h>
#include <heddle/registry.h>
#include <heddle/schedule.h>

namespace heddle {

/// A schedule for any values of its knobs. An empty one stands for default_schedule.
using Scheduler = std::function<Schedule(const Knobs&)>;

/// An operator on some placeholders: its signature and its schedule.
struct Definition {
  std::vector<Argument> arguments;
  Scheduler schedule = {};

  Schedule scheduled(const Knobs& knobs) const;
};

/// An operator with its options set. `define` is called for other sizes too, to find out which
/// records are of the same operator, and from several threads.
struct Tunable {
  std::string name;
  std::function<Definition(const std::vector<Tensor>& placeholders)> define;
  /// Part of the key of its records, so say here what sets it apart from others of its name.
  std::string options = {};
  /// The operator under a record's options, so that two spellings of the same ones match.
  std::function<Tunable(const std::string& options)> with_options = {};
};

Tunable tunable(const registry::Entry& entry, const registry::Options& options);

struct TuneProgress {
  int trials = 0;
  double best_microseconds = 0;  // 0 while nothing has run right
  double seconds_left = 0;
};

struct TuneOptions {
  /// The file that the search resumes from and appends to. Without one, nothing is kept.
  std::string records;
  /// The search ends at whichever comes first. Trials that the file has already count.
  int trials = 64;
  double seconds = 1e9;
  double seconds_per_trial = 20;

  Knobs start = {};  // measured first
  Knobs fixed = {};  // left out of the search
  enum class Search { model, random, exhaustive } search = Search::model;
  uint64_t seed = 0;

  /// How far a float may be from the `cpu` target's, as a share of its size plus its tensor's root
  /// mean square. Below 0, it is a few roundings of its type.
  double tolerance = -1;
  /// Takes times from this file of records instead of a GPU.
  std::string replay = {};
  /// Builds the next candidates for `arch` into this folder, for heddle_runner, and measures
  /// nothing.
  std::string export_to = {};
  int arch = 90;
  /// The command that measures, if not the heddle_runner that came with the library.
  std::vector<std::string> runner = {};

  std::function<void(const TuneProgress&)> on_progress = {};
};

struct TuneResult {
  Records records;  // of this search, the earlier ones too
  std::optional<Record> best, by_default;
  int pruned = 0;  // by a constraint or a limit of the GPU, and so never run
};

/// `inputs` are as for Module::run. They should be typical, since skew and density decide the
/// winner.
TuneResult tune(const Tunable& op, const std::vector<Tensor>& placeholders,
                const std::vector<Value>& inputs, const TuneOptions& options);

struct Chosen {
  Schedule schedule;
  std::vector<Argument> arguments;
  std::string origin;  // which record, or that it is the default
};

/// The schedule of the best record for these shapes, else for near ones, else of those that ship
/// with Heddle, else the default. An outdated record is named on standard error, once. Where sizes
/// are symbolic and several were tuned, it has a specialization for each range of sizes.
Chosen choose_schedule(const Tunable& op, const std::vector<Tensor>& placeholders,
                       const Target& target, const Records& records = {});
/// Builds that schedule or, if its knobs are too much for these sizes, the default.
Module build(const Tunable& op, const std::vector<Tensor>& placeholders, const Target& target,
             const Records& records = {}, std::string* origin = nullptr);

const Records& shipped_records();

}  // namespace heddle
