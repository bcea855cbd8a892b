// Which block of a launch starts or goes on next.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <vector>

namespace heddle::codegen {

/// Blocks run one at a time and in order, until one shows that they work with each other. From
/// then on a few run at once, and HEDDLE_SIM_SEED picks how many, and each next step.
class BlockOrder {
 public:
  explicit BlockOrder(int64_t blocks) : blocks_(blocks) {}

  void interleave();
  /// Of `running` blocks, `able` can go on. Gives one of those, or `able` to start a block, or
  /// nothing if neither is possible.
  std::optional<size_t> pick(size_t running, size_t able);
  int64_t start();

 private:
  int64_t blocks_, started_ = 0;
  std::vector<int64_t> shuffled_;  // those that have not started, once they interleave
  size_t most_running_ = 1;
  std::optional<std::mt19937_64> random_;
};

}  // namespace heddle::codegen
