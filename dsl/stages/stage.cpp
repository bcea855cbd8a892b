#include "dsl/stages/stage.h"

#include <array>

#include "dsl/ir/host_values.h"

namespace heddle::stages {

using namespace ir;

const char* binding_name(Binding binding) {
  static constexpr std::array kNames{
      "block_x", "block_y", "block_z",  "thread_x",   "thread_y", "thread_z",     "warp",
      "lane",    "serial",  "unrolled", "vectorized", "parallel", "cluster_block"};
  return kNames[static_cast<int>(binding)];
}

Stage::Stage(const Tensor& tensor, std::string name)
    : tensor(tensor), name(std::move(name)), results{{tensor, this->name}} {
  redefine(tensor.node().shared_from_this());
}

void Stage::redefine(std::shared_ptr<const Node> node) {
  definition = std::move(node);
  loops.clear();
  for (int& loop : handles) loop = loop < definition->element_axes() ? loop : -1;
  relations.clear();
  prefetches.clear();
  is_scheduled = definition->is_streamed();
  const bool has_own_domain = definition->is<Placement>() || definition->domain.empty();
  nest =
      has_own_domain ? checked_layout({}, definition->domain.size(), name) : definition->layout();
  for (int axis = 0; axis < static_cast<int>(definition->domain.size()); ++axis) {
    const bool reduces = axis >= definition->element_axes();
    add_loop({reduces ? cat("k", axis - definition->rank()) : cat("i", axis),
              wide(definition->domain[axis]), reduces});
    if (reduces) nest.push_back(axis);
  }
}

void Stage::redefine_over(int loop, std::shared_ptr<const Node> node) {
  const Stage old = *this;
  redefine(std::move(node));
  const int rank = definition->rank();
  std::map<int, int> kept{{loop, rank}};
  for (int axis = 0; axis < rank; ++axis) kept[axis] = axis;
  const auto keep = [&](int part) {
    const auto [at, is_new] = kept.try_emplace(part, loops.size());
    if (is_new) loops.push_back(old.loops[part]);
    return at->second;
  };
  for (const Relation& r : old.relations) {
    if (!old.loops[r.whole].reduces)
      relations.push_back({r.is_split, keep(r.whole), keep(r.outer), keep(r.inner), r.tail});
  }
  const std::vector<int> untouched = std::exchange(nest, {});
  for (const int each : old.nest) {
    if (kept.count(each) == 0) continue;
    nest.push_back(kept[each]);
    loops[kept[each]].binding = old.loops[each].binding;
    is_scheduled = is_scheduled || old.loops[each].binding != Binding::serial;
  }
  is_scheduled = is_scheduled || nest != untouched;
  handles = old.handles;
  for (int& each : handles) each = kept.count(each) > 0 ? kept[each] : -1;
}

std::shared_ptr<const Node> Stage::copy_of_work() const {
  const auto work = std::make_shared<Node>(*definition);
  for (Output& output : work->outputs) {
    output.name += "_cache";
    output.id = fresh_id(output.name);
    output.made_by.reset();
  }
  const std::vector<Tensor> results = tensors_of(work);
  const Output copy = make_output(tensor.name(), work->shape(), work->layout());
  const auto elements = [&](const Index& i) { return elements_at(results, i); };
  return compute_all(copy, work->shape(), elements)[0].node().shared_from_this();
}

int Stage::add_loop(LoopData loop) {
  const int added = static_cast<int>(loops.size());
  loops.push_back(std::move(loop));
  if (std::count(handles.begin(), handles.end(), added) == 0) handles.push_back(added);
  return added;
}

int Stage::handle_of(int loop) const {
  return static_cast<int>(std::find(handles.begin(), handles.end(), loop) - handles.begin());
}

std::pair<int, int> Stage::split(int loop, const Expr& factor, Tail tail) {
  const LoopData whole = loops[loop];
  // Each element before a row's first aligned tile, or after its last, needs an iteration too.
  Expr tiles = tail == Tail::align
                   ? folded(Halide::max(whole.extent / wide(factor), 2 * (wide(factor) - 1)))
                   : ceil_div(whole.extent, factor);
  if (tail == Tail::one_tile) {
    limits.push_back({whole.extent > 0 && whole.extent <= wide(factor),
                      cat("loop ", name, ".", whole.name, " has from 1 to ", host_text(factor),
                          " iterations, not {}"),
                      {whole.extent}});
    tiles = wide(1);
    tail = Tail::guard;
  }
  const int outer = add_loop({whole.name + "_o", tiles, whole.reduces});
  const int inner = add_loop({whole.name + "_i", wide(factor), whole.reduces});
  relations.push_back({true, loop, outer, inner, tail});
  const auto at = nest.begin() + depth_of(loop);
  *at = inner;
  nest.insert(at, outer);
  return {outer, inner};
}

int Stage::fuse(int outer, int inner) {
  const int whole =
      add_loop({loops[outer].name + loops[inner].name,
                product({loops[outer].extent, loops[inner].extent}), loops[outer].reduces});
  relations.push_back({false, whole, outer, inner});
  nest[depth_of(outer)] = whole;
  nest.erase(nest.begin() + depth_of(inner));
  return whole;
}

int Stage::depth_of(int loop) const {
  const auto at = std::find(nest.begin(), nest.end(), loop);
  return at == nest.end() ? -1 : static_cast<int>(at - nest.begin());
}

std::vector<int> Stage::leaves_of(int loop) const {
  for (const Relation& relation : relations) {
    if (relation.is_split && relation.whole == loop) {
      std::vector<int> leaves = leaves_of(relation.outer);
      for (const int leaf : leaves_of(relation.inner)) {
        if (std::count(leaves.begin(), leaves.end(), leaf) == 0) leaves.push_back(leaf);
      }
      return leaves;
    }
    if (!relation.is_split && (relation.outer == loop || relation.inner == loop)) {
      return leaves_of(relation.whole);
    }
  }
  return {loop};
}

}  // namespace heddle::stages
