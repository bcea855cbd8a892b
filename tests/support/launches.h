#pragma once

#include <cstdlib>

#include "tests/support/targets.h"

namespace heddle::test {

/// How many kernels a call launches.
inline int launches_of(const Module& module, const std::vector<Value>& inputs) {
  return count_of(module.describe_call(inputs), "\n  kernel ");
}

/// Runs `body` under a few of the orders in which `sim` can interleave blocks.
template <typename Body>
void in_several_orders(const Body& body) {
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs
  for (const char* seed : {"1", "2", "3"}) {
    SCOPED_TRACE(::testing::Message() << "HEDDLE_SIM_SEED=" << seed);
    setenv("HEDDLE_SIM_SEED", seed, 1);
    body();
  }
  unsetenv("HEDDLE_SIM_SEED");
  // NOLINTEND(concurrency-mt-unsafe)
}

}  // namespace heddle::test
