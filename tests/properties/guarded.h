// Tensors with random strides inside larger blocks, whose other bytes a call must leave alone.
#pragma once

#include <heddle/heddle.h>

#include "tests/properties/dice.h"
#include "tests/properties/exact.h"

namespace heddle::test {

struct Guarded {
  static constexpr int kPoison = 0x5B;

  /// Its elements, and all around them, start poisoned. `is_plain` makes it dense and aligned.
  Guarded(const Tensor& tensor, const Sizes& shape, bool is_plain, Dice& dice);
  /// True is any byte but 0.
  void fill(const Exact& values, Dice& dice) const;
  /// Gives a stride of 0 to the axes along which the values repeat.
  void share_repeats(const Exact& values);

  Array block, view;
};

/// Calls a `cuda` module on copies of the whole blocks and of a guarded workspace, and copies back.
void call_on_gpu(const Module& module, const std::vector<Guarded>& tensors);

}  // namespace heddle::test
