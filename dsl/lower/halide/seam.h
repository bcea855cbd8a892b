// Where Halide's lowering ends, and what must be mended there.
#pragma once

#include "dsl/lower/kernel.h"

namespace heddle::lower {

/// Keeps Halide from writing out a long chain of the lets around `e`.
Expr anchor_chains(const Expr& e);

/// Halide's lowered statement, just before it would generate code.
Stmt lower_with_halide(const Halide::Func& output, const Halide::Target& target);

/// Gives a constant size to the stages that have one which Halide did not see.
Stmt merge_bounds(const Stmt& s);

/// Puts back the loads that Halide lifted past a branch, or out of a loop that may be empty. An
/// empty loop of the grid launches nothing.
Stmt sink_loads(const Stmt& s, const Signature& signature,
                const std::function<bool(const For*)>& is_in_grid);

/// Turns the load and store intrinsics into loads and stores, and drops Halide's own output buffer.
Stmt restore_accesses(const Stmt& s, const std::string& output);

}  // namespace heddle::lower
