#include "dsl/stages/stage_graph.h"

#include <unordered_set>

#include "dsl/ir/intrinsics.h"

namespace heddle::stages {

using namespace ir;

namespace {

// What a stage reads, directly or through the inlined stages for which `enters` holds, each once.
template <typename Enters>
std::vector<Tensor> reached_from(const StageGraph& graph, const Stage& stage,
                                 const Enters& enters) {
  std::vector<Tensor> reached;
  std::unordered_set<const Output*> seen;
  const auto add_reads = [&](const Stage& reader) {
    for (const Tensor& read : reader.definition->reads) {
      if (seen.insert(&output_of(read)).second) reached.push_back(read);
    }
  };
  add_reads(stage);
  for (size_t next = 0; next < reached.size();) {
    const Stage* producer = graph.find(reached[next++]);
    if (producer != nullptr && enters(*producer)) add_reads(*producer);
  }
  return reached;
}

bool is_inlined(const Stage& stage) {
  return stage.level == Level::inlined;
}

bool is_written_out(const Stage& stage) {
  return is_inlined(stage) && !stage.definition->is<Scan>();
}

}  // namespace

StageGraph::StageGraph(const std::vector<Tensor>& outputs) {
  if (outputs.empty()) refuse("a schedule needs at least one output");
  for (const Tensor& output : outputs) {
    if (output.node().is<Input>())
      refuse(output.name(), " is a placeholder, so it cannot be an output; copy it with compute");
    if (!is_output(output)) this->outputs.push_back(output);
  }
  for (const Tensor& output : outputs) collect(output);
}

void StageGraph::collect(const Tensor& tensor) {
  const Node& node = tensor.node();
  if (node.is<Input>()) {
    if (std::count(inputs.begin(), inputs.end(), tensor) == 0) inputs.push_back(tensor);
    return;
  }
  if (find(tensor) != nullptr) return;
  const bool is_first = tensor.output() == 0;
  if (is_first) {
    for (const Tensor& read : node.reads) collect(read);
    // Another output may turn out to be needed, and its background then goes before this stage.
    for (size_t other = 1; node.is<Placement>() && other < node.outputs.size(); ++other) {
      if (const auto& base = node.as<Placement>()->starts[other].base) collect(*base);
    }
  } else if (find(node.id()) == nullptr) {
    collect(tensor_of(node.shared_from_this()));
  }
  if (const std::optional<Tensor> background = start_of(tensor).background) {
    for (const Tensor& read : background->node().reads) collect(read);
    insert(*background, is_first ? stages.size() : positions_.at(node.id())).level = Level::root;
  }
  if (!is_first) {
    const size_t position = positions_[id_of(tensor)] = positions_.at(node.id());
    stages[position].results.push_back({tensor, unique_name(tensor.name())});
    if (is_output(tensor)) stages[position].level = Level::root;
    return;
  }
  insert(tensor, stages.size());
  for (const Tensor& read : node.reads) {
    Stage* producer = find(read);
    if (producer != nullptr && node.is<HandWritten>()) producer->level = Level::root;
  }
}

const Stage* StageGraph::find(const std::string& id) const {
  const auto at = positions_.find(id);
  return at == positions_.end() ? nullptr : &stages[at->second];
}

Stage* StageGraph::find(const Tensor& tensor) {
  return const_cast<Stage*>(std::as_const(*this).find(tensor));
}

bool StageGraph::is_output(const Tensor& tensor) const {
  return std::find(outputs.begin(), outputs.end(), tensor) != outputs.end();
}

bool StageGraph::has_output(const Stage& stage) const {
  return std::any_of(outputs.begin(), outputs.end(),
                     [&](const Tensor& output) { return stage.computes(output); });
}

std::string StageGraph::unique_name(const std::string& name) {
  std::string unique = name;
  while (!names_.try_emplace(unique, 1).second) unique = cat(name, "_", ++names_[name]);
  return unique;
}

void StageGraph::note_positions(size_t first) {
  for (size_t position = first; position < stages.size(); ++position) {
    for (const Result& result : stages[position].results)
      positions_[id_of(result.tensor)] = position;
  }
}

Stage& StageGraph::insert(const Tensor& tensor, size_t position) {
  Stage& stage = *stages.emplace(stages.begin() + static_cast<ptrdiff_t>(position), tensor,
                                 unique_name(tensor.name()));
  note_positions(position);
  const auto* map = tensor.node().as<Map>();
  if (is_output(tensor) || map == nullptr || map->is_materialized) stage.level = Level::root;
  return stage;
}

void StageGraph::insert_all(const std::vector<Tensor>& tensors, size_t position) {
  const auto known = static_cast<ptrdiff_t>(stages.size());
  for (const Tensor& tensor : tensors) collect(tensor);
  std::rotate(stages.begin() + static_cast<ptrdiff_t>(position), stages.begin() + known,
              stages.end());
  note_positions(position);
}

void StageGraph::redefine(const Tensor& tensor, const Node& definition) {
  find(tensor)->redefine(definition.shared_from_this());
  insert_all(definition.reads, position_of(tensor));
}

void StageGraph::drop_unneeded() {
  std::vector<bool> is_needed(stages.size());
  const auto need = [&](const Tensor& tensor) {
    if (find(tensor) != nullptr) is_needed[position_of(tensor)] = true;
  };
  for (const Tensor& output : outputs) need(output);
  for (size_t at = stages.size(); at-- > 0;) {
    if (!is_needed[at]) continue;
    const Node& node = *stages[at].definition;
    for (const Tensor& read : node.reads) need(read);
    if (stages[at].hosted) need(stages[at].hosted->host);
    for (size_t i = 0; node.is<Placement>() && i < node.outputs.size(); ++i) {
      if (const auto& background = node.as<Placement>()->starts[i].background) need(*background);
    }
  }
  std::vector<Stage> kept;
  for (size_t at = 0; at < stages.size(); ++at) {
    if (is_needed[at]) kept.push_back(stages[at]);
  }
  positions_.clear();
  reorder(std::move(kept));
}

void StageGraph::reorder(std::vector<Stage> sorted) {
  stages = std::move(sorted);
  note_positions(0);
}

std::vector<Tensor> StageGraph::sources_of(const Stage& stage) const {
  std::vector<Tensor> sources;
  for (const Tensor& tensor : reached_from(*this, stage, is_inlined)) {
    if (find(tensor) == nullptr || !is_inlined(*find(tensor))) sources.push_back(tensor);
  }
  return sources;
}

std::vector<const Stage*> StageGraph::readers_of(const Tensor& tensor) const {
  std::vector<const Stage*> readers;
  const Stage* own = find(tensor);
  if (own != nullptr && is_inlined(*own)) return readers;
  std::unordered_set<const Node*> carriers{&tensor.node()};
  const auto carries = [&](const Tensor& read) { return carriers.count(&read.node()) > 0; };
  for (const Stage& stage : stages) {
    if (std::none_of(stage.definition->reads.begin(), stage.definition->reads.end(), carries))
      continue;
    if (is_inlined(stage)) {
      carriers.insert(&stage.tensor.node());
    } else {
      readers.push_back(&stage);
    }
  }
  return readers;
}

const Stage& StageGraph::root_of(const Stage& stage) const {
  const Stage* root = &stage;
  while (root->level == Level::attached) root = find(*root->parent);
  return root->hosted ? *find(root->hosted->host) : *root;
}

bool StageGraph::uses_clusters() const {
  for (const Stage& stage : stages) {
    for (const LoopData& loop : stage.loops) {
      if (loop.binding == Binding::cluster_block) return true;
    }
  }
  return false;
}

std::vector<const Stage*> StageGraph::guests_of(const Stage& host) const {
  std::vector<const Stage*> guests;
  for (const Stage& stage : stages) {
    if (stage.hosted && host.computes(stage.hosted->host)) guests.push_back(&stage);
  }
  return guests;
}

std::vector<Read> reads_through_inlined(const StageGraph& graph, const Stage& stage,
                                        const Stage* entered) {
  std::vector<Read> reads;
  std::set<Expr, IRGraphDeepCompare> seen;
  const std::function<void(const Expr&)> collect = [&](const Expr& e) {
    for (const Read& read : reads_in(e)) {
      if (!seen.insert(read_of(read.tensor, read.index)).second) continue;
      reads.push_back(read);
      const Stage* producer = graph.find(read.tensor);
      if (producer == nullptr || (!is_inlined(*producer) && producer != entered)) continue;
      const Node& definition = *producer->definition;
      for (const Expr& part :
           few_terms(definition) ? std::vector{element_of(definition)} : evaluated_in(definition))
        collect(at_index(definition, part, read.index));
    }
  };
  for (const Expr& e : evaluated_in(*stage.definition)) collect(e);
  return reads;
}

std::vector<const Stage*> with_inlined(const StageGraph& graph, const Stage& stage) {
  std::vector<const Stage*> all{&stage};
  for (const Tensor& tensor : reached_from(graph, stage, is_written_out)) {
    const Stage* producer = graph.find(tensor);
    if (producer != nullptr && is_written_out(*producer)) all.push_back(producer);
  }
  return all;
}

Expr written_out(const StageGraph& graph, const Expr& e) {
  std::map<Expr, Expr, IRGraphDeepCompare> known;
  const ExprRule write_out = [&](const Expr& node) {
    const auto read = as_read(node);
    const Stage* producer = read ? graph.find(read->tensor) : nullptr;
    if (producer == nullptr || !is_written_out(*producer)) return Expr();
    Expr& element = known[node];
    const Node& definition = *producer->definition;
    if (element.defined()) return element;
    const Expr own = values_of(element_of(definition))[read->tensor.output()];
    element = replace(at_index(definition, own, read->index), write_out);
    return element;
  };
  return replace(e, write_out);
}

}  // namespace heddle::stages
