#pragma once

#include "tests/properties/expressions/check.h"

namespace heddle::test::expressions {

/// Like check, but anything that is printed is a failure too. So is a crash, except on `cuda`,
/// whose driver cannot be used in a forked process.
std::optional<Failure> watched_check(const Batch& batch, const Target& target);

}  // namespace heddle::test::expressions
