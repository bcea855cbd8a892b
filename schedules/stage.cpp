// The directives that act on one stage.
#include <heddle/schedule.h>

#include <algorithm>

#include "dsl/lower/definitions.h"
#include "dsl/lower/host_values.h"
#include "dsl/lower/stage_graph.h"

namespace heddle {

using lower::Binding;
using lower::Placement;

namespace {

void check_positive(const lower::Stage& stage, const char* what, int64_t value) {
  if (value < 1 || value > INT32_MAX)
    refuse("stage ", stage.name, ": ", what, " must be positive, not ", value);
}

// Partial sums would change what adds into 16 bits mean, which round each time.
void check_adds_in_any_order(const lower::Stage& stage, const char* directive) {
  if (!stage.definition->adds_atomically || stage.tensor.type().bits() < 32)
    refuse("stage ", stage.name, ": ", directive, " takes the atomic adds of Sum::fp32_atomic");
}

}  // namespace

lower::Stage& Stage::data() const {
  return *graph_->find(tensor_);
}

int Stage::live(const Loop& loop, const char* directive) const {
  lower::Stage& stage = data();
  if (loop.stage != tensor_ || loop.id < 0 || loop.id >= static_cast<int>(stage.loops.size())) {
    refuse("stage ", stage.name, ": ", directive, " was given a loop of ",
           loop.stage != tensor_ ? loop.stage.name() : "another schedule");
  }
  if (stage.depth_of(loop.id) < 0) {
    refuse("stage ", stage.name, ": ", directive, " was given loop ", stage.loops[loop.id].name,
           ", which was split or fused before; use the loops that came of it");
  }
  stage.is_scheduled = true;
  return loop.id;
}

int Stage::unmarked(const Loop& loop, const char* directive) const {
  const lower::LoopData& found = data().loops[live(loop, directive)];
  if (found.binding != Binding::serial) {
    refuse("stage ", data().name, ": ", directive, " was given loop ", found.name, ", which is ",
           found.binding < Binding::serial ? "bound to " : "", binding_name(found.binding),
           " already");
  }
  return loop.id;
}

Loop Stage::axis(int index) const {
  return {tensor_, checked_axis(index, data().definition->element_axes(), data().name)};
}

Loop Stage::reduce_axis(int index) const {
  const TensorNode& node = *data().definition;
  const int count = static_cast<int>(node.domain.size()) - node.element_axes();
  if (count == 0) refuse("stage ", data().name, " reduces no axis");
  return {tensor_, node.rank() + checked_axis(index, count, data().name + "'s reduced axes")};
}

std::vector<Loop> Stage::loops() const {
  std::vector<Loop> all;
  for (const int id : data().nest) all.push_back({tensor_, id});
  return all;
}

Expr Stage::extent(const Loop& loop) const {
  if (loop.stage != tensor_ || loop.id < 0 || loop.id >= static_cast<int>(data().loops.size())) {
    live(loop, "extent");
  }
  return data().loops[loop.id].extent;
}

Split Stage::split(const Loop& loop, const Expr& factor, Tail tail) {
  const int id = unmarked(loop, "split");
  if (!factor.defined() || !factor.type().is_int() || !lower::depends_on_parameters_only(factor)) {
    refuse("stage ", data().name,
           ": a split factor must be an integer made of constants and Sizes");
  }
  const auto constant = known_value(factor);
  if (constant) check_positive(data(), "a split factor", *constant);
  const auto [outer, inner] = data().split(id, constant ? factor : Halide::max(factor, 1), tail);
  return {{tensor_, outer}, {tensor_, inner}};
}

Loop Stage::fuse(const std::vector<Loop>& loops) {
  lower::Stage& stage = data();
  if (loops.empty()) refuse("stage ", stage.name, ": fuse needs at least one loop");
  for (size_t i = 0; i < loops.size(); ++i) {
    const int id = unmarked(loops[i], "fuse");
    if (stage.depth_of(id) != stage.depth_of(loops[0].id) + static_cast<int>(i)) {
      refuse("stage ", stage.name, ": fuse takes neighbouring loops, outermost first, but ",
             stage.loops[id].name, " is out of place; reorder them first");
    }
    if (stage.loops[id].reduces != stage.loops[loops[0].id].reduces) {
      refuse("stage ", stage.name, ": a loop over terms cannot be fused with one over elements");
    }
  }
  int fused = loops[0].id;
  for (size_t i = 1; i < loops.size(); ++i) fused = stage.fuse(fused, loops[i].id);
  return {tensor_, fused};
}

Loop Stage::fuse_all() {
  std::vector<Loop> elements;
  for (const Loop& loop : loops()) {
    if (!data().loops[loop.id].reduces) elements.push_back(loop);
  }
  if (elements.empty()) refuse("stage ", data().name, " has rank 0, so it has no loops to fuse");
  const Loop flat = fuse(elements);
  if (elements.size() > 1) data().loops[flat.id].name = "flat";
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
  for (size_t i = 0; i < loops.size(); ++i) data().nest[depths[i]] = loops[i].id;
  return *this;
}

Tiles Stage::tile(const Loop& rows, const Loop& columns, int height, int width, Tail tail) {
  const Split down = split(rows, height, tail);
  const Split across = split(columns, width, tail);
  reorder({down.outer, across.outer, down.inner, across.inner});
  return {down.outer, across.outer, down.inner, across.inner};
}

Stage& Stage::bind(const Loop& loop, GpuAxis axis) {
  data().loops[unmarked(loop, "bind")].binding = static_cast<Binding>(axis);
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
  Split parts = split(loop, lower::folded(Halide::clamp(extent(loop), 1, blocks)));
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
  const TensorNode& node = *data().definition;
  const bool can = node.kind == TensorNode::Kind::map || node.kind == TensorNode::Kind::scan ||
                   lower::few_terms(node);
  if (!can || graph_->is_output(tensor_)) {
    refuse("stage ", data().name,
           " cannot be inlined: only elementwise stages, scans and reductions of ",
           "at most 64 terms can, and no output");
  }
  data().placement = Placement::inlined;
  return *this;
}

Stage& Stage::compute_root() {
  data().placement = Placement::root;
  return *this;
}

Stage& Stage::compute_at(const Loop& loop) {
  lower::Stage& stage = data();
  const lower::Stage* parent = graph_->find(loop.stage);
  if (graph_->is_output(tensor_)) {
    refuse("stage ", stage.name, " is an output, so it is computed at the root; use cache_write");
  }
  if (parent == nullptr || parent <= &stage) {
    refuse("stage ", stage.name, " cannot be computed at ", loop.stage.name(),
           ", which does not read it");
  }
  stage.parent_loop = Stage(*graph_, loop.stage).live(loop, "compute_at");
  stage.parent = loop.stage;
  stage.placement = Placement::attached;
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
  if (data().definition->kind != TensorNode::Kind::map)
    refuse("stage ", data().name, " cannot be broadcast: only an elementwise stage can");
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
