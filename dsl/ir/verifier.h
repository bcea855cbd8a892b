// What passes may take for granted of a statement, and checks that it is so.
#pragma once

#include "dsl/ir/ir.h"

namespace heddle::ir {

/// Each is a bit, so that a set of them is a number.
enum Form : unsigned {
  kAccesses = 1U << 0,  // memory is reached by loads and stores, not by their intrinsics
  kCountedLoops = 1U
      << 1,  // loops start at 0; thread, unrolled and vector loops have constant extents
  kOneThread = 1U << 2,  // no loop over blocks or threads, and no allocation
  kMasks = 1U << 3,      // no lazy if_then_else, and no branch inside a vector loop
  kUnrolled = 1U << 4,   // no loop is still to be unrolled
  kFlat = 1U << 5,       // every let is a statement, with a name of its own
  kVectors = 1U << 6,    // no loop is still to be vectorized
  kFoldLoops = 1U << 7,  // no fold is still an expression
  kShuffles = 1U << 8,   // no all_reduce or scan
  kOpened = 1U << 9,     // only what may overflow is sealed, and Halide's shuffles are gone
};
using Forms = unsigned;

/// The first way in which `s` lacks one of the forms, or uses a variable or a buffer that it does
/// not define and that is not given. Empty if there is none.
std::string find_flaw(const Stmt& s, Forms forms,
                      const std::function<bool(const std::string&)>& is_given);

}  // namespace heddle::ir
