#include "tests/properties/expressions/edge_values.h"

#include <cmath>

#include "tests/properties/expressions/meanings.h"

namespace heddle::test::expressions {
namespace {

Number any_bits(const Kind& kind, Dice& dice) {
  const uint64_t high = static_cast<uint32_t>(dice.between(INT32_MIN, INT32_MAX));
  return from_bits(kind, high << 32 | static_cast<uint32_t>(dice.between(INT32_MIN, INT32_MAX)));
}

Kind any_float(Dice& dice) {
  return dice.pick<Kind>({kF8e4m3, kF8e5m2, kBf16, kF16, kF32, kF64});
}

// Halfway between two neighbours in a float with fewer digits than `digits`.
Number tie(int digits, int exponent, Dice& dice) {
  int fewer = any_float(dice).digits;
  if (fewer >= digits) fewer = kBf16.digits;
  return std::ldexp(1 + std::ldexp(dice.pick<Number>({1, 3}), -fewer), exponent);
}

Number edge_integer(const Kind& kind, Dice& dice) {
  const Number sign = kind.is_signed() && dice.one_in(2) ? -1 : 1;
  const int nudge = dice.between(-1, 1);
  const auto near = [&](Number value) { return wrapped(kind, whole(sign * value) + nudge); };
  switch (dice.between(0, 9)) {
    case 0: return kind.lowest() + dice.pick<int>({0, 0, 0, 1, 2, 3});
    case 1: return kind.highest() - dice.pick<int>({0, 0, 0, 1, 2, 3});
    case 2: return dice.one_in(2) ? kind.lowest() : kind.highest();
    case 3: return near(std::ldexp(1.0L, dice.between(0, kind.bits - 1)));
    case 4: return near(std::ldexp(1.0L, dice.pick<int>({7, 8, 15, 16, 30, 31, 32})));
    case 5: return near(tie(kind.bits, kind.bits - dice.between(2, 4), dice));
    case 6: return any_bits(kind, dice);
    case 7: return near(0);
    default: return near(dice.between(0, 20));
  }
}

Number edge_float(const Kind& kind, Dice& dice) {
  const int nudge = dice.between(-1, 1);
  const auto near = [&](Number value) { return value + nudge * kind.step_at(value); };
  const Kind other = dice.one_in(2) ? kind : any_float(dice);
  switch (dice.between(0, 11)) {
    case 0: return 0;
    case 1: return dice.pick<Number>({INFINITY, NAN});
    case 2: return near(dice.pick<Number>({other.least_normal(), other.step_at(0) / 2}));
    case 3: return near(other.highest() + dice.between(0, 1) * other.step_at(other.highest()) / 2);
    case 4: return near(std::ldexp(1.0L, dice.pick<int>({0, 7, 8, 15, 16, 23, 31, 32, 63, 64})));
    case 5: return near(tie(kind.digits, dice.between(-2, 12), dice));
    case 6: return near(dice.between(0, 4) + 0.5L);
    case 7: return any_bits(kind, dice);
    case 8: return dice.between(0, 300);
    case 9: return dice.between(1, 3);
    default: return dice.between(1, 4000) / 1000.0L;
  }
}

}  // namespace

Number edge_value(const Kind& kind, Dice& dice) {
  if (kind.is_bool()) return dice.between(0, 1);
  if (kind.is_integer()) return edge_integer(kind, dice);
  const Number magnitude = rounded(kind, edge_float(kind, dice));
  return dice.one_in(2) ? -magnitude : magnitude;
}

Number small_value(const Kind& kind, Dice& dice) {
  if (kind.is_bool()) return dice.between(0, 1);
  if (kind.is_float()) return rounded(kind, dice.pick<Number>({0, 1, 1, -1, 2, 3, 0.5, 0.1, 100}));
  const int value = dice.pick<int>({0, 1, 1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 15, 16, 31, 32, 64, 100});
  return kind.is_signed() && dice.one_in(5) ? -value : value;
}

}  // namespace heddle::test::expressions
