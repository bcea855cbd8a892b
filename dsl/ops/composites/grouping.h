#pragma once

#include <heddle/segments.h>

namespace heddle {

/// Entries grouped by bands of neighbouring keys. The grouping's own keys are the bands' numbers.
struct Bands {
  Grouping grouping;
  Tensor keys;  // for each position, its entry's whole key
};

/// group_by, but the keys of a band differ only in their lowest `band_bits` bits.
Bands group_in_bands(const std::string& name, const Expr& entries, const Expr& key_count,
                     int band_bits, const std::function<Keyed(const Expr& entry)>& keyed);

/// Whether group g of a Grouping has key g.
Expr has_group_for_each_key(const Expr& entries, const Expr& key_count);

}  // namespace heddle
