// What the composite operators record of themselves.
#pragma once

#include <heddle/accumulate.h>

#include "dsl/graph/operator.h"
#include "dsl/graph/traced_reducer.h"
#include "runtime/text.h"

namespace heddle::ops {

/// Entries as expressions of `axes`, with their count in the condition.
struct TracedEntries {
  Shape domain;
  std::vector<Halide::Var> axes;
  Placed entry;
  std::optional<Grouping> grouping;
};

/// Its first input is the tensor that is added to.
struct Accumulate : graph::Operator {
  Accumulate(TracedEntries entries, Sum sum) : entries(std::move(entries)), sum(sum) {}

  std::string text() const override {
    constexpr std::array kSums{"deterministic", "fp32_atomic", "bf16_atomic"};
    return cat("accumulate[", kSums[static_cast<size_t>(sum)], "]");
  }

  /// The same result from a BinSums, and the condition on sizes under which that is faster.
  struct Unsorted {
    Tensor result;
    Expr pays;
  };

  TracedEntries entries;
  Sum sum;
  std::optional<Unsorted> unsorted;
};

/// Its first inputs are the tensors that are combined into.
struct CombineInto : graph::Operator {
  CombineInto(TracedEntries entries, graph::TracedReducer reducer)
      : entries(std::move(entries)), reducer(std::move(reducer)) {}

  std::string text() const override { return cat("combine_into[", reducer.name(), "]"); }

  TracedEntries entries;
  graph::TracedReducer reducer;
  Values old, results;  // variables, as is the next
  Expr count;
  Values finished;  // of those
};

struct ReduceSegments : graph::Operator {
  ReduceSegments(Segments segments, graph::TracedReducer reducer)
      : segments(std::move(segments)), reducer(std::move(reducer)) {}

  std::string text() const override { return cat("reduce_segments[", reducer.name(), "]"); }

  Segments segments;
  graph::TracedReducer reducer;
  std::vector<Halide::Var> axes;  // the position, then the row
  Expr term, takes;               // of those; `term` may be a tuple, and `takes` undefined
};

/// Its outputs are Grouping::tensors().
struct GroupBy : graph::Operator {
  std::string text() const override { return "group_by"; }

  Expr entries, key_count;
  Halide::Var entry;
  Keyed keyed;  // of `entry`
};

}  // namespace heddle::ops
