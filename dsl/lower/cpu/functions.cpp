// The C library takes one value a call. These give a value the same bits alone and in a vector. The
// two powers are within about a step in f32; the rest work in f64, and round once. Coefficients
// that are no Taylor series interpolate at Chebyshev points.
#include <cmath>

#include "dsl/lower/cpu/cpu.h"

namespace heddle::lower {
namespace {

Expr like(const Expr& x, double value) {
  return make_const(x.type(), value);
}

// The lowest power first. Terms are added in pairs, since Horner's long chain would be waited for.
Expr polynomial(Expr x, const std::vector<double>& coefficients) {
  Values terms;
  for (const double coefficient : coefficients) terms.push_back(like(x, coefficient));
  for (; terms.size() > 1; x = x * x) {
    Values pairs;
    for (size_t i = 0; i < terms.size(); i += 2)
      pairs.push_back(i + 1 < terms.size() ? terms[i] + terms[i + 1] * x : terms[i]);
    terms = pairs;
  }
  return terms[0];
}

// NaN stays.
Expr at_most(const Expr& x, double most) {
  return select(x > like(x, most), like(x, most), x);
}

Expr bits_of(const Expr& x) {
  return bits_as(Halide::UInt(x.type().bits()), x);
}

Expr sign_bit(const Expr& x) {
  return make_const(bits_of(x).type(), uint64_t{1} << (x.type().bits() - 1));
}

Expr magnitude(const Expr& x) {
  return bits_as(x.type(), bits_of(x) & ~sign_bit(x));
}

Expr with_sign_of(const Expr& size, const Expr& x) {
  return bits_as(x.type(), bits_of(size) | (bits_of(x) & sign_bit(x)));
}

// Adding this rounds to an integer, which the last bits of the sum then hold.
Expr rounder(const Expr& x) {
  return like(x, std::ldexp(1.5, x.type().bits() == 32 ? 23 : 52));
}

// 2^x or e^x in f32. The power of 2 comes in two factors, since one cannot be subnormal.
Expr power(const Expr& given, bool is_natural) {
  const double unit = is_natural ? M_LN2 : 1;
  const Expr vanishes = given < like(given, -151 * unit);
  const Expr x = select(vanishes, like(given, 0), at_most(given, 129 * unit));
  const Expr raised = (is_natural ? x * like(x, M_LOG2E) : x) + rounder(x);
  const Expr whole = raised - rounder(x);
  Expr rest = x - whole, excess;
  if (is_natural) {
    constexpr double kShortLn2 = 0.693359375;  // its product with `whole` is exact
    rest = (x - whole * like(x, kShortLn2)) - whole * like(x, M_LN2 - kShortLn2);
    excess =
        rest + rest * rest *
                   polynomial(rest, {0.5, 0.166665769, 0.0416665545, 0.00836319488, 0.00139262034});
  } else {
    excess = rest * polynomial(rest, {0.693147188, 0.240226508, 0.0555035711, 0.00961808256,
                                      0.00133908634, 0.000154531629});
  }
  const Expr exponents = bits_of(raised) - bits_of(rounder(x)) + 2 * 127, half = exponents >> 1;
  const Expr result =
      (excess + like(x, 1)) * bits_as(f32, half << 23) * bits_as(f32, (exponents - half) << 23);
  return select(vanishes, like(x, 0), result);
}

// e^x is scale * (1 + excess), for an f64 of at most a few hundred.
struct Exponential {
  explicit Exponential(const Expr& x) {
    const Expr raised = x * like(x, M_LOG2E) + rounder(x);
    const Expr rest = x - (raised - rounder(x)) * like(x, M_LN2);
    std::vector<double> taylor{1};
    while (taylor.size() < 9)
      taylor.push_back(taylor.back() / (static_cast<int>(taylor.size()) + 1));
    excess = rest * polynomial(rest, taylor);
    scale = bits_as(f64, (bits_of(raised) + 1023) << 52);
  }

