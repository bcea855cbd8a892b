#pragma once

#include "tests/properties/dice.h"
#include "tests/properties/expressions/numbers.h"

namespace heddle::test::expressions {

/// Mostly one at which some operation or cast changes its ways.
Number edge_value(const Kind& kind, Dice& dice);
/// Such as people write as offsets, factors, masks and counts of shifts.
Number small_value(const Kind& kind, Dice& dice);

}  // namespace heddle::test::expressions
