// Random pipelines in f64 that have a derivative almost everywhere.
#pragma once

#include "tests/dsl/ops/gradients/differences.h"

namespace heddle::test {

struct SmoothPipeline {
  SmoothPipeline(uint64_t seed, int most_steps);

  Point point;
  std::vector<Tensor> outputs;
  std::string text;  // its steps and their shapes
};

}  // namespace heddle::test
