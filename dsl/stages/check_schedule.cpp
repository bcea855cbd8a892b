#include "dsl/stages/check_schedule.h"

#include <algorithm>

#include "dsl/ir/host_values.h"
#include "dsl/stages/nest_text.h"
#include "dsl/stages/scans.h"

namespace heddle::stages {

using namespace ir;

namespace {

constexpr int kMostLanes = 64;
constexpr int kMostUnrolled = 256;
constexpr int kMostClusterBlocks = 8;  // that every GPU with clusters can run

struct PlacedLoop {
  const Stage* stage;
  int id;

  const LoopData& data() const { return stage->loops[id]; }
  std::string name() const { return cat(stage->name, ".", data().name); }
};

// The loops of other stages that lie around a stage, outermost first.
std::vector<PlacedLoop> loops_around(const StageGraph& graph, const Stage& stage) {
  if (stage.level != Level::attached) return {};
  const Stage& parent = *graph.find(*stage.parent);
  std::vector<PlacedLoop> loops = loops_around(graph, parent);
  for (int depth = 0; depth <= parent.depth_of(stage.parent_loop); ++depth) {
    loops.push_back({&parent, parent.nest[depth]});
  }
  return loops;
}

void check_parent(const StageGraph& graph, const Stage& stage) {
  const Node& node = *stage.definition;
  if (!node.is<Map>() && !node.is<Reduction>() && !stage.is_hand_written()) {
    refuse("stage ", stage.name, " cannot be computed in parts; give it compute_root",
           node.is<Scan>() ? ", or compute_inline to fuse it with its reader" : "");
  }
  const Stage& parent = *graph.find(*stage.parent);
  if (parent.level == Level::inlined) {
    refuse("stage ", stage.name, " is computed at ", parent.name,
           ", which is inlined and has no loops; give that one compute_root or compute_at");
  }
  if (parent.hosted) {
    refuse("stage ", stage.name, " is computed at ", parent.name,
           ", which has no loops of its own; compute it at a loop of ", parent.hosted->host.name());
  }
  if (parent.depth_of(stage.parent_loop) < 0) {
    refuse("stage ", stage.name, " is computed at loop ", parent.name, ".",
           parent.loops[stage.parent_loop].name,
           ", which was split or fused since; call compute_at after that");
  }
}

void check_hand_written(const StageGraph& graph, const Stage& stage) {
  if (stage.is_scheduled || stage.level != Level::root) {
    refuse("stage ", stage.name,
           " is a hand-written pipeline; schedule it with Halide's directives");
  }
  for (const Tensor& read : stage.definition->reads) {
    const Stage* producer = graph.find(read);
    if (producer != nullptr && producer->level != Level::root) {
      refuse("stage ", producer->name, " is read by the hand-written pipeline ", stage.name,
             ", so it needs compute_root");
    }
  }
}

void check_guest(const StageGraph& graph, const Stage& guest) {
  const Stage& host = *graph.find(guest.hosted->host);
  if (guest.level != Level::root || host.level != Level::root) {
    refuse("stage ", guest.name, " is stored with ", host.name,
           ", so neither can be inlined or computed inside another");
  }
  if (guest.is_scheduled) {
    refuse("stage ", guest.name, " is stored with ", host.name,
           ", so it has no loops to schedule; schedule that one");
  }
}

void check_placement(const StageGraph& graph, const Stage& stage) {
  const PlacedLoop at = loops_around(graph, stage).back();
  if (at.data().binding == Binding::vectorized) {
    refuse_schedule(graph, stage, cat("it is computed inside the vectorized loop ", at.name()),
                    "compute it one loop further out, or inline it");
  }
  for (const Stage* reader : graph.readers_of(stage.tensor)) {
    if (reader->hosted) reader = &graph.root_of(*reader);
    const std::vector<PlacedLoop> around = loops_around(graph, *reader);
    const auto is_at = [&](const PlacedLoop& loop) {
      return loop.stage == at.stage && loop.id == at.id;
    };
    if (reader == at.stage || std::any_of(around.begin(), around.end(), is_at)) continue;
    refuse_schedule(
        graph, stage,
        cat("it is computed at ", at.name(), ", but ", reader->name, " reads it outside that loop"),
        "compute it further out, or at the root");
  }
}

void check_loop(const StageGraph& graph, const PlacedLoop& loop, bool is_inside_terms) {
  const Stage& stage = *loop.stage;
  const Binding binding = loop.data().binding;
  const auto refuse_loop = [&](const std::string& problem, const std::string& fix) {
    refuse_schedule(graph, stage, cat("loop ", loop.name(), " ", problem), fix);
  };
  if (is_block(binding) && loop.data().reduces) {
    refuse_loop("adds terms, so binding it to blocks is a race on the result",
                "move it into a stage of partial results with rfactor");
  }
  if (is_block(binding) && is_inside_terms) {
    refuse_loop("is bound to blocks inside a loop over terms", "reorder it outside");
  }
  if (is_block(binding) && stage.level != Level::root) {
    refuse_loop("is bound to blocks, but the stage runs inside another's block",
                "bind it to threads, or give the stage compute_root");
  }
  if (binding == Binding::cluster_block && stage.level != Level::root && !loop.data().reduces) {
    refuse_loop("is bound to a cluster's blocks, but the stage's elements stay in one block",
                "bind it to threads, or give the stage compute_root");
  }
  if (binding == Binding::cluster_block && !stage.definition->is<Map>() &&
      !stage.definition->is<Reduction>()) {
    refuse_loop("is bound to a cluster's blocks, which only maps and reductions can be",
                "bind it to blocks");
  }
  if (binding == Binding::vectorized && loop.id != stage.nest.back()) {
    refuse_loop("is vectorized, but is not the innermost loop", "reorder it to the end");
  }
  // Halide infers the extents of an attached stage, so they are checked once it has.
  const bool is_inferred = stage.level == Level::attached && !loop.data().reduces;
  if (is_inferred || is_block(binding) || binding == Binding::serial ||
      binding == Binding::parallel)
    return;
  const auto extent = constant_value(loop.data().extent);
  if (!extent) {
    refuse_loop(cat("is ", binding_name(binding), ", so it needs a constant extent, not ",
                    host_text(loop.data().extent)),
                "split it and use the inner loop");
  }
  if (binding == Binding::cluster_block && *extent > kMostClusterBlocks) {
    refuse_loop(
        cat("would make a cluster of ", *extent, " blocks; the limit is ", kMostClusterBlocks),
        "split it and use the inner loop");
  }
  const int most = binding == Binding::vectorized ? kMostLanes : kMostUnrolled;
  if (!is_thread(binding) && *extent > most) {
    refuse_loop(cat("is ", binding_name(binding), " ", *extent, " times; the limit is ", most),
                "split it and use the inner loop");
  }
}

void check_bindings(const StageGraph& graph, const Stage& stage) {
  std::vector<PlacedLoop> bound = loops_around(graph, stage);
  bool is_inside_terms = false;
  for (const int id : stage.nest) {
    const PlacedLoop loop{&stage, id};
    const Binding binding = loop.data().binding;
    check_loop(graph, loop, is_inside_terms);
    is_inside_terms = is_inside_terms || loop.data().reduces;
    for (const PlacedLoop& outer : bound) {
      const Binding other = outer.data().binding;
      if (other == binding && (is_block(binding) || is_shared_out(binding))) {
        refuse_schedule(graph, stage,
                        cat(binding_name(binding), " is bound twice, to ", outer.name(), " and to ",
                            loop.name(), " inside it; an axis can take only one loop of a nest"),
                        "fuse the two loops, or bind one to another axis");
      }
      if (is_thread(binding) && is_thread(other) &&
          (binding >= Binding::warp) != (other >= Binding::warp)) {
        refuse_schedule(graph, stage,
                        cat(loop.name(), " is bound to ", binding_name(binding), " inside ",
                            binding_name(other), ", and these count the same threads"),
                        "use either the thread axes or warp and lane");
      }
    }
    bound.push_back(loop);
  }
}

void check_prefetches(const StageGraph& graph, const Stage& stage) {
  for (const Prefetch& prefetch : stage.prefetches) {
    const Stage* producer = graph.find(prefetch.tensor);
    const bool is_input = std::count(graph.inputs.begin(), graph.inputs.end(), prefetch.tensor) > 0;
    if (!is_input && (producer == nullptr || producer->level != Level::root)) {
      refuse_schedule(
          graph, stage,
          cat("it prefetches ", prefetch.tensor.name(), ", which is not in global memory"),
          "name an input or a root stage");
    }
    const auto is_bound_to_threads = [&](int loop) { return is_thread(stage.loops[loop].binding); };
    const int depth = stage.depth_of(prefetch.loop);
    if (depth < 0 || stage.loops[prefetch.loop].binding == Binding::vectorized ||
        std::any_of(stage.nest.begin(), stage.nest.begin() + depth + 1, is_bound_to_threads)) {
      refuse_schedule(
          graph, stage,
          "a prefetch is shared by a block's threads, but its loop is gone or lies inside theirs",
          "prefetch at a loop that is still in the nest, outside the thread loops");
    }
  }
}

void check_tails(const StageGraph& graph, const Stage& stage) {
  for (const Relation& split : stage.relations) {
    const LoopData& loop = stage.loops[split.whole];
    const bool is_inferred = stage.level == Level::attached && !loop.reduces;
    const auto refuse_tail = [&](const char* problem) {
      refuse_schedule(graph, stage,
                      cat("the tail of loop ", stage.name, ".", loop.name, " ", problem),
                      "use Tail::guard");
    };
    if (split.tail == Tail::align &&
        (is_inferred || split.whole + 1 != static_cast<int>(stage.definition->domain.size()) ||
         !constant_value(stage.loops[split.inner].extent) || stage.definition->is<RowSort>() ||
         !scans_in(graph, stage).empty())) {
      refuse_tail(
          "cannot be aligned: that takes a constant factor and the whole last axis of a kernel or "
          "a reduction, with no scan or sort");
    }
    if (split.tail == Tail::round_up && !is_inferred) {
      refuse_tail("cannot round up, which would pass the end of a tensor");
    }
    if (split.tail == Tail::shift_inwards &&
        (loop.reduces || stage.definition->adds_atomically())) {
      refuse_tail("cannot shift inwards, which would count terms twice");
    }
    if ((split.tail == Tail::shift_inwards || split.tail == Tail::exact) && is_inferred) {
      refuse_tail("can only be guarded or rounded up, as the stage is computed inside another");
    }
  }
}

}  // namespace

void check_schedule(const StageGraph& graph) {
  for (const Stage& stage : graph.stages) {
    if (stage.hosted) check_guest(graph, stage);
    if (stage.level == Level::attached) check_parent(graph, stage);
    if (stage.is_hand_written()) check_hand_written(graph, stage);
  }
  for (const Stage& stage : graph.stages) {
    if (stage.is_broadcast && stage.level != Level::attached)
      refuse("stage ", stage.name, " is broadcast, so it needs compute_at a loop around threads");
    if (stage.level == Level::inlined) {
      if (!stage.is_scheduled) continue;
      refuse("stage ", stage.name, " is inlined, so it has no loops to schedule; give it ",
             "compute_root or compute_at");
    }
    if (stage.level == Level::attached) check_placement(graph, stage);
    check_bindings(graph, stage);
    check_tails(graph, stage);
    check_prefetches(graph, stage);
  }
}

}  // namespace heddle::stages
