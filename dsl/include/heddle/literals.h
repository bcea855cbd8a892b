// Literals that take the type of the value beside them. These overloads take only calls that
// Halide's own refuse, or give the same result for, so `v * 0.5f` is still an f32.
#pragma once

#include <heddle/types.h>

namespace heddle::detail {

template <typename T>
constexpr bool kIsValue = std::is_arithmetic_v<T> || std::is_convertible_v<T, Expr>;

/// A number as it was written, or any other value.
struct Written {
  template <typename T, typename = std::enable_if_t<kIsValue<T>>>
  Written(const T& given) : is_literal(std::is_arithmetic_v<T>) {
    if constexpr (std::is_floating_point_v<T>) {
      value = Expr(static_cast<double>(given));
    } else if constexpr (std::is_integral_v<T>) {
      value = Expr(std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>{given});
    } else {
      value = given;
    }
  }

  Expr value;
  bool is_literal;
};

enum class Operation { add, sub, mul, div, mod, min, max, pow, atan2, lt, le, gt, ge, eq, ne };
Expr with_literal(Operation operation, const Written& a, const Written& b);
/// The values in one type.
Values fitted(const char* function, const std::vector<Written>& values);
/// Conditions and values in turn, and then the value where none holds.
Expr select_among(const std::vector<Written>& cases);
Expr clamped(const Expr& value, const Written& least, const Written& most);

// Halide has overloads for int and float, between which other numbers cannot choose.
template <typename T>
constexpr bool kIsWideLiteral = std::is_arithmetic_v<T> && sizeof(T) >= sizeof(int) &&
                                !std::is_same_v<T, int> && !std::is_same_v<T, float>;
template <typename... T>
using IfAnyLiteral =
    std::enable_if_t<(kIsValue<T> && ...) && (std::is_arithmetic_v<T> || ...), Expr>;
template <typename T>
using IfWideLiteral = std::enable_if_t<kIsWideLiteral<T>, Expr>;

}  // namespace heddle::detail

// Here, so that both `select(...)` and `Halide::select(...)` find them.
namespace Halide {

// NOLINTBEGIN(bugprone-macro-parentheses): the macros take names and operators
#define HEDDLE_WITH_LITERAL(name, operation)                                         \
  template <typename T>                                                              \
  heddle::detail::IfWideLiteral<T> name(const Expr& a, T b) {                        \
    return heddle::detail::with_literal(heddle::detail::Operation::operation, a, b); \
  }                                                                                  \
  template <typename T>                                                              \
  heddle::detail::IfWideLiteral<T> name(T a, const Expr& b) {                        \
    return heddle::detail::with_literal(heddle::detail::Operation::operation, a, b); \
  }
#define HEDDLE_UPDATE_WITH_LITERAL(op, update, operation)           \
  HEDDLE_WITH_LITERAL(operator op, operation)                       \
  template <typename T>                                             \
  heddle::detail::IfWideLiteral<T>& operator update(Expr& a, T b) { \
    return a = heddle::cast(a.type(), a op b);                      \
  }
HEDDLE_UPDATE_WITH_LITERAL(+, +=, add)
HEDDLE_UPDATE_WITH_LITERAL(-, -=, sub)
HEDDLE_UPDATE_WITH_LITERAL(*, *=, mul)
HEDDLE_UPDATE_WITH_LITERAL(/, /=, div)
HEDDLE_WITH_LITERAL(operator%, mod)
HEDDLE_WITH_LITERAL(operator<, lt)
HEDDLE_WITH_LITERAL(operator<=, le)
HEDDLE_WITH_LITERAL(operator>, gt)
HEDDLE_WITH_LITERAL(operator>=, ge)
HEDDLE_WITH_LITERAL(operator==, eq)
HEDDLE_WITH_LITERAL(operator!=, ne)
HEDDLE_WITH_LITERAL(min, min)
HEDDLE_WITH_LITERAL(max, max)
#undef HEDDLE_UPDATE_WITH_LITERAL
#undef HEDDLE_WITH_LITERAL
// NOLINTEND(bugprone-macro-parentheses)

// Two plain numbers are left to C's function.
#define HEDDLE_BESIDE_C(name)                                                                \
  template <typename T, typename E, typename = std::enable_if_t<std::is_base_of_v<Expr, E>>> \
  heddle::detail::IfWideLiteral<T> name(const E& a, T b) {                                   \
    return heddle::detail::with_literal(heddle::detail::Operation::name, a, b);              \
  }                                                                                          \
  template <typename T, typename E, typename = std::enable_if_t<std::is_base_of_v<Expr, E>>> \
  heddle::detail::IfWideLiteral<T> name(T a, const E& b) {                                   \
    return heddle::detail::with_literal(heddle::detail::Operation::name, a, b);              \
  }
HEDDLE_BESIDE_C(pow)
HEDDLE_BESIDE_C(atan2)
#undef HEDDLE_BESIDE_C

template <typename T>
heddle::detail::IfWideLiteral<T> lerp(const Expr& a, const Expr& b, T weight) {
  return lerp(a, b, heddle::cast(a.type() == heddle::f64 ? heddle::f64 : heddle::f32, weight));
}

template <typename A, typename B>
heddle::detail::IfAnyLiteral<A, B> select(const Expr& condition, const A& a, const B& b) {
  return heddle::detail::select_among({condition, a, b});
}
template <typename A, typename B, typename C, typename... More>
heddle::detail::IfAnyLiteral<A, B> select(const Expr& first, const A& a, const Expr& second,
                                          const B& b, C&& c, More&&... more) {
  return heddle::detail::select_among({first, a, second, b, c, more...});
}

template <typename A, typename B>
heddle::detail::IfAnyLiteral<A, B> clamp(const Expr& value, const A& least, const B& most) {
  return heddle::detail::clamped(value, least, most);
}

}  // namespace Halide
