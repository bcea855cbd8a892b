// Index arithmetic as a sum of multiples of axes.
#pragma once

#include "dsl/ops/gradients/reads/domain.h"

namespace heddle::autodiff {

/// A constant times some Sizes or Scalars.
struct Multiple {
  Multiple(int64_t constant = 1) : constant(constant) {}
  /// Of an expression of Sizes and Scalars.
  static Multiple of(const Expr& e);

  bool is_constant() const { return factors.empty(); }
  bool is_unit() const { return is_constant() && (constant == 1 || constant == -1); }
  Multiple times(const Multiple& other) const;
  /// The greatest positive divisor of both.
  Multiple common_with(const Multiple& other) const;
  Multiple over(const Multiple& divisor) const;
  Expr value(Type type) const;

  int64_t constant;
  Values factors;
};

struct Linear {
  struct Term {
    Axis axis;
    Multiple multiple;
  };

  /// Empty unless `e`, which has one integer type throughout, is linear in these axes.
  static std::optional<Linear> of(const Expr& e, const Domain& axes);

  /// Over the ranges of the axes, if each Size and Scalar in a multiple is positive.
  Expr least() const;
  Expr greatest() const;

  std::vector<Term> terms;  // in the order of the axes
  Expr rest;
};

}  // namespace heddle::autodiff
