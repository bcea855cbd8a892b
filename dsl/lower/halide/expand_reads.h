#pragma once

#include "dsl/lower/halide/coordinates.h"
#include "dsl/lower/halide/seal.h"

namespace heddle::lower {

/// A reduction over threads, a scan or a sort.
struct Collective {
  std::optional<TracedReducer> reducer;
  std::vector<Binding> across;        // for a scan, the most significant first
  std::vector<int64_t> extents = {};  // of a scan's loops on those axes
  bool is_exclusive = false, is_along_vector = false, has_carry = false, is_reversed = false;
  bool spans_cluster = false;
};

/// Result `which` of the collective whose first result is `first`.
Expr result_of(const Expr& first, size_t which, Type type);

/// One stage, as the kernel that holds it sees it.
struct StageContext {
  Variant& variant;
  const Stage& stage;
  const Coordinates& coordinates;
  Sealer& sealer;
  const std::map<std::string, Function>& attached;  // by the id of a stage's tensor
  std::vector<Collective>& collectives;
};

/// Turns an expression of the stage's definition into one of its loops. Inlined stages become their
/// bodies, attached ones calls to their Funcs, and all others masked loads. The result is sealed.
Expr expand_reads(const Expr& e, const StageContext& context);
/// The same for the elements of a stage that is no reduction, one for each output.
Values expand_elements(const StageContext& context);
/// The same for a placement into tensors of these shapes. No entry's condition holds outside them.
std::vector<Placed> expand_entries(const StageContext& context, const std::vector<Shape>& shapes);
/// The same for what the stage stores of a guest, one for each of the guest's results.
std::vector<Placed> expand_guest(const StageContext& context, const Stage& guest);

/// The offset, mask and value with which an expanded entry is stored.
std::array<Expr, 3> store_to(const Storage& storage, const Placed& entry,
                             const Coordinates& coordinates, const Variant& variant);

}  // namespace heddle::lower
