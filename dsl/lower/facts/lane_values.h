// The integers and conditions of a vectorized loop, worked out for one lane at a time in a form in
// which those of other lanes, and of other loops, can be compared with them.
#pragma once

#include "dsl/lower/facts/index_facts.h"

namespace heddle::lower {

/// A constant plus multiples of expressions that are the same in all lanes.
struct Affine {
  std::map<Expr, int64_t, IRDeepCompare> terms;
  int64_t constant = 0;

  Affine plus(const Affine& other, int64_t factor = 1) const;
  /// Without the constant.
  Expr base() const;
  Expr value() const;
};

/// Conditions that must all hold. One that never does is `const_false`.
using Conjunction = std::set<Expr, IRDeepCompare>;
Expr all_hold(const Conjunction& conditions);

using Ranges = Scope<ConstantInterval>;
/// Adds those of the indices and the int32 lets of flat code.
void note_ranges(const Stmt& s, int64_t threads, Ranges& ranges);

class LaneValues {
 public:
  LaneValues(const For* loop, IndexFacts& facts, const Ranges& ranges);

  int lanes() const { return lanes_; }
  bool varies(const Expr& e) const;
  /// Whether all its bits are.
  bool is_zero(const Expr& e) const;
  /// These give nothing where lanes differ in more than such a form can say.
  std::optional<Affine> integer(const Expr& e, int lane);
  std::optional<Conjunction> condition(const Expr& e, int lane);

 private:
  std::optional<Affine> of_operation(const Expr& e, int lane);
  std::optional<Affine> divided(const Affine& a, const Affine& b, bool wants_rest);
  Affine extreme(const Affine& a, const Affine& b, bool is_min);
  Conjunction is_negative(const Affine& a);
  Conjunction vanishes(const Affine& a);
  int64_t step_of(const Affine& a, bool is_divisor = false);
  ConstantInterval range_of(const Affine& a);
  ConstantInterval range_by_divisors(const Affine& a);

  const For* loop_;
  IndexFacts& facts_;
  const Ranges& ranges_;
  int lanes_;
  std::set<std::string> varying_;
  std::map<std::pair<std::string, int>, std::optional<Affine>> known_;
};

}  // namespace heddle::lower
