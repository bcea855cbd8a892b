// What the bag operators and the optimizers make of their Bags.
#pragma once

#include <heddle/embedding.h>
#include <heddle/segments.h>

namespace heddle::ops {

/// An entry is a position in the flattened index.
class CheckedBags {
 public:
  CheckedBags(const std::string& name, const Tensor& table, const Bags& bags);

  /// The row that an entry names, unchecked, and whether it is one of the table's.
  Expr row(const Expr& entry) const { return index(entry); }
  Expr names_a_row(const Expr& entry) const;
  Expr is_padding(const Expr& entry) const;
  /// `value` in fp32 or wider, times the entry's weight.
  Expr weighted(const Expr& entry, const Expr& value) const;

  /// For each entry, its bag: -1 before the first, and their number after the last.
  Tensor owners(bool is_stored) const;
  /// An entry's row as its key, unless it is padding or outside the bags.
  Keyed keyed(const Expr& entry) const;
  /// An element of a tensor with a row for each bag. A stored grouping may hold anything, so then
  /// any bag is safe.
  Expr of_bag(const Tensor& rows, const Expr& bag, const Index& rest = {}) const;

  /// `grad`, which must have a row for each bag.
  Tensor checked_gradient(const Tensor& grad) const;

  Tensor index;  // flattened
  Segments segments;
  std::optional<Grouping> grouping;
  bool has_padding = false, has_weights = false;

 private:
  std::string name_;
  Tensor table_;
  Expr padding_;
  std::optional<Tensor> weights_;
};

}  // namespace heddle::ops
