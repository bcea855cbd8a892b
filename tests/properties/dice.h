#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <random>
#include <vector>

namespace heddle::test {

/// What some dice showed, in order. Lower rolls make simpler choices.
using Rolls = std::vector<uint64_t>;

/// The standard fixes this engine but not its distributions, so a seed means the same everywhere.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}
  /// Repeats `rolls`, and then adds new ones to them or, without a seed, shows zeros.
  Dice(Rolls& rolls, std::optional<uint64_t> seed)
      : engine_(seed.value_or(0)), rolls_(&rolls), adds_rolls_(seed.has_value()) {}

  /// Both ends count.
  int between(int64_t least, int64_t most) {
    return static_cast<int>(least + static_cast<int64_t>(below(most - least + 1)));
  }
  bool one_in(int count) { return recorded(engine_() % count == 0 ? 1 : 0, 2) == 1; }
  /// As likely as !one_in(count), but the lowest roll gives false.
  bool all_but_one_in(int count) { return recorded(engine_() % count == 0 ? 0 : 1, 2) == 1; }
  template <typename T>
  T pick(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }
  std::vector<int> permutation(size_t count) {
    std::vector<int> order;
    for (int i = 0; order.size() < count; ++i) order.insert(order.begin() + between(0, i), i);
    return order;
  }

 private:
  uint64_t below(uint64_t end) { return recorded(engine_() % end, end); }
  uint64_t recorded(uint64_t roll, uint64_t end) {
    if (rolls_ == nullptr) return roll;
    if (next_ == rolls_->size()) rolls_->push_back(adds_rolls_ ? roll : 0);
    return std::min((*rolls_)[next_++], end - 1);
  }

  std::mt19937_64 engine_;
  Rolls* rolls_ = nullptr;
  size_t next_ = 0;
  bool adds_rolls_ = false;
};

}  // namespace heddle::test
