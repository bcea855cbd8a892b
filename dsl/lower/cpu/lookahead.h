// Asks for gathered rows some steps before a loop loads them.
#pragma once

#include "dsl/lower/cpu/points.h"
#include "dsl/lower/variant.h"

namespace heddle::lower {

/// The loops in which a point runs.
struct Surroundings {
  const Variant* variant = nullptr;
  Expr columns;    // of a whole row
  Expr next_loop;  // the i32 of the loop around that of the columns, if there is one
};

/// For each of these loads of rows whose place some loop reads from memory: its offset some steps
/// of that loop later. That is a guess, which may lie anywhere, but is safe to compute.
std::map<const Call*, Expr> offsets_ahead(const std::vector<const Call*>& loads, const Expr& point,
                                          const Surroundings& around);

/// `loaded`, after prefetches of as many elements of `buffer` from `offset` on.
Expr after_prefetches(const std::string& buffer, const Expr& offset, Expr loaded);

}  // namespace heddle::lower
