#pragma once

#include "tests/properties/expressions/shrink.h"

namespace heddle::test::expressions {

/// A whole program that shows the failure.
std::string program_text(const Finding& finding, const Target& target);

}  // namespace heddle::test::expressions
