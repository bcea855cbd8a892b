// Ragged data: runs of positions that offsets mark off, or that sorting by a key brings together.
#pragma once

#include <heddle/reduce.h>

namespace heddle {

/// Segment s holds the positions from starts(s) up to starts(s + 1).
struct Segments {
  Expr size;       // how many there is room for
  Expr positions;  // no segment goes past this
  Tensor starts;   // i32, with size + 1 elements
  /// A bound on the length of a segment, if there is a better one than `positions`.
  Expr longest = {};
  /// How many there are, if the device knows: an i32 of rank 0. The rest are empty.
  std::optional<Tensor> count = {};
  /// For each position, a key that is the same throughout a segment, and negative outside them.
  std::optional<Tensor> keys = {};
  /// The owner of every 32nd position, which shortens the search for the others'. Without it, that
  /// search starts from the guess that all segments have one length.
  std::optional<Tensor> landmarks = {};

  Expr exists(const Expr& segment) const;
  /// Whatever `starts` holds, these stay within the positions.
  Expr begin(const Expr& segment) const;
  Expr length(const Expr& segment) const;
  /// The segment that holds a position: -1 before the first, and `size` after the last.
  Expr owner(const Expr& position) const;
  /// For each position, whether a segment starts there, or the last one has ended.
  Tensor firsts() const;
};

/// Segments from int32 or int64 offsets, which are checked: one that runs backwards or past
/// `positions` is a fault in the data. Unless the offsets include it, the last end is `positions`.
Segments segments_of(const std::string& name, const Tensor& offsets, const Expr& positions,
                     bool includes_last = false);

/// Element (s, row...) combines term(p, row...) over the positions p of segment s for which `takes`
/// holds. Long segments are combined in chunks by many threads, in an order that is always the
/// same.
Tensor reduce_segments(const std::string& name, const Segments& segments, const Shape& row,
                       const Reducer& reducer, const IndexFunction<Expr>& term,
                       const std::function<Expr(const Expr& position)>& takes = {});
/// The same with several terms, and a tensor for each result.
std::vector<Tensor> reduce_segments(const std::string& name, const Segments& segments,
                                    const Shape& row, const TupleReducer& reducer,
                                    const IndexFunction<Values>& terms,
                                    const std::function<Expr(const Expr& position)>& takes = {});

/// Entries, grouped by key in a stable order. With no more keys than entries, group g has key g and
/// may be empty. Otherwise there is a group for each key that occurs, and `count` says how many.
struct Grouping {
  Expr key_count;
  Tensor keys;    // for each position, its entry's key; dropped entries come last, with -1
  Tensor order;   // for each position, its entry's number, or the value that the entry carries
  Tensor starts;  // for each group and one more, its first position
  Tensor count;

  /// To store a grouping, make these a module's outputs.
  std::vector<Tensor> tensors() const { return {keys, order, starts, count}; }
  Segments segments() const;
  /// For each key and one more, the first position of its entries, however many entries there are.
  Tensor offsets() const;
  /// Whatever the tensors hold, these are in range.
  Expr key(const Expr& group) const;
  Expr entry(const Expr& position) const;
};

struct Keyed {
  Expr condition;   // the entry is dropped unless this holds and its key is in range
  Expr key;         // int32 or int64
  Expr value = {};  // an int32 to carry instead of the entry's number
};
Grouping group_by(const std::string& name, const Expr& entries, const Expr& key_count,
                  const std::function<Keyed(const Expr& entry)>& keyed);
/// By the elements of `index`, in row-major order. One out of range is a fault in the data.
Grouping group_by(const std::string& name, const Tensor& index, const Expr& key_count);

/// Placeholders for a grouping that an earlier call stored.
Grouping grouping_placeholder(const std::string& name, const Expr& entries, const Expr& key_count);

}  // namespace heddle
