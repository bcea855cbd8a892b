#pragma once

#include "tests/properties/expressions/check.h"

namespace heddle::test::expressions {

struct Finding {
  Batch batch;
  Failure failure;
};

/// A small batch with the same symptom.
Finding shrink(const Finding& finding, const Target& target);

}  // namespace heddle::test::expressions
