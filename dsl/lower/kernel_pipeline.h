// One root stage, and the stages inside it, as a Halide pipeline.
#pragma once

#include "dsl/lower/expand_reads.h"
#include "dsl/lower/variant.h"

namespace heddle::lower {

/// What a lowered loop was in the schedule.
struct LoopTag {
  const Stage* stage = nullptr;
  int loop = -1;
  Binding binding = Binding::serial;
  std::string name;
};

struct KernelPipeline {
  /// Its values mean nothing; its stores are markers.
  Halide::Func output;
  std::vector<Halide::Parameter> parameters;
  std::vector<LoopTag> tags;
  std::vector<Collective> collectives;
  std::map<std::string, const Stage*> stages;  // by the name of the Func that holds their values

  LoopTag tag_of(const For* loop) const;
};

/// For the GPU every loop stays serial, and Heddle's passes apply the tags. For the CPU, Halide
/// does.
KernelPipeline make_pipeline(Variant& variant, const Variant::Step& step, bool for_cpu);

/// Halide's lowered statement, just before it would generate code.
Stmt lower_with_halide(const Halide::Func& output, const Halide::Target& target);

}  // namespace heddle::lower
