// A schedule as loop nests, for users and for their errors.
#pragma once

#include "dsl/stages/stage_graph.h"

namespace heddle::stages {

/// The loops of one root stage and of the stages inside it.
std::string nest_text(const StageGraph& graph, const Stage& root);
std::string nest_text(const StageGraph& graph);
/// For each class of sizes, its kernels and why each was mapped as it was.
std::string explanation(const std::vector<Specialization>& graphs);

/// Refuses a schedule: names the stage, says what is wrong and how to fix it, and shows the nest.
[[noreturn]] void refuse_schedule(const StageGraph& graph, const Stage& stage,
                                  const std::string& problem, const std::string& fix);

}  // namespace heddle::stages
