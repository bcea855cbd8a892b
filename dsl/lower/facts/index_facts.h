#pragma once

#include "dsl/ir/ir.h"
#include "dsl/lower/variant.h"

namespace heddle::lower {

/// What can be said of the integers in a statement whose lets have names of their own.
class IndexFacts {
 public:
  IndexFacts(const Stmt& s, Variant& variant);

  void define(const std::string& name, const Expr& value) { values_[name] = value; }

  bool is_nonnegative(const Expr& e) const;
  bool is_known_to_host(const Expr& e) const { return variant_.host().can_evaluate(e); }
  /// Null unless `e` is the variable of a let.
  const Expr* value_of(const Expr& e) const;
  /// Whether `assume_multiples` would hold of it.
  bool may_be_multiple(const Expr& e, int n) const;
  bool is_multiple(const Expr& e, int n) const { return is_multiple(e, n, nullptr); }
  /// Whether all of `values` are multiples of `n`, or can be made so by guards, which it then adds.
  bool assume_multiples(const std::vector<Expr>& values, int n);
  /// The same for a flat index and the length of the rows that it is divided into.
  bool assume_whole_rows(const Expr& first, const Expr& length, int n);
  /// What is left of `e` over a multiple of `n`, where that is sure or the guards so far say so.
  std::optional<int> remainder_of(const Expr& e, int n) const;
  /// Whether a host value is positive, or can be made so by a guard, which it then adds.
  bool assume_positive(const Expr& e) { return variant_.assume(e >= 1, Assumption::positive); }

 private:
  bool is_known_positive(const Expr& size) const;
  bool reads_data(const Expr& e) const;
  bool is_multiple(const Expr& e, int64_t n, std::vector<Expr>* guards) const;

  Variant& variant_;
  std::map<std::string, Expr> values_;
  std::set<std::string> counters_;
};

}  // namespace heddle::lower
