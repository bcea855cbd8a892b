#include <cmath>

#include "dsl/ir/intrinsics.h"
#include "dsl/lower/cpu/cpu.h"

namespace heddle::lower {
namespace {

constexpr int kSingleFraction = 23, kSingleBias = 127;

int bias_of(int fraction) {
  return (1 << (6 - fraction)) - 1;
}

Expr encoded(const Expr& value, int fraction) {
  const auto real = [&](double x) { return make_const(value.type(), x); };
  const int dropped = kSingleFraction - fraction, least = 1 - bias_of(fraction);
  const Expr size = min(abs(value), real(fraction == 3 ? 448 : 57344));
  const Expr bits = bits_as(u32, size);
  const Expr nearest = (bits + ((1 << (dropped - 1)) - 1) + ((bits >> dropped) & 1)) >> dropped;
  const Expr normal = nearest - ((kSingleBias - bias_of(fraction)) << fraction);
  // The last place of this sum is one subnormal step, so the addition does the rounding.
  const Expr subnormal = bits_as(u32, size + real(std::ldexp(1, least + dropped))) & 0x7F;
  const Expr finite = select(size < real(std::ldexp(1, least)), subnormal, normal);
  const Expr sign = (bits_as(u32, value) >> 24) & 0x80;
  return as(u8, select(NE::make(value, value), make_const(bits.type(), 0x7F), finite | sign));
}

// An e5m2 is the high byte of an f16. An e4m3 is one that is 2^8 too small, but for its NaN.
Expr decoded(const Expr& byte, int fraction) {
  const Expr bits = as(u16, byte);
  if (fraction == 2) return as(f32, bits_as(f16, bits << 8));
  const Expr size = bits & 0x7F;
  const Expr half =
      select(size == 0x7F, make_const(bits.type(), 0x7FFF), size << 7 | (bits & 0x80) << 8);
  return as(f32, bits_as(f16, half)) * 256;
}

}  // namespace

Stmt expand_fp8(const Stmt& s) {
  return rewrite(s, [](const Expr& e) {
    const std::optional<Intrinsic> which = intrinsic_of(e);
    if (which != Intrinsic::to_fp8 && which != Intrinsic::from_fp8) return Expr();
    const Call* call = e.as<Call>();
    const auto fraction = static_cast<int>(number_of(call));
    return (which == Intrinsic::to_fp8 ? encoded : decoded)(call->args[0], fraction);
  });
}

}  // namespace heddle::lower
