// Combining computed values into a tensor, at computed coordinates that may repeat.
#pragma once

#include <heddle/scan.h>
#include <heddle/segments.h>

namespace heddle {

/// Part of what a sum means, so no schedule changes it.
enum class Sum {
  deterministic,  // in fp32 or wider and rounded once, with the same bits on every run
  fp32_atomic,    // likewise, but in any order
  bf16_atomic,    // straight into a bf16 tensor, rounding at each add
};

/// A value and its coordinates for each point of `domain`. Where the condition is false, neither is
/// read. Elsewhere a coordinate outside the tensor is a fault in the data.
///
/// An axis of the domain that is one of the coordinates, with that axis's size, and that no other
/// coordinate or condition depends on, runs along a row. Whole rows are grouped as one entry.
struct Entries {
  Shape domain;
  IndexFunction<Placed> entry;
  /// Only this many positions of the domain's first axis count. It may be read from a tensor.
  Expr count = {};
  /// What group_entries gave for the same coordinates and conditions, which are then not evaluated.
  std::optional<Grouping> grouping = {};
};

/// `x`, with each entry's value added. Arithmetic on 16-bit floats in a value is done in fp32.
Tensor accumulate(const std::string& name, const Tensor& x, const Entries& entries,
                  Sum sum = Sum::deterministic);

/// The new element, from the old one and from the result and the number of the entries that name
/// it.
using Finish = std::function<Expr(const Expr& old, const Expr& result, const Expr& entries)>;
/// `x`, with the entries that name each element combined by any reducer, deterministically. The
/// positions that the reducer sees rise with the entries' order in the domain.
Tensor combine_into(const std::string& name, const Tensor& x, const Entries& entries,
                    const Reducer& reducer, const Finish& finish);

/// Placed, Entries and Finish for several values at once.
struct PlacedTuple {
  Expr condition;
  Index index;
  Values values;
};
struct TupleEntries {
  Shape domain;
  IndexFunction<PlacedTuple> entry;
  Expr count = {};
  std::optional<Grouping> grouping = {};
};
using TupleFinish =
    std::function<Values(const Values& old, const Values& results, const Expr& entries)>;
/// Into several tensors of one shape, with one sort and one pass over the entries.
std::vector<Tensor> combine_into(const std::string& name, const std::vector<Tensor>& tensors,
                                 const TupleEntries& given, const TupleReducer& reducer,
                                 const TupleFinish& finish);

/// The grouping of entries by their place in a tensor of this shape.
Grouping group_entries(const std::string& name, const Shape& shape, const Entries& entries);

}  // namespace heddle
