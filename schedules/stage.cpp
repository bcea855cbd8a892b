// The directives that act on one stage.
#include <heddle/schedule.h>

#include <algorithm>

#include "dsl/graph/definitions.h"
#include "dsl/ir/host_values.h"
#include "dsl/stages/stage_graph.h"

namespace heddle {

using stages::Binding;
using stages::Level;

namespace {

void check_positive(const stages::Stage& stage, const char* what, int64_t value) {
  if (value < 1 || value > INT32_MAX)
    refuse("stage ", stage.name, ": ", what, " must be positive, not ", value);
}

// Partial sums would change what adds into 16 bits mean, which round each time.
void check_adds_in_any_order(const stages::Stage& stage, const char* directive) {
  if (!stage.definition->adds_atomically() || stage.tensor.type().bits() < 32)
    refuse("stage ", stage.name, ": ", directive, " takes the atomic adds of Sum::fp32_atomic");
}

Loop handle(const stages::Stage& stage, int loop) {
  return {stage.tensor, stage.handle_of(loop)};
}

int loop_in(const stages::Stage& stage, const Loop& loop, const char* directive) {
  if (loop.stage != stage.tensor || loop.id < 0 ||
      loop.id >= static_cast<int>(stage.handles.size())) {
    refuse("stage ", stage.name, ": ", directive, " was given a loop of ",
           loop.stage != stage.tensor ? loop.stage.name() : "another schedule");
  }
  if (stage.handles[loop.id] < 0) {
    refuse("stage ", stage.name, ": ", directive,
           " was given a loop that rfactor or cache_write has moved to another stage; take it from "
           "that stage");
  }
  return stage.handles[loop.id];
}

}  // namespace

stages::Stage& Stage::data() const {
  return *graph_->find(tensor_);
}

int Stage::live(const Loop& loop, const char* directive) const {
  stages::Stage& stage = data();
  const int id = loop_in(stage, loop, directive);
  if (stage.depth_of(id) < 0) {
    refuse("stage ", stage.name, ": ", directive, " was given loop ", stage.loops[id].name,
           ", which was split or fused before; use the loops that came of it");
  }
  stage.is_scheduled = true;
  return id;
}

int Stage::unmarked(const Loop& loop, const char* directive) const {
  const int id = live(loop, directive);
  const stages::LoopData& found = data().loops[id];
  if (found.binding != Binding::serial) {
    refuse("stage ", data().name, ": ", directive, " was given loop ", found.name, ", which is ",
           found.binding < Binding::serial ? "bound to " : "", binding_name(found.binding),
           " already");
  }
  return id;
}

Loop Stage::axis(int index) const {
  return handle(data(), checked_axis(index, data().definition->element_axes(), data().name));
}

Loop Stage::reduce_axis(int index) const {
  const graph::Node& node = *data().definition;
  const int count = static_cast<int>(node.domain.size()) - node.element_axes();
  if (count == 0) refuse("stage ", data().name, " reduces no axis");
  return handle(data(), node.rank() + checked_axis(index, count, data().name + "'s reduced axes"));
}

std::vector<Loop> Stage::loops() const {
  std::vector<Loop> all;
  for (const int id : data().nest) all.push_back(handle(data(), id));
  return all;
}

Expr Stage::extent(const Loop& loop) const {
  return data().loops[loop_in(data(), loop, "extent")].extent;
}

Split Stage::split(const Loop& loop, const Expr& factor, Tail tail) {
  const int id = unmarked(loop, "split");
  if (!factor.defined() || !factor.type().is_int() || !ir::depends_on_parameters_only(factor)) {
    refuse("stage ", data().name,
           ": a split factor must be an integer made of constants and Sizes");
  }
  const auto constant = known_value(factor);
  if (constant) check_positive(data(), "a split factor", *constant);
  const auto [outer, inner] = data().split(id, constant ? factor : Halide::max(factor, 1), tail);
  return {handle(data(), outer), handle(data(), inner)};
}

Loop Stage::fuse(const std::vector<Loop>& loops) {
  stages::Stage& stage = data();
  if (loops.empty()) refuse("stage ", stage.name, ": fuse needs at least one loop");
  int fused = unmarked(loops[0], "fuse");
  for (size_t i = 0; i < loops.size(); ++i) {
    const int id = unmarked(loops[i], "fuse");
    if (stage.depth_of(id) != stage.depth_of(fused) + static_cast<int>(i)) {
      refuse("stage ", stage.name, ": fuse takes neighbouring loops, outermost first, but ",
             stage.loops[id].name, " is out of place; reorder them first");
    }
    if (stage.loops[id].reduces != stage.loops[fused].reduces) {
      refuse("stage ", stage.name, ": a loop over terms cannot be fused with one over elements");
    }
  }
  for (size_t i = 1; i < loops.size(); ++i) fused = stage.fuse(fused, live(loops[i], "fuse"));
  return handle(stage, fused);
}

Loop Stage::fuse_all() {
  std::vector<Loop> elements;
  for (const int id : data().nest) {
    if (!data().loops[id].reduces) elements.push_back(handle(data(), id));
  }
  if (elements.empty()) refuse("stage ", data().name, " has rank 0, so it has no loops to fuse");
  const Loop flat = fuse(elements);
  if (elements.size() > 1) data().loops[live(flat, "fuse_all")].name = "flat";
  return flat;
}

Stage& Stage::reorder(const std::vector<Loop>& loops) {
  std::vector<int> depths;
  depths.reserve(loops.size());
  for (const Loop& loop : loops) depths.push_back(data().depth_of(live(loop, "reorder")));
  std::sort(depths.begin(), depths.end());
  if (std::adjacent_find(depths.begin(), depths.end()) != depths.end()) {
    refuse("stage ", data().name, ": reorder was given one loop twice");
  }
  for (size_t i = 0; i < loops.size(); ++i) data().nest[depths[i]] = data().handles[loops[i].id];
  return *this;
}

Tiles Stage::tile(const Loop& rows, const Loop& columns, int height, int width, Tail tail) {
  const Split down = split(rows, height, tail);
  const Split across = split(columns, width, tail);
  reorder({down.outer, across.outer, down.inner, across.inner});
  return {down.outer, across.outer, down.inner, across.inner};
}

Stage& Stage::bind(const Loop& loop, GpuAxis axis) {
  data().loops[unmarked(loop, "bind")].binding = stages::binding_of(axis);
  return *this;
}

Stage& Stage::vectorize(const Loop& loop) {
  data().loops[unmarked(loop, "vectorize")].binding = Binding::vectorized;
  return *this;
}

Stage& Stage::unroll(const Loop& loop) {
  data().loops[unmarked(loop, "unroll")].binding = Binding::unrolled;
  return *this;
}

Split Stage::grid_stride(const Loop& loop, int blocks) {
  check_positive(data(), "the blocks of a grid-stride loop", blocks);
  Split parts = split(loop, ir::folded(Halide::clamp(extent(loop), 1, blocks)));
  bind(parts.inner, block_x);
  return parts;
}

Loop Stage::reduce_across(const Loop& loop, GpuAxis axis, int threads, int vector) {
  if (!data().loops[unmarked(loop, "reduce_across")].reduces) {
    refuse("stage ", data().name, ": reduce_across takes a loop over terms, such as reduce_axis()");
  }
  const Split vectors = split(loop, vector);
  const Split rounds = split(vectors.outer, threads);
  bind(rounds.inner, axis);
  if (vector > 1) vectorize(vectors.inner);
  return rounds.outer;
}

Stage& Stage::compute_inline() {
  const graph::Node& node = *data().definition;
  const bool can = node.is<graph::Map>() || node.is<graph::Scan>() || graph::few_terms(node);
  if (!can || graph_->has_output(data())) {
    refuse("stage ", data().name,
           " cannot be inlined: only elementwise stages, scans and reductions of ",
           "at most 64 terms can, and no output");
  }
  data().level = Level::inlined;
  return *this;
}

Stage& Stage::compute_root() {
  data().level = Level::root;
  return *this;
}

Stage& Stage::compute_at(const Loop& loop) {
  stages::Stage& stage = data();
  const stages::Stage* parent = graph_->find(loop.stage);
  if (graph_->has_output(stage)) {
    refuse("stage ", stage.name, " is an output, so it is computed at the root; use cache_write");
  }
  if (parent == nullptr || parent <= &stage) {
    refuse("stage ", stage.name, " cannot be computed at ", loop.stage.name(),
           ", which does not read it");
  }
  stage.parent_loop = Stage(*graph_, loop.stage).live(loop, "compute_at");
  stage.parent = loop.stage;
  stage.level = Level::attached;
  return *this;
}

Stage& Stage::store_in(Memory memory) {
  data().memory = memory;
  return *this;
}

Stage& Stage::row_pitch(int elements) {
  check_positive(data(), "a row pitch", elements);
  data().row_pitch = elements;
  return *this;
}

Stage& Stage::broadcast() {
  if (!data().definition->is<graph::Map>() || data().definition->outputs.size() > 1)
    refuse("stage ", data().name,
           " cannot be broadcast: only an elementwise stage can, of one result");
  data().is_broadcast = true;
  return *this;
}

Stage& Stage::combine_in_warps() {
  check_adds_in_any_order(data(), "combine_in_warps");
  data().combines_in_warps = true;
  return *this;
}

Stage& Stage::privatize() {
  check_adds_in_any_order(data(), "privatize");
  data().is_privatized = true;
  return *this;
}

Stage& Stage::bytes_in_flight(int bytes) {
  check_positive(data(), "the bytes in flight", bytes);
  data().bytes_in_flight = bytes;
  return *this;
}

Stage& Stage::prefetch(const Tensor& tensor, const Loop& loop, int distance) {
  check_positive(data(), "a prefetch distance", distance);
  data().prefetches.push_back({tensor, live(loop, "prefetch"), distance});
  return *this;
}

Stage& Stage::launch_bounds(int min_blocks) {
  check_positive(data(), "the blocks of launch_bounds", min_blocks);
  data().min_blocks = min_blocks;
  return *this;
}

}  // namespace heddle
