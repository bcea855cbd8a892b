// Element types, shapes, and conditions on sizes.
#pragma once

#include <Halide.h>
#include <heddle/error.h>

#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace heddle {

using Halide::Expr;
using Halide::Type;

/// Sizes, row-major as in PyTorch and DLPack. Each is an int32 expression of Sizes and Scalars.
using Shape = std::vector<Expr>;
/// One int32 coordinate for each axis.
using Index = std::vector<Expr>;
/// Several values at one place, such as the state of a loop.
using Values = std::vector<Expr>;
/// The axes in memory order, outermost first: {0, 2, 3, 1} is channels-last. Empty is row-major.
using Layout = std::vector<int>;

// Plain C structs, which convert to Type, so that other static initializers may use them.
constexpr halide_type_t bf16{halide_type_bfloat, 16};
constexpr halide_type_t f16{halide_type_float, 16};
constexpr halide_type_t f32{halide_type_float, 32};
constexpr halide_type_t f64{halide_type_float, 64};
/// PyTorch's float8_e4m3fn and float8_e5m2. Halide has no such types, so they take two that it
/// leaves unused.
constexpr halide_type_t f8e4m3{halide_type_bfloat, 8};
constexpr halide_type_t f8e5m2{halide_type_float, 8};
constexpr halide_type_t i8{halide_type_int, 8};
constexpr halide_type_t i16{halide_type_int, 16};
constexpr halide_type_t i32{halide_type_int, 32};
constexpr halide_type_t i64{halide_type_int, 64};
constexpr halide_type_t u8{halide_type_uint, 8};
constexpr halide_type_t u16{halide_type_uint, 16};
constexpr halide_type_t u32{halide_type_uint, 32};
constexpr halide_type_t u64{halide_type_uint, 64};
constexpr halide_type_t boolean{halide_type_uint, 1};

/// "bf16", "i32", "bool", ...
std::string type_name(Type type);

namespace detail {
Expr cast(Type type, const Expr& value);
}

/// Halide's cast, but a constant is cast by the same rules as any other value. `Halide::cast` leads
/// here too, unless it is given both a Type and an Expr.
template <typename T, typename Number,
          typename = std::enable_if_t<std::is_convertible_v<T, Type> &&
                                      std::is_constructible_v<Expr, const Number&>>>
Expr cast(const T& type, const Number& value) {
  return detail::cast(type, Expr(value));
}

/// The value of a size or another integer expression, if it is a constant.
std::optional<int64_t> known_value(const Expr& e);

/// A condition on sizes and integer scalars. It is checked at once if they are constants, and
/// otherwise before each call. Each {} in the message stands for the next of `details`.
struct Requirement {
  Expr condition;
  std::string message;
  std::vector<Expr> details = {};
};

}  // namespace heddle

namespace Halide {
using heddle::cast;
}
