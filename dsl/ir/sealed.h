// A sealed operation is a call that no rewrite looks into. lower/halide/seal.h says which are
// sealed, and why.
#pragma once

#include "dsl/ir/intrinsics.h"

namespace heddle::ir {

/// The operation `e`, whatever its operands are, as such a call.
Expr seal(const Expr& e);
/// The operation that a sealed call stands for, on the same operands. Anything else stays as it is.
Expr opened(const Expr& e);

/// Whether the operation may wrap around where C++, or the host's int64, would not.
bool may_overflow(const Expr& operation);

/// The types in which coordinates and offsets are computed.
inline bool is_index_type(Type type) {
  return type.is_int() && type.bits() >= 32;
}

}  // namespace heddle::ir
