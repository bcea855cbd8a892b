// One root stage, and the stages inside it, as a Halide pipeline.
#pragma once

#include "dsl/lower/halide/expand_reads.h"
#include "dsl/lower/variant.h"

namespace heddle::lower {

/// What a lowered loop was in the schedule.
struct LoopTag {
  const Stage* stage = nullptr;
  int loop = -1;
  Binding binding = Binding::serial;
  std::string name;
  bool is_fold = false;
};

struct KernelPipeline {
  /// Its values mean nothing; its stores are intrinsics.
  Halide::Func output;
  std::vector<Halide::Parameter> parameters;
  std::map<std::string, LoopTag> tags;  // by the name that Halide gives the loop
  std::vector<Collective> collectives;
  std::map<std::string, const Stage*> stages;  // by the name of each array that holds their values
  std::vector<std::pair<Function, const Stage*>> in_registers;
};

/// Every loop stays serial, and Heddle's passes apply the tags.
KernelPipeline make_pipeline(Variant& variant, const Variant::Step& step);

/// Halide stores the values of an update one at a time, unless it sees that they read each other,
/// and it does not look into calls. This is the same value, with those reads where it does look.
Expr showing_reads_of(const std::string& function, const Expr& value);

}  // namespace heddle::lower
