#pragma once

#include "dsl/ir/ir.h"

namespace heddle::lower {

/// What a name stands for, and unsealed.
Expr looked_up(Expr e, const ir::Substitution& lets);

/// The sum of the lanes of `vector`, if each is 1 where a loaded byte is set and 0 elsewhere. Four
/// bytes are then counted at once. Undefined for any other vector.
Expr count_of_flags(const Expr& vector, const ir::Substitution& lets);

}  // namespace heddle::lower
