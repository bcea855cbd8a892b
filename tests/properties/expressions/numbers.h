// The element types and their values, with no code from Heddle or Halide.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

namespace heddle::test::expressions {

/// Holds any value of any element type exactly.
using Number = long double;
static_assert(std::numeric_limits<Number>::digits >= 64);
__extension__ using Wide = __int128;

struct Kind {
  enum class Family { boolean, signed_integer, unsigned_integer, real };

  const char* name;
  Family family;
  int bits;
  int digits = 0;  // of a float's significand, with the hidden one

  bool is_bool() const { return family == Family::boolean; }
  bool is_signed() const { return family == Family::signed_integer; }
  bool is_unsigned() const { return family == Family::unsigned_integer; }
  bool is_float() const { return family == Family::real; }
  bool is_integer() const { return is_signed() || is_unsigned(); }
  bool is_fp8() const { return is_float() && bits == 8; }
  /// The float that has no infinity, and whose only NaNs have all ones after the sign.
  bool saturates() const { return is_fp8() && digits == 4; }
  bool operator==(const Kind& other) const {
    return family == other.family && bits == other.bits && digits == other.digits;
  }
  bool operator!=(const Kind& other) const { return !(*this == other); }

  /// Both are finite.
  Number lowest() const;
  Number highest() const;
  Number least_normal() const;
  /// The distance between neighbouring floats at `value`.
  Number step_at(Number value) const;
};
using Kinds = std::vector<Kind>;

constexpr Kind kBool{"boolean", Kind::Family::boolean, 1};
constexpr Kind kI8{"i8", Kind::Family::signed_integer, 8};
constexpr Kind kI16{"i16", Kind::Family::signed_integer, 16};
constexpr Kind kI32{"i32", Kind::Family::signed_integer, 32};
constexpr Kind kI64{"i64", Kind::Family::signed_integer, 64};
constexpr Kind kU8{"u8", Kind::Family::unsigned_integer, 8};
constexpr Kind kU16{"u16", Kind::Family::unsigned_integer, 16};
constexpr Kind kU32{"u32", Kind::Family::unsigned_integer, 32};
constexpr Kind kU64{"u64", Kind::Family::unsigned_integer, 64};
constexpr Kind kF8e4m3{"f8e4m3", Kind::Family::real, 8, 4};
constexpr Kind kF8e5m2{"f8e5m2", Kind::Family::real, 8, 3};
constexpr Kind kBf16{"bf16", Kind::Family::real, 16, 8};
constexpr Kind kF16{"f16", Kind::Family::real, 16, 11};
constexpr Kind kF32{"f32", Kind::Family::real, 32, 24};
constexpr Kind kF64{"f64", Kind::Family::real, 64, 53};

const Kinds& all_kinds();
/// The float that functions of `kind` are computed in.
Kind wide_float(const Kind& kind);

/// To nearest even.
Number rounded(const Kind& kind, Number value);
Number wrapped(const Kind& kind, Wide value);
/// Truncates, and NaN gives 0.
Number saturated(const Kind& kind, Number value);

uint64_t to_bits(const Kind& kind, Number value);
Number from_bits(const Kind& kind, uint64_t bits);

/// Any NaN is the same as any other, but -0 is not 0.
bool is_same(Number a, Number b);
/// As C++ that gives the value exactly.
std::string number_text(const Kind& kind, Number value);

}  // namespace heddle::test::expressions
