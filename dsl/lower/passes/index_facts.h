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
  /// Whether all of `values` are multiples of `n`, or can be made so by guards, which it then adds.
  bool assume_multiples(const std::vector<Expr>& values, int n);

 private:
  const Expr* value_of(const Expr& e) const;
  bool reads_data(const Expr& e) const;
  bool is_multiple(const Expr& e, int64_t n, std::vector<Expr>* guards) const;

  Variant& variant_;
  std::map<std::string, Expr> values_;
  std::set<std::string> counters_;
};

}  // namespace heddle::lower
