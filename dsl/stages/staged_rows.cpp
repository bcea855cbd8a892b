#include "dsl/stages/staged_rows.h"

#include "dsl/ir/host_values.h"
#include "dsl/ir/promises.h"
#include "dsl/stages/scans.h"

namespace heddle::stages {

using namespace ir;

namespace {

constexpr int kMostRowBytes = 32 * 1024;
// A block has several rows of a length that only the call knows.
constexpr int kRowsOfAnyLength = 4;
constexpr int kBlockThreads = 256;

bool is_own(const Node& node, const Index& index, int axis) {
  return constant_value(node.domain[axis]) == 1 ||
         same_expr(without_promises(index[axis]), node.axes[axis]);
}

// The axes that the loops down to `depth` take whole, if those inside take all the others.
std::optional<std::vector<int>> axes_down_to(const Stage& stage, int depth) {
  std::vector<int> outside;
  for (int axis = 0; axis < stage.definition->element_axes(); ++axis) {
    const std::vector<int> leaves = stage.leaves_of(axis);
    const auto is_outside = [&](int loop) { return stage.depth_of(loop) <= depth; };
    if (std::all_of(leaves.begin(), leaves.end(), is_outside)) {
      outside.push_back(axis);
    } else if (std::any_of(leaves.begin(), leaves.end(), is_outside)) {
      return std::nullopt;
    }
  }
  const auto spans_blocks = [&](int loop) {
    const Binding binding = stage.loops[loop].binding;
    return is_block(binding) || binding == Binding::cluster_block;
  };
  if (std::any_of(stage.nest.begin() + depth + 1, stage.nest.end(), spans_blocks))
    return std::nullopt;
  return outside;
}

Expr row_bytes(const Node& node, const std::vector<int>& outside) {
  Shape row{node.type().bytes()};
  for (int axis = 0; axis < node.rank(); ++axis) {
    if (std::count(outside.begin(), outside.end(), axis) == 0) row.push_back(node.shape()[axis]);
  }
  return product(row);
}

// Gives the last `axes` loops of the nest to threads, a vector to each.
void spread_row(Stage& stage, size_t axes, int threads, Binding binding) {
  const Expr length = stage.loops[stage.nest.back()].extent;
  int lanes = 16 / stage.tensor.type().bytes();
  while (constant_value(length).value_or(0) % lanes != 0) lanes /= 2;
  auto [row, vector] = stage.split(stage.nest.back(), lanes, Tail::guard);
  for (; axes > 1; --axes) row = stage.fuse(stage.nest[stage.depth_of(row) - 1], row);
  stage.loops[vector].binding = Binding::vectorized;
  const auto [rounds, thread] = stage.split(row, threads, Tail::guard);
  stage.loops[thread].binding = binding;
  if (constant_value(stage.loops[rounds].extent).value_or(INT64_MAX) <= 4)
    stage.loops[rounds].binding = Binding::unrolled;
}

// Part of a warp, a warp or a block to a row. Returns the depth of the loop over a block's rows.
int map_rows(Stage& stage, const std::vector<int>& outside) {
  const auto bytes = constant_value(row_bytes(*stage.definition, outside));
  const int threads = bytes ? std::min(next_power_of_two((*bytes + 15) / 16), kBlockThreads) : 32;
  stage.redefine(stage.definition);
  stage.is_scheduled = true;
  spread_row(stage, stage.nest.size() - outside.size(), threads, Binding::thread_x);
  for (size_t axes = outside.size(); axes > 1; --axes) stage.fuse(stage.nest[0], stage.nest[1]);
  const auto [block, row] =
      stage.split(stage.nest[0], bytes ? kBlockThreads / threads : kRowsOfAnyLength, Tail::guard);
  stage.loops[block].binding = Binding::block_x;
  stage.loops[row].binding = Binding::thread_y;
  return stage.depth_of(row);
}

// Of the innermost loop whose iterations each take rows that no other reads, or -1.
int depth_of_rows(const Stage& stage, const std::vector<int>& outside) {
  const auto is_outside = [&](int axis) {
    return std::count(outside.begin(), outside.end(), axis) > 0;
  };
  for (auto depth = static_cast<int>(stage.nest.size()); depth-- > 0;) {
    const auto axes = axes_down_to(stage, depth);
    if (axes && !axes->empty() && std::all_of(axes->begin(), axes->end(), is_outside)) return depth;
  }
  return -1;
}

// The default schedule did not know that an output would overwrite its rows when it joined others
// to it.
void part_from_guests(StageGraph& graph, const Tensor& output) {
  const Stage& host = graph.root_of(*graph.find(output));
  const auto is_inside = [&](const Stage& other) {
    return other.level == Level::attached && &graph.root_of(other) == &host;
  };
  if (!host.is_mapped_by_default || !host.definition->is<Map>() ||
      std::any_of(graph.stages.begin(), graph.stages.end(), is_inside))
    return;
  for (const Stage* each : graph.guests_of(host)) {
    Stage& guest = *graph.find(each->tensor);
    guest.hosted.reset();
    guest.is_scheduled = guest.is_mapped_by_default = true;
    guest.reason = "a kernel of its own, as rows are overwritten in place";
    map_flat(guest);
  }
}

// Returns the condition on sizes under which the rows fit, or nothing if it changed nothing.
Expr stage_rows(StageGraph& graph, const Argument& argument) {
  std::vector<int> outside = axes_outside_rows(graph, argument);
  if (outside.empty() || static_cast<int>(outside.size()) == argument.output->rank()) return {};
  part_from_guests(graph, *argument.output);
  Stage writer = *graph.find(*argument.output);
  const Node& node = *writer.definition;
  if (node.outputs.size() > 1 || !scans_in(graph, writer).empty() || writer.hosted ||
      !graph.guests_of(writer).empty())
    return {};
  int depth = depth_of_rows(writer, outside);
  const auto is_inside = [&](const Stage& other) {
    return other.level == Level::attached && other.parent == writer.tensor &&
           writer.depth_of(other.parent_loop) > depth;
  };
  if (std::any_of(graph.stages.begin(), graph.stages.end(), is_inside)) return {};
  if (depth < 0 && !writer.is_mapped_by_default) return {};
  if (depth < 0) depth = map_rows(writer, outside);
  outside = axes_down_to(writer, depth).value();

  // Halide bounds the parts of a fused loop only by constants.
  const Expr bytes = row_bytes(node, outside);
  if (!constant_value(bytes) && node.shape().size() > outside.size() + 1) return {};
  Shape block_bytes{bytes};
  std::optional<LoopData> threads;
  for (const int loop : writer.nest) {
    if (!is_thread(writer.loops[loop].binding)) continue;
    if (writer.depth_of(loop) > depth) threads = writer.loops[loop];
    if (writer.depth_of(loop) <= depth) block_bytes.push_back(writer.loops[loop].extent);
  }
  Expr fits = product(block_bytes) <= kMostRowBytes;
  if (!threads || constant_value(fits) == 0) return {};

  writer.definition = writer.copy_of_work();
  *graph.find(writer.tensor) = writer;
  graph.insert_all(writer.definition->reads, graph.position_of(writer.tensor));
  Stage& work = *graph.find(writer.definition->reads[0]);
  std::stable_partition(work.nest.begin(), work.nest.end(), [&](int axis) {
    return std::count(outside.begin(), outside.end(), axis) > 0;
  });
  spread_row(work, work.nest.size() - outside.size(),
             static_cast<int>(constant_value(threads->extent).value()), threads->binding);
  work.is_scheduled = true;
  work.level = Level::attached;
  work.parent = writer.tensor;
  work.parent_loop = writer.nest[depth];
  work.memory = Memory::shared;
  return fits;
}

}  // namespace

void map_flat(Stage& stage) {
  if (stage.nest.empty()) return;
  while (stage.nest.size() > 1) stage.fuse(stage.nest[0], stage.nest[1]);
  const auto [vectors, lane] =
      stage.split(stage.nest[0], 16 / stage.tensor.type().bytes(), Tail::guard);
  const auto [block, thread] = stage.split(vectors, 256, Tail::guard);
  stage.loops[block].binding = Binding::block_x;
  stage.loops[thread].binding = Binding::thread_x;
  stage.loops[lane].binding = Binding::vectorized;
}

std::vector<int> axes_outside_rows(const StageGraph& graph, const Argument& argument) {
  const Stage& writer = *graph.find(*argument.output);
  const Node& node = *writer.definition;
  if (!node.is<Map>() || node.rank() != argument.input->rank()) return {};
  std::vector<int> outside = node.layout();
  for (const Read& read : reads_through_inlined(graph, writer)) {
    if (read.tensor != argument.input) continue;
    const auto moves = [&](int axis) { return !is_own(node, read.index, axis); };
    outside.erase(std::find_if(outside.begin(), outside.end(), moves), outside.end());
  }
  return outside;
}

bool is_staged_row(const StageGraph& graph, const Stage& writer, const Stage& reader,
                   const Index& index) {
  const Node& node = *writer.definition;
  if (reader.level != Level::attached || reader.parent != writer.tensor ||
      reader.memory != Memory::shared || !node.is<Map>() || reader.tensor.rank() != node.rank() ||
      graph.readers_of(reader.tensor) != std::vector{&writer}) {
    return false;
  }
  const auto outside = axes_down_to(writer, writer.depth_of(reader.parent_loop));
  const auto stays_in_row = [&](const Node& of, const Index& at) {
    return std::all_of(outside->begin(), outside->end(),
                       [&](int axis) { return is_own(of, at, axis); });
  };
  const std::vector<Read> uses = reads_through_inlined(graph, writer);
  return outside && stays_in_row(*reader.definition, index) &&
         std::all_of(uses.begin(), uses.end(), [&](const Read& use) {
           return !reader.computes(use.tensor) || stays_in_row(node, use.index);
         });
}

std::vector<Specialization> with_rows_staged(const Specialization& given,
                                             const std::vector<Argument>& arguments) {
  Specialization staged = given;
  for (const Argument& argument : arguments) {
    if (!argument.input || !argument.output || !given.graph.is_output(*argument.output)) continue;
    const Expr fits = stage_rows(staged.graph, argument);
    if (fits.defined() && !constant_value(fits)) staged.condition = both(staged.condition, fits);
  }
  if (staged.condition.same_as(given.condition)) return {staged};
  return {staged, given};
}

}  // namespace heddle::stages
