// After a sort, what an entry's value reads by the entry's number lies at random places, and one
// such load often waits for another. So those parts are computed before the sort, where they lie in
// order, and travel with the entry instead of its number.
#pragma once

#include "dsl/graph/reads.h"
#include "dsl/ops/composites/operators.h"

namespace heddle::ops {

class CarriedValues {
 public:
  /// Nothing unless the parts fit two words and leave no need for the number. `row_axes` are axes
  /// of the domain, and `key` is the read that gives an entry's key, if one does.
  static std::optional<CarriedValues> of(const TracedEntries& entries,
                                         const std::vector<int>& row_axes, const Expr& key);

  /// The i32 words of the entry at a point of the domain. `is_valid`: its key is in range.
  Values words(const Index& point, const Expr& is_valid) const;
  /// The value at a place in the row, from those words and the key.
  Expr value(const Values& words, const Expr& key, const Index& row) const;

 private:
  struct Part {
    Expr variable, value;
    Expr condition;  // under which the whole value computes it
    int bits = 0;
    int word = 0, shift = 0;
  };

  CarriedValues(const TracedEntries& entries, std::vector<int> row_axes, Expr key);

  Expr without_parts(const Expr& e, const Expr& condition);
  Expr as_part(const Expr& e, const Expr& condition);
  Expr through_read(const graph::Read& read, const Expr& condition);
  bool moves_along_row(const Expr& e) const;
  bool moves_with_entry(const Expr& e) const;
  bool pack();

  std::vector<Halide::Var> axes_;
  std::vector<int> row_axes_;
  Expr key_, key_variable_, rest_;
  std::vector<Part> parts_;
  int words_ = 0, visits_ = 0;
  bool is_possible_ = true;
};

}  // namespace heddle::ops
