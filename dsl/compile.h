#pragma once

#include <heddle/module.h>

#include "dsl/lower/stage_graph.h"

namespace heddle {

/// Lowers each variant of each graph, and compiles them for the target. The last graph is taken
/// when no other's condition holds.
Module compile(std::vector<lower::Specialization> graphs, const std::vector<Argument>& arguments,
               const Target& target);

}  // namespace heddle
