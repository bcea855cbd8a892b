// Rotary position embeddings of q and k, each [token, head, feature]. The same definitions run in
// place, also where q and k are slices of one packed qkv: only the signature says so.
#pragma once

#include <heddle/heddle.h>

namespace heddle::production {

/// Turns each pair (a, b) by its token's angle. As in vLLM, a row of `table` holds the cosines and
/// then the sines of one position.
inline std::vector<Tensor> rotated(const Tensor& a, const Tensor& b, const Tensor& position,
                                   const Tensor& table) {
  const auto row = [&](Expr t, Expr, Expr j) { return table.read_or({position(t), j}, 0); };
  const Tensor angles = compute({a.size(0), 1, table.size(1)}, row).to(f32);
  const Tensor cos = angles.slice(2, 0, a.size(2)), sin = angles.slice(2, a.size(2));
  return {(a * cos - b * sin).to(a.type()), (b * cos + a * sin).to(a.type())};
}

/// Pairs each feature of a head's first half with the same one of its second half.
inline std::vector<Tensor> rope(const Tensor& q, const Tensor& k, const Tensor& position,
                                const Tensor& table) {
  const auto rotate = [&](const Tensor& x) {
    const Expr half = x.size(2) / 2;
    return concat(rotated(x.slice(2, 0, half), x.slice(2, half), position, table), 2);
  };
  return {rotate(q), rotate(k)};
}

/// Pairs neighbouring features.
inline std::vector<Tensor> rope_interleaved(const Tensor& q, const Tensor& k,
                                            const Tensor& position, const Tensor& table) {
  const auto rotate = [&](const Tensor& x) {
    const Tensor even = x.slice(2, 0, x.size(2), 2), odd = x.slice(2, 1, x.size(2), 2);
    return Tensor::stack(rotated(even, odd, position, table), 3).reshape(x.shape());
  };
  return {rotate(q), rotate(k)};
}

}  // namespace heddle::production
