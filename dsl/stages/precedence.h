// The order in which stages must run.
#pragma once

#include <set>

#include "dsl/stages/stage_graph.h"

namespace heddle::stages {

class Precedence {
 public:
  /// A guest counts as done when its host is, which so waits for all that the guest reads.
  explicit Precedence(const StageGraph& graph);

  /// By position: the stage, and all that must come before it.
  std::vector<bool> needed_by(const Stage& stage) const;
  /// False if `first` must come after `second` already.
  bool put_before(const Stage& first, const Stage& second);
  std::vector<Stage> sorted() const;

 private:
  struct Order {
    explicit Order(size_t stages) : has(stages) {}
    std::vector<size_t> list;
    std::vector<bool> has;
  };

  size_t position(const Stage& stage) const { return &stage - graph_.stages.data(); }
  void add(const Stage* first, const Stage& second);
  void append(size_t at, Order& order) const;

  const StageGraph& graph_;
  std::vector<std::set<size_t>> earlier_;
};

}  // namespace heddle::stages
