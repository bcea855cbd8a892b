// Which results of a pipeline are its outputs, in what order, and which of them are in place.
#pragma once

#include "tests/properties/pipeline.h"

namespace heddle::test::pipelines {

/// A tensor argument. One that is in place has both.
struct Slot {
  const Node& tensor() const { return input ? *input : *output; }

  std::optional<Node> input, output;
};

struct Signature {
  /// Only the results of update rules are in place, unless it `may_overwrite`.
  Signature(const Pipeline& pipeline, Recipe& recipe, bool may_overwrite);

  /// The slots, and then the scalars.
  Named<std::vector<Argument>> arguments() const;
  /// Whether it, or another result of its stage, is an output.
  bool has_output_of(const Tensor& tensor) const;

  std::vector<Node> outputs;
  std::vector<Slot> slots;
  std::vector<Named<Scalar>> scalars;
  bool overwrites = false;
  /// Whether the default schedule may find that overwriting is a race.
  bool may_race = false;
};

}  // namespace heddle::test::pipelines
