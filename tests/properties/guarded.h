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
  /// Moves both into one new block, where their rows or elements take turns. It must come first.
  void interleave(Guarded& other, Dice& dice);
  bool shares_block(const Guarded& other) const { return block.data() == other.block.data(); }
  Real get(int64_t position) const;
  /// The block's bytes, without those of the elements of the `written` tensors that lie in it.
  std::string bytes(const std::vector<Guarded>& written) const;
  /// The C++ for an array with the same strides and alignment.
  std::string code() const;
  /// The same as a view of `other`, which is in this block and has that name.
  std::string code(const Guarded& other, const std::string& name) const;

  Array block, view;
};

/// Calls a `cuda` module on copies of the whole blocks and of a guarded workspace, and copies back.
void call_on_gpu(const Module& module, const std::vector<Guarded>& tensors,
                 const std::vector<Value>& scalars);

}  // namespace heddle::test::pipelines
