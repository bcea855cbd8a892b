// Upper bounds on integers, in terms of values that the host knows.
#pragma once

#include "dsl/ir/ir.h"

namespace heddle::ir {

/// A polynomial, with no negative coefficient, in host values that are never negative.
class Magnitude {
 public:
  Magnitude(double constant = 0);
  /// `value` is an int64 that the host can work out, and is at most `most`.
  Magnitude(const Expr& value, double most);
  /// The same for the size of a Scalar, which may well be as great as its type allows.
  static Magnitude of_scalar(const Expr& value, double most);

  Magnitude operator+(const Magnitude& other) const;
  Magnitude operator*(const Magnitude& other) const;
  /// At least as great as both.
  Magnitude or_else(const Magnitude& other) const;
  /// Whether it is at least `other` in every call.
  bool covers(const Magnitude& other) const;

  bool is_zero() const { return terms_.empty(); }
  bool is_constant() const;
  bool has_scalar() const;
  /// Whether it grows no faster than one size does.
  bool is_one_size() const;
  /// The most that it can be in any call.
  double most() const;
  /// What it is where every host value is 1.
  double at_ones() const;
  /// Its value in a call, as an int64.
  Expr value() const;

 private:
  struct Factor {
    Expr value;
    double most = 0;
    bool is_scalar = false;

    bool operator<(const Factor& other) const { return graph_less_than(value, other.value); }
  };
  using Product = std::multiset<Factor>;

  std::map<Product, double> terms_;
};

}  // namespace heddle::ir
