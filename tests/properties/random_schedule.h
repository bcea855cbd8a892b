// Each of these declares a schedule `s` in the listing, and returns it.
#pragma once

#include "tests/properties/signature.h"

namespace heddle::test::pipelines {

Schedule plain_default(const Signature& signature, Listing& listing);

/// The default schedule, with other values for most of the knobs that it reads.
Schedule with_random_knobs(const Signature& signature, Recipe& recipe, Listing& listing);

/// Each `attempt` has other directives. Many are illegal, so this and `build` may refuse them.
Schedule with_random_directives(const Pipeline& pipeline, const Signature& signature,
                                Recipe& recipe, int attempt, Listing& listing);

}  // namespace heddle::test::pipelines
