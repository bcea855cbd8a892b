#include "dsl/ops/composites/exact_sum.h"

#include <heddle/math.h>

#include "dsl/ir/ir.h"

namespace heddle::ops {
namespace {

using Halide::reinterpret;
using Halide::select;

Expr bits(int count) {
  return Expr(static_cast<uint32_t>(count));
}

Expr low_digit(const Expr& value) {
  return value & ((1 << kDigitBits) - 1);
}

Values digits_of(const Expr& term) {
  const Expr word = reinterpret(i32, term);
  const Expr exponent = word >> bits(23) & 255, fraction = word & 0x7FFFFF;
  const Expr mantissa = select(exponent == 255, 0, fraction | Halide::min(exponent, 1) << bits(23));
  const Expr position = Halide::cast(u32, Halide::max(exponent, 1) + (kLowestBit - 1));
  const Expr digit = position / kDigitBits, shift = position - digit * kDigitBits;
  const Expr shifted = Halide::cast(i64, mantissa) << (shift & 31);
  const auto with_sign = [&](const Expr& part) { return select(word < 0, -part, part); };
  const Expr low = with_sign(low_digit(Halide::cast(i32, shifted)));
  const Expr high = with_sign(Halide::cast(i32, shifted >> bits(kDigitBits)));
  Values state;
  for (int k = 0; k < kDigits; ++k) {
    const Expr from_below = k > 0 ? select(digit == k - 1, high, 0) : Expr(0);
    state.push_back(Halide::cast(i64, select(digit == k, low, from_below)));
  }
  const Expr special = select(fraction != 0, kHasNan, word < 0, kHasMinusInfinity, kHasInfinity);
  state.push_back(select(exponent == 255, special, word == INT32_MIN, 0, kHasTerms));
  return state;
}

// To at least 28 bits, of which the last is set if any later one would be. Rounding that again, to
// 24 bits or fewer, gives what rounding the exact value would.
Expr rounded_to_odd(Values digits) {
  Expr carry = ir::make_zero(i64);
  for (size_t k = 0; k + 1 < digits.size(); ++k) {
    const Expr sum = digits[k] + carry;
    digits[k] = low_digit(Halide::cast(i32, sum));
    carry = sum >> bits(kDigitBits);
  }
  Expr value = digits.back() + carry;
  Expr lowest = static_cast<int>(digits.size()) - 1, dropped = 0;
  for (int k = static_cast<int>(digits.size()) - 2; k >= 0; --k) {
    const Expr has_room = reinterpret(u64, value + (1 << 28)) < (1 << 29);
    value = select(has_room, value << bits(kDigitBits) | Halide::cast(i64, digits[k]), value);
    lowest = select(has_room, k, lowest);
    dropped = dropped | select(has_room, 0, digits[k]);
  }
  const Expr exponent = lowest * kDigitBits + (1023 - 149 - kLowestBit);
  return Halide::cast(f64, value | Halide::cast(i64, dropped != 0)) *
         reinterpret(f64, Halide::cast(i64, exponent) << bits(52));
}

}  // namespace

TupleReducer exact_sum() {
  const auto zeros = [](const std::vector<Type>& types) {
    Values state;
    for (const Type type : types) state.push_back(ir::make_zero(type));
    return state;
  };
  const auto add = [](Values a, const Values& b) {
    for (int k = 0; k < kDigits; ++k) a[k] = a[k] + b[k];
    a.back() = a.back() | b.back();
    return a;
  };
  return {[](const Values& terms, const Expr&) { return digits_of(terms[0]); }, zeros, add, {}};
}

Expr plus_exact_sum(const Expr& old, const Values& sum) {
  const Values own = digits_of(heddle::cast(f32, old));
  Values digits(kBinSumRows - 1, ir::make_zero(i64));
  Expr any = Halide::cast(sum[0].type(), sum.back());
  for (size_t k = 0; k + 1 < sum.size(); ++k) {
    any = any | sum[k];
    digits[k] = Halide::cast(i64, sum[k]);
    if (k < kDigits) digits[k] += own[k];
  }
  const Expr specials = (sum.back() | own.back()) & ~kHasTerms;
  const Expr total = select(specials == 0, rounded_to_odd(digits), specials == kHasInfinity,
                            constant(f64, INFINITY), specials == kHasMinusInfinity,
                            constant(f64, -INFINITY), constant(f64, NAN));
  return select(any != 0, heddle::cast(old.type(), total), old);
}

}  // namespace heddle::ops
