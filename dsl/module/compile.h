#pragma once

#include <heddle/module.h>

#include "dsl/module/foreign_call.h"
#include "dsl/stages/stage_graph.h"

namespace heddle {

enum class Variants { all, for_dense_tensors };

/// Lowers each variant of each graph, and compiles them for the target. The last graph is taken
/// when no other's condition holds.
Module compile(std::vector<stages::Specialization> graphs, const std::vector<Argument>& given,
               const Target& target, Variants variants = Variants::all);

/// Compiles only the variant that `call` takes, which is the plan's last. Those before it have
/// guards but no kernels: a call that one of them takes needs another module.
std::shared_ptr<ModuleState> compile_for_call(std::vector<stages::Specialization> graphs,
                                              const std::vector<Argument>& given,
                                              const Target& target, const CallArguments& call);

/// The arguments of Module::run, and new arrays for the outputs: those of Module::call.
std::vector<Value> with_outputs(const Module& module, const std::vector<Value>& inputs);
/// The position of the variant that Module::call would take.
size_t variant_taken(const Module& module, const std::vector<Value>& arguments);

}  // namespace heddle
