// Scans, and what is built on them: moving elements to computed places, and checking the data.
#pragma once

#include <heddle/reduce.h>

namespace heddle {

enum class ScanKind { inclusive, exclusive };

/// For example, ScanOptions(ScanKind::exclusive).reversed().
struct ScanOptions {
  ScanOptions(ScanKind kind = ScanKind::inclusive) : kind(kind) {}

  /// From the last element back. A reducer's `earlier` is then the one further along.
  ScanOptions reversed() const;
  /// Each segment by itself. `firsts` is a bool that marks the first element of each. It has the
  /// shape of the terms, or that of the scanned axis.
  ScanOptions restarting_at(const Tensor& firsts) const;

  ScanKind kind;
  bool is_reversed = false;
  std::optional<Tensor> firsts;
};

/// The running result of `reducer` along an axis. The schedule fixes the order of the operations,
/// so every run gives the same bits.
Tensor scan(const std::string& name, const Tensor& x, int axis, const Reducer& reducer,
            const ScanOptions& options = {});
/// The same for several terms of one shape, with a tensor for each result.
std::vector<Tensor> scan(const std::string& name, const std::vector<Tensor>& terms, int axis,
                         const TupleReducer& reducer, const ScanOptions& options = {});
/// Through all the elements, in row-major order.
Tensor scan_all(const std::string& name, const Tensor& x, const Reducer& reducer,
                const ScanOptions& options = {});
/// The result over all the terms of a scan, without its scanned axes. Where the scan is spread over
/// blocks, this costs no further pass over the terms.
Tensor scan_total(const std::string& name, const Tensor& scanned);

/// An int32 where the elements of `shape` can be counted in one, else an int64.
Expr element_count(const Shape& shape);
/// The index of a row-major position, which has 32 or 64 bits and must lie inside `shape`.
Index unravel(const Expr& position, const Shape& shape);
/// The inverse, of the type of element_count.
Expr row_major_position(const Index& index, const Shape& shape);

struct Placed {
  Expr condition;
  Index index;  // int32 or int64
  Expr value;
};

/// What becomes of an entry whose condition holds, but whose index lies outside the tensor.
enum class OutOfRange {
  dropped,
  reported,  // as a fault in the data. A call in place then stores nothing
};

/// Stores a value for each point of `domain` whose condition holds. No two may name one element.
/// Elements that none names hold `fill`, or without it anything.
Tensor place(const std::string& name, const Shape& shape, const Shape& domain,
             const IndexFunction<Placed>& entry, const Expr& fill = {},
             OutOfRange outside = OutOfRange::dropped);

/// Like place, into a copy of `base`. In place, it touches only the elements that are named.
Tensor place_into(const std::string& name, const Tensor& base, const Shape& domain,
                  const IndexFunction<Placed>& entry, OutOfRange outside = OutOfRange::dropped);
/// The same for several tensors in one kernel, with an entry for each at every point. A point
/// reads all that it needs before it stores anything.
std::vector<Tensor> place_into(const std::string& name, const std::vector<Tensor>& bases,
                               const Shape& domain,
                               const IndexFunction<std::vector<Placed>>& entries,
                               OutOfRange outside = OutOfRange::dropped);

/// `condition`, for use in a definition. Where it is evaluated and false, the call reports a fault
/// in the data. Each {} in the message stands for the next of up to three integer `details`.
Expr check_data(const Expr& condition, const std::string& message,
                const std::vector<Expr>& details = {});
/// check_data for an index that must lie in [0, size), judged on all its bits. The message says
/// that `subject` holds the value at `position`.
Expr check_index(const std::string& subject, const Expr& value, const Expr& position,
                 const Expr& size);

}  // namespace heddle
