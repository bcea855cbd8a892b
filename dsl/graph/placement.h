// Placements in their general form, on which place, place_into and accumulate are built.
#pragma once

#include <heddle/scan.h>

namespace heddle {

struct Destination {
  std::string name;
  Shape shape;
  Layout layout = {};
  /// Stored first. It may be smaller than `shape`, where the entries will cover the rest.
  std::optional<Tensor> background = {};
  /// The tensor that `background` copies. In place of that tensor, the copy is skipped.
  std::optional<Tensor> base = {};
};

/// A copy of `base`. `is_covered` is a condition on sizes under which every element is placed.
Destination copy_of(const std::string& name, const Tensor& base, const Expr& is_covered = {});

enum class Placing { stores, adds_atomically };

/// A tensor for each destination. One kernel stores to them all.
std::vector<Tensor> place_all(const std::vector<Destination>& destinations, const Shape& domain,
                              const IndexFunction<std::vector<Placed>>& entries,
                              Placing placing = Placing::stores);
Tensor place_one(const Destination& destination, const Shape& domain,
                 const IndexFunction<Placed>& entry, Placing placing = Placing::stores);

/// check_index for one coordinate of the entry at `position`.
Expr check_coordinate(const std::string& name, const Index& index, size_t axis,
                      const Expr& position, const Shape& shape);
void check_condition(const std::string& name, const Expr& condition);
/// Refuses an entry that does not fit a tensor of this rank.
void check_entry(const std::string& name, const Placed& entry, size_t rank);

}  // namespace heddle