  Expr value() const { return scale * excess + scale; }
  Expr less_one() const {
    return select(scale == like(scale, 1), excess, scale * excess + (scale - like(scale, 1)));
  }

  Expr scale, excess;
};

Expr expm1_of(const Expr& x) {
  return Exponential(select(x < like(x, -40), like(x, -40), at_most(x, 90))).less_one();
}

Expr tanh_of(const Expr& x) {
  const Expr grown = Exponential(at_most(magnitude(x), 20) * like(x, 2)).less_one();
  return with_sign_of(grown / (grown + like(x, 2)), x);
}

Expr log_of(const Expr& x) {
  // The exponent that leaves a fraction between the square roots of 1/2 and 2.
  const Expr moved = bits_of(x) + (bits_of(like(x, 1)) - bits_of(like(x, M_SQRT1_2)));
  const Expr biased = moved >> 52;
  const Expr fraction = bits_as(f64, bits_of(x) - ((biased - 1023) << 52));
  const Expr exponent = bits_as(f64, bits_of(rounder(x)) + biased) - (rounder(x) + like(x, 1023));
  const Expr ratio = (fraction - like(x, 1)) / (fraction + like(x, 1));
  const Expr finite =
      exponent * like(x, M_LN2) +
      ratio * polynomial(ratio * ratio, {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11});
  return select(x < like(x, 0), like(x, NAN), x == like(x, 0), like(x, -INFINITY),
                x < like(x, INFINITY), finite, x);
}

Expr log1p_of(const Expr& x) {
  return select(magnitude(x) < like(x, 0x1p-26), x, log_of(x + like(x, 1)));
}

Expr erfc_of_magnitude(const Expr& given) {
  const Expr x = at_most(magnitude(given), 10.25);
  const Expr t = like(x, 2) / (x + like(x, 2));
  return Exponential(x * x * like(x, -1)).value() * t *
         polynomial(t, {0.28208665175205216, 0.28229993151196797, 0.24466163134398325,
                        0.18877384644698417, 0.042657982877739822, 0.066197233084269128,
                        -0.073611427190134568, -0.23246462804776766, 0.3414286456973411,
                        -0.17498655330185017, 0.032956687908602948});
}

Expr erfc_of(const Expr& x) {
  const Expr tail = erfc_of_magnitude(x);
  return select(x < like(x, 0), like(x, 2) - tail, tail);
}

Expr erf_of(const Expr& x) {
  const Expr near_zero =
      x * polynomial(x * x, {1.128379165601791, -0.37612609007463776, 0.11282831428366311,
                             -0.026757732729202229, 0.0047190825560795499});
  return select(magnitude(x) < like(x, 0.5), near_zero,
                with_sign_of(magnitude(like(x, 1) - erfc_of_magnitude(x)), x));
}

}  // namespace

Stmt expand_functions(const Stmt& s) {
  static const std::map<std::string, Expr (*)(const Expr&)> kInDoubles{
      {"erf_f32", erf_of},
      {"erfc_f32", erfc_of},
      {"expm1_f32", expm1_of},
      {"log1p_f32", log1p_of},
      {"log2_f32", [](const Expr& x) { return log_of(x) * like(x, M_LOG2E); }},
      {"log_f32", log_of},
      {"tanh_f32", tanh_of}};
  return rewrite(s, [](const Expr& e) {
    const auto* call = e.as<Call>();
    if (call == nullptr) return Expr();
    if (call->name == "exp_f32") return power(call->args[0], true);
    if (call->name == "exp2_f32" || intrinsic_of(e) == Intrinsic::fast_exp2)
      return power(call->args[0], false);
    const auto function = kInDoubles.find(call->name);
    return function == kInDoubles.end() ? Expr()
                                        : as(f32, function->second(as(f64, call->args[0])));
  });
}

}  // namespace heddle::lower
