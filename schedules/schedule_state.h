#pragma once

#include <heddle/schedule.h>

#include <list>
#include <set>

#include "dsl/stages/stage_graph.h"
#include "schedules/default/size_class.h"

namespace heddle {

using KnobChoices = std::map<std::string, std::vector<std::string>>;

struct Schedule::State {
  stages::StageGraph graph;
  Knobs knobs;
  KnobChoices knobs_read = {};
  std::list<std::pair<Expr, Schedule>> specializations = {};
  bool is_optional = false;
};

struct ScheduleAccess {
  static Schedule::State& state(const Schedule& schedule) { return *schedule.state_; }
};

/// A schedule with every root stage mapped, and the knobs that it read on the way.
struct Completed {
  std::vector<stages::Specialization> graphs;
  KnobChoices knobs;
};
Completed complete(const Schedule& schedule);

/// Gives the default mapping to the root stages whose loops were left alone.
void map_unscheduled(Schedule& schedule);

/// The same, but a kernel may take in its row reductions, and the schedule may be specialized.
void map_and_fuse(Schedule& schedule, schedules::SizeClass& sizes, schedules::SizeClass& widths);
/// Whether the knob `batch_invariant` was given as 1. It is a promise, so no tuner searches it.
bool is_batch_invariant(Schedule& schedule);
/// Maps a RowSort whose rows fit a block, at once or after tiles of them. Otherwise it returns
/// false, and leaves a Map of what radix sorts give. Where it can, the kernel also computes
/// `reductions`, which have one result for each row.
bool map_or_replace_sort(Schedule& schedule, const Tensor& sorted, std::vector<Tensor> reductions,
                         bool may_specialize);
/// Lets exact sums of scalar values do without their sort, in a specialization if sizes decide.
void sum_without_sorting(Schedule& schedule);
/// Spares the launch of each stage that is stored only for the sake of its checks.
void move_checks_beside(Schedule& schedule);
/// Adds the stages that a scan needs when one of its loops is bound to blocks.
void split_scans(Schedule& schedule);

}  // namespace heddle
