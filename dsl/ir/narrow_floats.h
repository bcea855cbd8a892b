// Floats of 16 and 8 bits, which are converted only to and from f32.
#pragma once

#include "dsl/ir/intrinsics.h"

namespace heddle::ir {

/// An f32 that rounds to fewer bits as `value` itself would: where it is inexact, its last bit is
/// odd.
Expr rounded_to_odd(Expr value);

/// Halide has no fp8, so none may reach it. Here each such value becomes its bits, a u8, and each
/// operation on one is done in f32.
Expr without_fp8(const Expr& e);
/// The reverse, for a value of `type` that has its stored type.
Expr from_stored(Type type, const Expr& stored);

}  // namespace heddle::ir
