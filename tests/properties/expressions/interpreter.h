// What an expression must give, an element at a time.
#pragma once

#include "tests/properties/expressions/batch.h"

namespace heddle::test::expressions {

Result interpret(const Node& node, const Call& call, int i, int j);

/// Whether `got` is that value, or within the tolerance of the function at the root.
bool allows(const Node& root, const Call& call, int i, int j, Number got);

}  // namespace heddle::test::expressions
