#include "dsl/codegen/simulator/block_order.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <string_view>

namespace heddle::codegen {

void BlockOrder::interleave() {
  if (random_) return;
  const char* given = std::getenv("HEDDLE_SIM_SEED");  // NOLINT(concurrency-mt-unsafe): only read
  const std::string_view text = given != nullptr ? given : "1";
  std::seed_seq seed(text.begin(), text.end());
  std::mt19937_64& random = random_.emplace(seed);
  most_running_ = 2 + random() % 5;
  shuffled_.resize(blocks_ - started_);
  std::iota(shuffled_.begin(), shuffled_.end(), started_);
  std::shuffle(shuffled_.begin(), shuffled_.end(), random);
}

std::optional<size_t> BlockOrder::pick(size_t running, size_t able) {
  const size_t choices = able + (started_ < blocks_ && running < most_running_ ? 1 : 0);
  if (choices == 0) return std::nullopt;
  return random_ ? (*random_)() % choices : 0;
}

int64_t BlockOrder::start() {
  ++started_;
  return random_ ? shuffled_[blocks_ - started_] : started_ - 1;
}

}  // namespace heddle::codegen
