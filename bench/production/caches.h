// A paged key-value cache, as a server keeps it: [page, slot in the page, head, feature].
#pragma once

#include <heddle/heddle.h>

namespace heddle::production {

/// Both caches, with each token's k and v at its slot. A slot of -1 is padding. Built in place, a
/// call touches only those slots.
inline std::vector<Tensor> kv_cache_write(const Tensor& k, const Tensor& v, const Tensor& slot,
                                          const Tensor& k_cache, const Tensor& v_cache) {
  return place_into({k_cache, v_cache}, k.shape(), [&](Expr t, Expr h, Expr j) {
    const Index at{slot(t) / k_cache.size(1), slot(t) % k_cache.size(1), h, j};
    return std::vector<Placed>{{slot(t) >= 0, at, k(t, h, j)}, {slot(t) >= 0, at, v(t, h, j)}};
  });
}

}  // namespace heddle::production
