#pragma once

#include "dsl/lower/halide/coordinates.h"
#include "dsl/lower/halide/seal.h"

namespace heddle::lower {

/// A reduction over threads, or a scan.
struct Collective {
  TracedReducer reducer;
  std::vector<Binding> across;        // for a scan, the most significant first
  std::vector<int64_t> extents = {};  // of a scan's loops on those axes
  bool is_exclusive = false, is_along_vector = false, has_carry = false;
};

/// One stage, as the kernel that holds it sees it.
struct StageContext {
  Variant& variant;
  const Stage& stage;
  const Coordinates& coordinates;
  Sealer& sealer;
  const std::map<std::string, Function>& attached;  // by tensor id
  std::vector<Collective>& collectives;
};

/// Turns an expression of the stage's definition into one of its loops. Inlined stages become their
/// bodies, attached ones calls to their Funcs, and all others masked loads. The result is sealed.
Expr expand_reads(const Expr& e, const StageContext& context);
/// The same for the element of a stage that is no reduction.
Expr expand_element(const StageContext& context);
/// The same for a placement into tensors of these shapes. No entry's condition holds outside them.
std::vector<Placed> expand_entries(const StageContext& context, const std::vector<Shape>& shapes);

}  // namespace heddle::lower
