#pragma once

#include "dsl/ir/ir.h"

namespace heddle::ir {

/// `index` as a sum of multiples in a fixed order, looking through the lets in `values`, so that
/// two ways of adding up the same offset compare equal.
Expr linear_form(const Expr& index, const Substitution& values);

}  // namespace heddle::ir
