// Tensors with random strides inside larger blocks, whose other bytes a call must leave alone.
#pragma once

#include <heddle/heddle.h>

#include "tests/properties/dice.h"
#include "tests/properties/exact.h"

namespace heddle::test::pipelines {

enum class Strides {
  dense,      // and aligned
  backwards,  // most tensors run backwards along every axis
  stray,      // any order, gaps, directions and alignment
};

struct Guarded {
  /// Its elements, and all around them, start poisoned.
  Guarded(const Tensor& tensor, const Sizes& shape, Strides kind, Dice& dice);

  /// True is any byte but 0.
  void fill(const Exact& values) const;
  /// Gives a stride of 0 to the axes along which the values repeat.
  void share_repeats(const Exact& values);
  Real get(int64_t position) const;
  /// The block's bytes, with or without those of the elements.
  std::string bytes(bool has_elements) const;
  /// The C++ for an array with the same strides and alignment.
  std::string code() const;

  Array block, view;
};

/// Calls a `cuda` module on copies of the whole blocks and of a guarded workspace, and copies back.
void call_on_gpu(const Module& module, const std::vector<Guarded>& tensors,
                 const std::vector<Value>& scalars);

}  // namespace heddle::test::pipelines
