#include "tests/properties/expressions/operators.h"

#include <algorithm>
#include <cmath>

#include "tests/properties/expressions/meanings.h"
#include "tests/properties/split_mix.h"

namespace heddle::test::expressions {
namespace {

// The text that a failure prints is the code that ran.
#define WRITTEN(...)                                                                       \
  Spelling {                                                                               \
    #__VA_ARGS__, [](const Terms& terms) -> Expr {                                         \
      const auto& [a, b, c, type, table, m, j, k_f64, k_f32, k_i32, k_i64, k_u64] = terms; \
      return __VA_ARGS__;                                                                  \
    }                                                                                      \
  }
#define MEANS(...)                                           \
  [](const Values& values) -> Result {                       \
    const auto& [a, b, c, type, from, table, j, k] = values; \
    return __VA_ARGS__;                                      \
  }
#define LIBM(name)                                                                  \
  Operator {                                                                        \
    WRITTEN(name(a)), takes(floats, {same}, of_math), MEANS(std::name(a)), 1, kLibm \
  }
// Its meaning is written in `x`, the operand as the float that the function is computed in.
#define OF_WIDE_FLOAT(written, meaning, tolerance)                     \
  Operator {                                                           \
    WRITTEN(written), takes(numbers, {same}, float_or_single),         \
        [](const Values& values) -> Result {                           \
          const Number x = rounded(wide_float(values.type), values.a); \
          return meaning;                                              \
        },                                                             \
        1, tolerance                                                   \
  }

// CUDA's functions promise 4 steps from the rounded value.
constexpr Tolerance kLibm{5}, kRoundedOnce{5, 0, 0, 0, true};
// The rounding of erfc's argument grows with its slope.
constexpr Tolerance kGelu{7, 0, 0, 2, true};

template <typename Predicate>
Kinds kinds_where(Predicate holds) {
  Kinds kinds;
  std::copy_if(all_kinds().begin(), all_kinds().end(), std::back_inserter(kinds), holds);
  return kinds;
}

// The types that an operand or a result may have, given the type that the operator works on.
using Rule = Kinds (*)(const Kind&);

Kinds same(const Kind& kind) {
  return {kind};
}
Kinds truth(const Kind& /*kind*/) {
  return {kBool};
}
Kinds coordinate(const Kind& /*kind*/) {
  return {kI32};
}
Kinds single(const Kind& /*kind*/) {
  return {kF32};
}
Kinds any_integer(const Kind& /*kind*/) {
  return kinds_where(std::mem_fn(&Kind::is_integer));
}
Kinds any_other(const Kind& kind) {
  return kinds_where([&](const Kind& k) { return k != kind; });
}
Kinds other_as_wide(const Kind& kind) {
  return kinds_where([&](const Kind& k) { return k != kind && k.bits == kind.bits; });
}
Kinds integer_as_wide(const Kind& kind) {
  return kinds_where([&](const Kind& k) { return k.is_integer() && k.bits == kind.bits; });
}
Kinds magnitude(const Kind& kind) {
  if (kind.is_float()) return {kind};
  return kinds_where([&](const Kind& k) { return k.is_unsigned() && k.bits == kind.bits; });
}
Kinds wider(const Kind& kind) {
  return kinds_where(
      [&](const Kind& k) { return k.family == kind.family && k.bits == 2 * kind.bits; });
}
Kinds wider_signed(const Kind& kind) {
  return kinds_where([&](const Kind& k) { return k.is_signed() && k.bits == 2 * kind.bits; });
}
Kinds of_math(const Kind& kind) {
  return {kind == kBf16 || kind.is_fp8() ? kF32 : kind};
}
Kinds float_or_single(const Kind& kind) {
  return {kind.is_float() ? kind : kF32};
}

std::vector<Signature> takes(const Kinds& kinds, const std::vector<Rule>& operands,
                             Rule result = same) {
  std::vector<Signature> all;
  for (const Kind& kind : kinds) {
    std::vector<Signature> partial;
    for (const Kind& each : result(kind)) partial.push_back({each, {}});
    for (const Rule rule : operands) {
      for (const Signature& start : std::exchange(partial, {})) {
        for (const Kind& each : rule(kind)) partial.emplace_back(start).operands.push_back(each);
      }
    }
    all.insert(all.end(), partial.begin(), partial.end());
  }
  return all;
}

Number read_or(const std::vector<Number>& table, Number at, Number otherwise) {
  return at >= 0 && at < table.size() ? table[static_cast<size_t>(at)] : otherwise;
}

Result unless(bool is_open, Number value) {
  return is_open ? Result() : value;
}

std::vector<Operator> operators_of_values() {
  const Kinds& all = all_kinds();
  const Kinds numbers = any_other(kBool), integers = any_integer(kBool);
  const Kinds floats = kinds_where(std::mem_fn(&Kind::is_float));
  const Kinds bits = kinds_where([](const Kind& k) { return !k.is_float(); });
  const Kinds with_sign = kinds_where([](const Kind& k) { return k.lowest() < 0; });
  // Halide negates by taking from an int 0, which it cannot make an fp8.
  const Kinds with_int_zero =
      kinds_where([](const Kind& k) { return !k.is_bool() && !k.is_fp8(); });
  const auto arithmetic = takes(numbers, {same, same}), integral = takes(integers, {same, same});
  const auto comparison = takes(all, {same, same}, truth), bitwise = takes(bits, {same, same});
  const auto shift = takes(integers, {same, integer_as_wide});
  const auto choice = takes(all, {truth, same, same});
  return {
      {WRITTEN(a + b), arithmetic, MEANS(sum(type, a, b)), 10},
      {WRITTEN(a - b), arithmetic, MEANS(difference(type, a, b)), 10},
      {WRITTEN(a * b), arithmetic, MEANS(product(type, a, b)), 8},
      {WRITTEN(a / b), arithmetic, MEANS(quotient(type, a, b)), 6},
      {WRITTEN(a % b), arithmetic, MEANS(modulo(type, a, b)), 4},
      {WRITTEN(-a), takes(with_int_zero, {same}), MEANS(difference(type, 0, a)), 2},
      {WRITTEN(min(a, b)), takes(all, {same, same}), MEANS(lesser(a, b)), 5},
      {WRITTEN(max(a, b)), takes(all, {same, same}), MEANS(greater(a, b)), 5},
      {WRITTEN(clamp(a, b, c)), takes(numbers, {same, same, same}), MEANS(greater(lesser(a, c), b)),
       2},
      {WRITTEN(abs(a)), takes(with_sign, {same}, magnitude), MEANS(std::abs(a)), 3},
      {WRITTEN(absd(a, b)), takes(numbers, {same, same}, magnitude),
       MEANS(std::abs(type.is_float() ? difference(type, a, b) : a - b)), 2},

      {WRITTEN(a < b), comparison, MEANS(a < b), 8},
      {WRITTEN(a <= b), comparison, MEANS(a <= b), 8},
      {WRITTEN(a > b), comparison, MEANS(a > b), 5},
      {WRITTEN(a >= b), comparison, MEANS(a >= b), 5},
      {WRITTEN(a == b), comparison, MEANS(a == b), 5},
      {WRITTEN(a != b), comparison, MEANS(a != b), 4},
      {WRITTEN(a && b), takes({kBool}, {same, same}), MEANS(a != 0 && b != 0), 8},
      {WRITTEN(a || b), takes({kBool}, {same, same}), MEANS(a != 0 || b != 0), 8},
      {WRITTEN(!a), takes({kBool}, {same}), MEANS(a == 0), 5},
      {WRITTEN(select(a, b, c)), choice, MEANS(a != 0 ? b : c), 5},
      {WRITTEN(if_then_else(a, b, c)), choice, MEANS(a != 0 ? b : c), 4},
      {WRITTEN(mux(a, {b, c, b, c})), takes(all, {any_integer, same, same}),
       MEANS(a == 0 || a == 2 ? b : c)},

      {WRITTEN(a & b), bitwise, MEANS(wrapped(type, whole(a) & whole(b))), 3},
      {WRITTEN(a | b), bitwise, MEANS(wrapped(type, whole(a) | whole(b))), 2},
      {WRITTEN(a ^ b), bitwise, MEANS(wrapped(type, whole(a) ^ whole(b))), 2},
      {WRITTEN(~a), takes(bits, {same}), MEANS(wrapped(type, ~whole(a)))},
      {WRITTEN(a << b), shift, MEANS(shifted(type, a, b)), 3},
      {WRITTEN(a >> b), shift, MEANS(shifted(type, a, -b)), 3},
      {WRITTEN(popcount(a)), takes(integers, {same}), MEANS(ones(type, a))},
      {WRITTEN(count_leading_zeros(a)), takes(integers, {same}), MEANS(leading_zeros(type, a))},
      {WRITTEN(count_trailing_zeros(a)), takes(integers, {same}), MEANS(trailing_zeros(type, a))},

      {WRITTEN(div_round_to_zero(a, b)), integral,
       MEANS(b == 0 ? 0 : wrapped(type, whole(a) / whole(b)))},
      {WRITTEN(mod_round_to_zero(a, b)), integral, MEANS(truncated_remainder(type, a, b))},
      {WRITTEN(saturating_add(a, b)), integral, MEANS(saturated(type, a + b))},
      {WRITTEN(saturating_sub(a, b)), integral, MEANS(saturated(type, a - b))},
      {WRITTEN(halving_add(a, b)), integral, MEANS(wrapped(type, (whole(a) + whole(b)) >> 1))},
      {WRITTEN(halving_sub(a, b)), integral, MEANS(wrapped(type, (whole(a) - whole(b)) >> 1))},
      {WRITTEN(rounding_halving_add(a, b)), integral,
       MEANS(wrapped(type, (whole(a) + whole(b) + 1) >> 1))},
      {WRITTEN(widening_add(a, b)), takes(integers, {same, same}, wider), MEANS(sum(type, a, b))},
      {WRITTEN(widening_sub(a, b)), takes(integers, {same, same}, wider_signed),
       MEANS(difference(type, a, b))},
      {WRITTEN(widening_mul(a, b)), takes(integers, {same, same}, wider),
       MEANS(product(type, a, b))},

      {WRITTEN(cast(type, a)), takes(all, {any_other}), MEANS(converted(type, from, a)), 12},
      {WRITTEN(saturating_cast(type, a)), takes(numbers, {any_other}),
       MEANS(type.is_float() ? rounded(type, a) : saturated(type, a)), 3},
      {WRITTEN(reinterpret(type, a)), takes(numbers, {other_as_wide}),
       MEANS(unless(std::isnan(a), from_bits(type, to_bits(from, a)))), 2},

      {WRITTEN(table->read_or({a}, b)), takes(all, {any_integer, same}),
       MEANS(read_or(*table, a, b)), 2},
      {WRITTEN((*table)(clamp(a, 0, m - 1))), takes(all, {coordinate}),
       MEANS(read_or(*table, a, a < 0 ? table->front() : table->back())), 2},
      {WRITTEN((*table)(a % m)), takes(all, {coordinate}),
       MEANS(read_or(*table, modulo(kI32, a, table->size()), 0))},
      {WRITTEN(if_then_else(a && j + 3 < m, (*table)(j + 3), b)), takes(all, {truth, same}),
       MEANS(a != 0 ? read_or(*table, j + 3, b) : b)},
      {WRITTEN(if_then_else(j < 2 || j >= m + 2 || a, b, (*table)(j - 2))),
       takes(all, {truth, same}), MEANS(a != 0 ? b : read_or(*table, j - 2, b))},

      {WRITTEN(is_nan(a)), takes(floats, {same}, truth), MEANS(std::isnan(a)), 2},
      {WRITTEN(is_inf(a)), takes(floats, {same}, truth), MEANS(std::isinf(a))},
      {WRITTEN(is_finite(a)), takes(floats, {same}, truth), MEANS(std::isfinite(a))},
      {WRITTEN(floor(a)), takes(floats, {same}, of_math), MEANS(std::floor(a))},
      {WRITTEN(ceil(a)), takes(floats, {same}, of_math), MEANS(std::ceil(a))},
      {WRITTEN(trunc(a)), takes(floats, {same}, of_math), MEANS(std::trunc(a))},
      {WRITTEN(round(a)), takes(floats, {same}), MEANS(std::rint(a))},
      {WRITTEN(fract(a)), takes(floats, {same}, of_math), MEANS(a - std::trunc(a))},
      {WRITTEN(sqrt(a)), takes(floats, {same}, of_math),
       MEANS(rounded(type, std::sqrt(static_cast<double>(a)))), 2},
      {WRITTEN(fma(a, b, c)), takes(floats, {same, same, same}), MEANS(fused(type, a, b, c)), 3},
      {WRITTEN(lerp(a, b, c)), takes(floats, {same, same, same}),
       MEANS(interpolated(type, a, b, c)), 2},
      {WRITTEN(fmod(a, b)), arithmetic, MEANS(truncated_remainder(type, a, b)), 2},
      {WRITTEN(copysign(a, b)), takes(floats, {same, same}),
       MEANS(unless(std::isnan(b), std::copysign(a, b))), 2},
      {WRITTEN(random_uniform(a, b)), takes(integers, {same, any_integer}, single),
       MEANS(split_mix_fraction(to_bits(kI64, a), to_bits(kI64, b))), 3},

      LIBM(exp),
      LIBM(log),
      LIBM(sin),
      LIBM(cos),
      LIBM(tan),
      LIBM(asin),
      LIBM(acos),
      LIBM(atan),
      LIBM(sinh),
      LIBM(cosh),
      LIBM(tanh),
      LIBM(asinh),
      LIBM(acosh),
      LIBM(atanh),
      {WRITTEN(erf(a)), takes({kF32}, {same}), MEANS(std::erf(a)), 2, kLibm},
      {WRITTEN(pow(a, b)), takes(floats, {same, same}, of_math), MEANS(power(a, b)), 2, kLibm},
      {WRITTEN(atan2(a, b)), takes(floats, {same, same}, of_math), MEANS(std::atan2(a, b)), 1,
       kLibm},
      {WRITTEN(approx_exp(a)), takes(floats, {same}, single), MEANS(std::exp(rounded(kF32, a))), 1,
       Tolerance{4, 2, 1}},
      {WRITTEN(sigmoid(a)), takes(floats, {same}), MEANS(1 / (1 + std::exp(-a))), 1,
       Tolerance{8, 0, 1}},
      {WRITTEN(silu(a)), takes(floats, {same}), MEANS(a / (1 + std::exp(-a))), 1,
       Tolerance{8, 0, 256}},
      // The GPU's instruction takes a subnormal for 0.
      {WRITTEN(fast_inverse(a)), takes({kF16, kF32}, {same}),
       MEANS(unless(a != 0 && std::abs(a) < kF32.least_normal(), 1 / a)), 1, Tolerance{2, 0, 1}},
      {WRITTEN(fast_inverse_sqrt(a)), takes({kF16, kF32}, {same}), MEANS(1 / std::sqrt(a)), 1,
       Tolerance{3}},
      OF_WIDE_FLOAT(rsqrt(a), 1 / std::sqrt(x), kRoundedOnce),
      OF_WIDE_FLOAT(log1p(a), std::log1p(x), kRoundedOnce),
      OF_WIDE_FLOAT(expm1(a), std::expm1(x), kRoundedOnce),
      OF_WIDE_FLOAT(exp2(a), std::exp2(x), kRoundedOnce),
      OF_WIDE_FLOAT(log2(a), std::log2(x), kRoundedOnce),
      OF_WIDE_FLOAT(heddle::erf(a), std::erf(x), kRoundedOnce),
      OF_WIDE_FLOAT(erfc(a), std::erfc(x), kRoundedOnce),
      OF_WIDE_FLOAT(softplus(a), soft_plus(x), kRoundedOnce),
      OF_WIDE_FLOAT(gelu(a), x * std::erfc(-x / std::sqrt(2.0L)) / 2, kGelu),
  };
}

std::vector<Operator> operators_with_literals() {
  const Kinds& all = all_kinds();
  const Kinds numbers = any_other(kBool), floats = kinds_where(std::mem_fn(&Kind::is_float));
  const auto promoting = takes(all, {same}, float_or_single), keeping = takes(numbers, {same});
  const auto comparison = takes(numbers, {same}, truth), of_float = takes(floats, {same});
  const auto choice = takes(numbers, {truth, same}, float_or_single);
  return {
      {WRITTEN(a + k_f64), promoting, MEANS(in_wide_float(sum, type, a, k))},
      {WRITTEN(k_f64 - a), promoting, MEANS(in_wide_float(difference, type, k, a))},
      {WRITTEN(a * k_f64), promoting, MEANS(in_wide_float(product, type, a, k)), 2},
      {WRITTEN(a / k_f64), promoting, MEANS(in_wide_float(quotient, type, a, k))},
      {WRITTEN(k_f64 / a), promoting, MEANS(in_wide_float(quotient, type, k, a))},
      {WRITTEN(a % k_f64), promoting, MEANS(in_wide_float(modulo, type, a, k))},
      {WRITTEN(max(a, k_f64)), promoting,
       MEANS(rounded(type, rounded(wide_float(type), greater(a, k))))},
      {WRITTEN(a - k_i64), keeping, MEANS(in_wide_float(difference, type, a, k))},
      {WRITTEN(k_u64 * a), keeping, MEANS(in_wide_float(product, type, k, a))},
      {WRITTEN(a / k_i64), keeping, MEANS(in_wide_float(quotient, type, a, k))},
      {WRITTEN(min(k_i64, a)), takes(any_integer(kBool), {same}), MEANS(lesser(k, a))},
      {WRITTEN(fmod(a, k_f64)), promoting, MEANS(in_wide_float(truncated_remainder, type, a, k))},
      {WRITTEN(pow(a, k_f64)), of_float, MEANS(power(a, rounded(wide_float(type), k))), 1,
       kRoundedOnce},

      {WRITTEN(a < k_f64), comparison,
       MEANS(compared_with_double(from, a) < compared_with_double(from, k)), 2},
      {WRITTEN(k_f64 <= a), comparison,
       MEANS(compared_with_double(from, k) <= compared_with_double(from, a))},
      {WRITTEN(a == k_f64), comparison,
       MEANS(compared_with_double(from, a) == compared_with_double(from, k))},
      {WRITTEN(a > k_i64), comparison, MEANS(a > converted(from, kI64, k)), 2},
      {WRITTEN(k_u64 != a), comparison, MEANS(a != converted(from, kU64, k))},

      {WRITTEN(select(a, b, k_f64)), choice, MEANS(rounded(type, a != 0 ? b : k))},
      {WRITTEN(select(a, k_f32, b)), choice, MEANS(rounded(type, a != 0 ? k : b))},
      {WRITTEN(select(a, b, b < c, k_i32, c)), takes(floats, {truth, same, same}),
       MEANS(a != 0  ? b
             : b < c ? rounded(type, k)
                     : c)},
      {WRITTEN(if_then_else(a, k_f64, b)), choice, MEANS(rounded(type, a != 0 ? k : b))},
      {WRITTEN(clamp(a, -k_f32, k_f32)), of_float,
       MEANS(greater(lesser(a, rounded(type, k)), rounded(type, -k)))},
      {WRITTEN(clamp(a, 0, k_f64)), of_float, MEANS(greater(lesser(a, rounded(type, k)), 0))},
      {WRITTEN(fma(a, k_f64, b)), takes(floats, {same, same}),
       MEANS(fused(type, a, rounded(type, k), b))},
      {WRITTEN(fma(a, b, k_i32)), takes(floats, {same, same}),
       MEANS(fused(type, a, b, rounded(type, k)))},
      {WRITTEN(table->read_or({a}, k_f64)), takes(floats, {any_integer}),
       MEANS(read_or(*table, a, rounded(type, k)))},
  };
}

std::vector<Operator> make_operators() {
  std::vector<Operator> all = operators_of_values();
  for (const Operator& op : operators_with_literals()) all.push_back(op);
  return all;
}

}  // namespace

std::optional<Kind> Operator::literal_kind() const {
  for (const Kind& kind : {kF64, kF32, kI32, kI64, kU64}) {
    if (spelling.text.find(std::string("k_") + kind.name) != std::string::npos) return kind;
  }
  return std::nullopt;
}

const std::vector<Operator>& all_operators() {
  static const std::vector<Operator> operators = make_operators();
  return operators;
}

const Operator& operator_written(const std::string& text) {
  for (const Operator& op : all_operators()) {
    if (op.spelling.text == text) return op;
  }
  throw std::logic_error("no operator is written " + text);
}

}  // namespace heddle::test::expressions
