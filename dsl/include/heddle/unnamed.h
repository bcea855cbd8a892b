// The ways to define a tensor, without its name. Heddle then names it after its kind.
// All are templates, so that a program's own function of the same form wins.
#pragma once

#include <heddle/ops.h>

namespace heddle {

template <typename = void>
Tensor placeholder(const Shape& shape, Type type, const Layout& layout = {}) {
  return detail::unnamed(placeholder("input", shape, type, layout));
}
template <typename = void>
Tensor compute(const Shape& shape, const IndexFunction<Expr>& element, const Layout& layout = {}) {
  return detail::unnamed(compute("map", shape, element, layout));
}
template <typename = void>
Tensor materialize(const Shape& shape, const IndexFunction<Expr>& element) {
  return detail::unnamed(materialize("map", shape, element));
}
template <typename = void>
Tensor map(const Tensor& x, const std::function<Expr(const Expr&)>& function) {
  return detail::unnamed(map("map", x, function));
}
template <typename = void>
Tensor map(const Tensor& x, Expr (&function)(const Expr&)) {
  return detail::unnamed(map("map", x, function));
}

// These two take any function, or std::reduce would take their calls.
template <typename F>
Tensor reduce(const Shape& shape, const Shape& over, const Reducer& reducer, const F& term,
              const Layout& layout = {}) {
  return detail::unnamed(reduce("reduce", shape, over, reducer, term, layout));
}
template <typename = void>
Tensor reduce(const Tensor& x, int axis, const Reducer& reducer) {
  return detail::unnamed(reduce("reduce", x, axis, reducer));
}
template <typename F>
std::vector<Tensor> reduce(const Shape& shape, const Shape& over, const TupleReducer& reducer,
                           const F& terms, const Layout& layout = {}) {
  return detail::unnamed(reduce("reduce", shape, over, reducer, terms, layout));
}
template <typename = void>
std::vector<Tensor> reduce(const std::vector<Tensor>& terms, int axis,
                           const TupleReducer& reducer) {
  return detail::unnamed(reduce("reduce", terms, axis, reducer));
}

template <typename = void>
Tensor scan(const Tensor& x, int axis, const Reducer& reducer, const ScanOptions& options = {}) {
  return detail::unnamed(scan("scan", x, axis, reducer, options));
}
template <typename = void>
std::vector<Tensor> scan(const std::vector<Tensor>& terms, int axis, const TupleReducer& reducer,
                         const ScanOptions& options = {}) {
  return detail::unnamed(scan("scan", terms, axis, reducer, options));
}
template <typename = void>
Tensor scan_all(const Tensor& x, const Reducer& reducer, const ScanOptions& options = {}) {
  return detail::unnamed(scan_all("scan_all", x, reducer, options));
}
template <typename = void>
Tensor scan_total(const Tensor& scanned) {
  return detail::unnamed(scan_total("scan_total", scanned));
}

template <typename = void>
Tensor place(const Shape& shape, const Shape& domain, const IndexFunction<Placed>& entry,
             const Expr& fill = {}, OutOfRange outside = OutOfRange::dropped) {
  return detail::unnamed(place("place", shape, domain, entry, fill, outside));
}
template <typename = void>
Tensor place_into(const Tensor& base, const Shape& domain, const IndexFunction<Placed>& entry,
                  OutOfRange outside = OutOfRange::dropped) {
  return detail::unnamed(place_into("place", base, domain, entry, outside));
}
template <typename = void>
std::vector<Tensor> place_into(const std::vector<Tensor>& bases, const Shape& domain,
                               const IndexFunction<std::vector<Placed>>& entries,
                               OutOfRange outside = OutOfRange::dropped) {
  return detail::unnamed(place_into("place", bases, domain, entries, outside));
}
template <typename = void>
Tensor accumulate(const Tensor& x, const Entries& entries, Sum sum = Sum::deterministic) {
  return detail::unnamed(accumulate("accumulate", x, entries, sum));
}
template <typename = void>
Tensor combine_into(const Tensor& x, const Entries& entries, const Reducer& reducer,
                    const Finish& finish) {
  return detail::unnamed(combine_into("combine", x, entries, reducer, finish));
}
template <typename = void>
std::vector<Tensor> combine_into(const std::vector<Tensor>& tensors, const TupleEntries& entries,
                                 const TupleReducer& reducer, const TupleFinish& finish) {
  return detail::unnamed(combine_into("combine", tensors, entries, reducer, finish));
}

template <typename = void>
Segments segments_of(const Tensor& offsets, const Expr& positions, bool includes_last = false) {
  return segments_of("segments", offsets, positions, includes_last);
}
template <typename = void>
Tensor reduce_segments(const Segments& segments, const Shape& row, const Reducer& reducer,
                       const IndexFunction<Expr>& term) {
  return detail::unnamed(reduce_segments("segments", segments, row, reducer, term));
}
template <typename = void>
std::vector<Tensor> reduce_segments(const Segments& segments, const Shape& row,
                                    const TupleReducer& reducer,
                                    const IndexFunction<Values>& terms) {
  return detail::unnamed(reduce_segments("segments", segments, row, reducer, terms));
}
template <typename = void>
Grouping group_by(const Tensor& index, const Expr& key_count) {
  Grouping grouping = group_by("group", index, key_count);
  detail::unnamed(grouping.tensors());
  return grouping;
}

}  // namespace heddle
