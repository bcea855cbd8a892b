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

  /// `grad`, which must have a row for each bag.
  Tensor checked_gradient(const Tensor& grad) const;

  Tensor index;  // flattened
  Segments segments;
  bool has_padding = false, has_weights = false;

 private:
  std::string name_;
  Tensor table_;
  Expr padding_;
  std::optional<Tensor> weights_;
};

}  // namespace heddle::ops
