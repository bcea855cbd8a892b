// Loops whose length may come from the data, as expressions.
#pragma once

#include <heddle/tensor.h>

namespace heddle {

/// The values after `step` has been applied to `start` for k = 0, 1, ... count - 1, in that order.
/// `count` is an int32, and nothing is read for the steps past it.
Values fold(const Expr& count, const Values& start,
            const std::function<Values(const Values& so_far, const Expr& k)>& step);

/// if_then_else as a real branch, which also spares the arithmetic of a side that is rarely taken.
Expr rarely(const Expr& condition, const Expr& then_value, const Expr& else_value);
template <typename A, typename B>
detail::IfAnyLiteral<A, B> rarely(const Expr& condition, const A& a, const B& b) {
  const Values sides = detail::fitted("rarely", {a, b});
  return rarely(condition, sides[0], sides[1]);
}

/// How many of the positions 0 to size - 1 satisfy `holds`, given that those all come first. A
/// `guess` that is right spares the binary search.
Expr partition_point(const Expr& size, const std::function<Expr(const Expr& position)>& holds,
                     const Expr& guess = {});

}  // namespace heddle
