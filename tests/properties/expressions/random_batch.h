#pragma once

#include "tests/properties/expressions/batch.h"

namespace heddle::test::expressions {

Batch random_batch(uint64_t seed);

}  // namespace heddle::test::expressions
