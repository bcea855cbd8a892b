#pragma once

#include "tests/properties/dice.h"
#include "tests/properties/expressions/batch.h"

namespace heddle::test::expressions {

/// Any, but most often those that the compiler has most rules for.
Kind random_kind(Dice& dice);
/// It loads KIND_x and KIND_y, and its scalars are KIND_s, KIND_t and the limit.
Tree random_tree(const Kind& kind, bool has_rows, Dice& dice);

bool can_be_scalar(const Kind& kind);

}  // namespace heddle::test::expressions
