// Sequences of different lengths, stored end to end. Sequence b is the rows from offsets(b) up to
// offsets(b + 1).
#pragma once

#include <heddle/heddle.h>

namespace heddle::production {

/// Each sequence, cut or filled with zeros to `longest` rows.
inline Tensor jagged_to_padded(const Tensor& values, const Tensor& offsets, int longest) {
  return compute({offsets.size(0) - 1, longest, values.size(1)}, [&](Expr b, Expr t, Expr j) {
    return if_then_else(offsets(b) + t < offsets(b + 1), values.read_or({offsets(b) + t, j}, 0), 0);
  });
}

/// The inverse. `total` is the last offset, which the host must know to allocate the result.
inline Tensor padded_to_jagged(const Tensor& padded, const Tensor& offsets, const Expr& total) {
  return place({total, padded.size(2)}, padded.shape(), [&](Expr b, Expr t, Expr j) {
    return Placed{offsets(b) + t < offsets(b + 1), {offsets(b) + t, j}, padded(b, t, j)};
  });
}

inline Tensor segment_max(const Tensor& x, const Tensor& offsets) {
  const Segments sequences = segments_of(offsets, x.size(0), /*includes_last=*/true);
  return reduce_segments(sequences, {x.size(1)}, Reducer::max(), x);
}

}  // namespace heddle::production
