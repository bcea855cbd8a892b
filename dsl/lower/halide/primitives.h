#pragma once

#include "dsl/ir/ir.h"

namespace heddle::lower {

using namespace ir;

/// Writes Halide's other operations in those that every target computes alike, for every input:
/// no division traps, no shift passes the width, and `%` of floats and `erf` are exact.
Expr in_primitives(const Expr& e);
Stmt in_primitives(const Stmt& s);

}  // namespace heddle::lower
