#pragma once

#include <heddle/module.h>

namespace heddle::test::pipelines {

/// Small tensors take the variants with 64-bit offsets only if the others are gone.
Module without_narrow_variants(const Module& module);

}  // namespace heddle::test::pipelines
