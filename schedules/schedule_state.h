#pragma once

#include <heddle/schedule.h>

#include <list>
#include <set>

#include "dsl/lower/stage_graph.h"

namespace heddle {

struct Schedule::State {
  lower::StageGraph graph;
  Knobs knobs;
  std::set<std::string> knobs_read = {};
  std::list<std::pair<Expr, Schedule>> specializations = {};
};

struct ScheduleAccess {
  static Schedule::State& state(const Schedule& schedule) { return *schedule.state_; }
};

/// Gives the default mapping to the root stages whose loops were left alone.
void map_unscheduled(Schedule& schedule);

/// Adds the stages that a scan needs when one of its loops is bound to blocks.
void split_scans(Schedule& schedule);

}  // namespace heddle
