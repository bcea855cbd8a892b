// The rules of tensor algebra for one element. Python's expressions follow them too.
#pragma once

#include <heddle/algebra.h>

namespace heddle::algebra {

/// A value, and how much its type counts. One of less weight decides the type of a result only if
/// it is of a higher kind, such as a float beside integers.
struct Element {
  enum Weight { of_tensor, of_rank_0, of_number };

  Expr value;
  Weight weight = of_tensor;
};

Type common_type(const char* name, const std::vector<Element>& elements);

Expr mapped(detail::Unary operation, const Expr& x);
Expr combined(detail::Binary operation, const Element& a, const Element& b);
Expr clamped(const Element& x, const Element& least, const Element& most);

/// By the names of their enumerators.
detail::Unary unary_named(const std::string& name);
detail::Binary binary_named(const std::string& name);

}  // namespace heddle::algebra
