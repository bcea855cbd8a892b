#include "dsl/stages/precedence.h"

namespace heddle::stages {

Precedence::Precedence(const StageGraph& graph) : graph_(graph), earlier_(graph.stages.size()) {
  for (const Stage& stage : graph.stages) {
    const Stage& runner = stage.hosted ? *graph.find(stage.hosted->host) : stage;
    if (stage.hosted) add(&runner, stage);
    for (const Tensor& read : stage.definition->reads) add(graph.find(read), runner);
    for (const auto& [scan, prefix] : stage.scan_prefixes) {
      for (const Tensor& part : prefix) add(graph.find(part), stage);
    }
    for (const Result& result : stage.results) {
      if (const auto background = start_of(result.tensor).background)
        add(graph.find(*background), stage);
    }
  }
}

std::vector<bool> Precedence::needed_by(const Stage& stage) const {
  Order needed(earlier_.size());
  append(position(stage), needed);
  return needed.has;
}

bool Precedence::put_before(const Stage& first, const Stage& second) {
  if (needed_by(first)[position(second)]) return false;
  add(&first, second);
  return true;
}

std::vector<Stage> Precedence::sorted() const {
  Order order(earlier_.size());
  for (size_t at = 0; at < earlier_.size(); ++at) append(at, order);
  std::vector<Stage> stages;
  for (const size_t at : order.list) stages.push_back(graph_.stages[at]);
  return stages;
}

void Precedence::add(const Stage* first, const Stage& second) {
  if (first != nullptr) earlier_[position(second)].insert(position(*first));
}

void Precedence::append(size_t at, Order& order) const {
  if (order.has[at]) return;
  order.has[at] = true;
  for (const size_t earlier : earlier_[at]) append(earlier, order);
  order.list.push_back(at);
}

}  // namespace heddle::stages
