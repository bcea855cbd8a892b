#include "dsl/stages/nest_text.h"

#include <array>
#include <sstream>

#include "dsl/ir/host_values.h"

namespace heddle::stages {

using namespace ir;

namespace {

const char* without_loops(const Stage& stage) {
  return stage.is_hand_written()           ? "a hand-written Halide pipeline"
         : stage.definition->is<Sort>()    ? "a radix sort"
         : stage.definition->is<BinSums>() ? "sums in shared memory, a range of bins to each block"
                                           : "computed as the next kernel takes it";
}

void print_nest(std::ostream& out, const StageGraph& graph, const Stage& stage,
                std::string indent) {
  const Node& node = *stage.definition;
  if (!node.body.defined() || node.is_streamed()) {
    out << indent << stage.name << "[...] = " << without_loops(stage) << "\n";
    return;
  }
  for (const int id : stage.nest) {
    const LoopData& loop = stage.loops[id];
    const bool is_axis_of_region = stage.level == Level::attached && !loop.reduces;
    const bool is_factor =
        std::any_of(stage.relations.begin(), stage.relations.end(),
                    [&](const Relation& r) { return r.is_split && r.inner == id; });
    out << indent << "for " << stage.name << "." << loop.name << " in "
        << (is_axis_of_region && !is_factor ? "what is read" : host_text(loop.extent));
    if (loop.binding != Binding::serial) out << "  [" << binding_name(loop.binding) << "]";
    out << "\n";
    indent += "  ";
    for (const Prefetch& prefetch : stage.prefetches) {
      if (prefetch.loop != id) continue;
      out << indent << "prefetch " << prefetch.tensor.name() << ", " << prefetch.distance
          << " iterations ahead\n";
    }
    for (const Stage& child : graph.stages) {
      if (child.level != Level::attached || child.parent != stage.tensor ||
          child.parent_loop != id) {
        continue;
      }
      static constexpr std::array kMemory{"", " in shared memory", " in registers"};
      out << indent << "compute " << child.name << kMemory[static_cast<int>(child.memory)]
          << (child.is_broadcast ? " in one thread, and broadcast it" : "") << ":\n";
      print_nest(out, graph, child, indent + "  ");
    }
  }
  const bool reduces = stage.definition->is<Reduction>();
  const bool is_atomic = stage.definition->adds_atomically();
  out << indent << stage.name << (reduces || is_atomic ? "[...] += ..." : "[...] = ...")
      << (is_atomic ? "  [atomic]" : "") << (stage.combines_in_warps ? " [combined in warps]" : "")
      << (stage.is_privatized ? " [in a private copy]" : "") << "\n";
  for (const Stage* guest : graph.guests_of(stage)) out << indent << guest->name << "[...] = ...\n";
}

}  // namespace

std::string nest_text(const StageGraph& graph, const Stage& root) {
  std::ostringstream out;
  out << "kernel " << root.name << ":\n";
  print_nest(out, graph, root, "  ");
  return out.str();
}

std::string nest_text(const StageGraph& graph) {
  std::string text;
  for (const Stage& stage : graph.stages) {
    if (stage.has_kernel()) text += nest_text(graph, stage);
  }
  return text;
}

std::string explanation(const std::vector<Specialization>& graphs) {
  std::string text;
  for (const auto& [condition, graph, is_optional] : graphs) {
    if (graphs.size() > 1) {
      text += &graph == &graphs.back().graph ? "otherwise:\n"
              : known_value(condition) == 1
                  ? "from sm_90 on:\n"
                  : cat("when ", host_text(condition),
                        graph.uses_clusters() ? ", from sm_90 on" : "", ":\n");
    }
    for (const Stage& stage : graph.stages) {
      if (!stage.has_kernel() || stage.definition->is_streamed()) continue;
      text += cat(graphs.size() > 1 ? "  " : "", "kernel ", stage.name);
      for (const Stage* guest : graph.guests_of(stage)) text += " + " + guest->name;
      const char* given =
          stage.definition->body.defined() ? "as it was scheduled" : without_loops(stage);
      text += cat(": ", stage.reason.empty() ? given : stage.reason, "\n");
    }
  }
  return text;
}

void refuse_schedule(const StageGraph& graph, const Stage& stage, const std::string& problem,
                     const std::string& fix) {
  std::string nest = nest_text(graph, graph.root_of(stage));
  nest.pop_back();
  refuse("stage ", stage.name, ": ", problem, ". To fix it, ", fix, ".\n", nest);
}

}  // namespace heddle::stages
