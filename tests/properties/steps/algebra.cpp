// Operators and functions of whole tensors.
#include <cstring>

#include "tests/properties/split_mix.h"
#include "tests/properties/steps/operands.h"
#include "tests/properties/steps/steps.h"

namespace heddle::test::pipelines {
namespace {

using Numbers = std::vector<Number>;
__extension__ using Wide = __int128;

Wide floored(Wide a, Wide b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Number fmod_of(Type type, const Number& a, const Number& b) {
  if (!type.is_float())
    return b.only() == 0 ? 0 : static_cast<int64_t>(Wide{a.integer()} % b.integer());
  return std::fmod(a.one(), b.one());
}

Number remainder_of(Type type, const Number& a, const Number& b) {
  const Real rest = fmod_of(type, a, b).one();
  if (rest == 0) return type.is_float() ? std::copysign(0.0L, b.one()) : 0;
  return (rest < 0) == (b.one() < 0) ? rest : plus(type, rest, b);
}

// For floats, by the steps that Python takes.
Number floor_quotient(Type type, const Number& a, const Number& b) {
  if (!type.is_float())
    return b.only() == 0 ? 0
                         : wrapped(type, static_cast<uint64_t>(floored(a.integer(), b.integer())));
  const Real rest = fmod_of(type, a, b).one(), quotient = divided(type, a, b).one();
  if (b.one() == 0) return quotient;
  Real whole = std::rint(divided(type, minus(type, a, rest), b).one());
  if (rest != 0 && (rest < 0) != (b.one() < 0)) whole = minus(type, whole, 1).one();
  return whole == 0 ? std::copysign(0.0L, quotient) : whole;
}

Number with_sign(Type /*type*/, const Number& a, const Number& b) {
  if (std::isnan(b.least)) throw Unsuitable();  // the sign of a NaN is open
  return std::copysign(a.one(), b.one());
}

Number angle_of(Type type, const Number& a, const Number& b) {
  return about(type, std::atan2(a.one(), b.one()), 10);
}

template <typename Operation>
Number of_bits(Type type, const Number& a, const Number& b) {
  return wrapped(type, Operation()(a.integer(), b.integer()));
}

// A count that is negative or too large shifts every bit out.
template <bool kIsLeft>
Number shifted(Type type, const Number& a, const Number& b) {
  const int64_t count = b.only() < 0 || b.only() > 64 ? 64 : b.integer();
  if (!kIsLeft) return static_cast<int64_t>(Wide{a.integer()} >> count);
  return count == 64 ? 0 : wrapped(type, static_cast<uint64_t>(a.integer()) << count);
}

template <typename Comparison>
Number compared(Type /*type*/, const Number& a, const Number& b) {
  return Comparison()(a.only(), b.only()) ? 1 : 0;
}

Number greater_of(Type /*type*/, const Number& a, const Number& b) {
  return larger(a, b);
}

Number lesser_of(Type /*type*/, const Number& a, const Number& b) {
  return smaller(a, b);
}

enum class Family {
  any_type,
  numbers,
  giving_floats,
  bitwise,
  shift,
  choosing,
  comparison,
};

struct Binary {
  const char* text;
  Tensor (*of_tensors)(const Tensor&, const Tensor&);
  Tensor (*number_second)(const Tensor&, const Expr&);
  Tensor (*number_first)(const Expr&, const Tensor&);  // null for a method
  Family family;
  Number (*meaning)(Type, const Number&, const Number&);
};

#define OF_TWO(...) [](const auto& a, const auto& b) -> Tensor { return __VA_ARGS__; }
#define FUNCTION(...) #__VA_ARGS__, OF_TWO(__VA_ARGS__), OF_TWO(__VA_ARGS__), OF_TWO(__VA_ARGS__)
#define METHOD(...) #__VA_ARGS__, OF_TWO(__VA_ARGS__), OF_TWO(__VA_ARGS__), nullptr

std::vector<Binary> operators_for(Type type) {
  std::vector<Binary> all{
      {FUNCTION(a + b), Family::any_type, plus},
      {FUNCTION(a - b), Family::numbers, minus},
      {FUNCTION(a * b), Family::any_type, times},
      {FUNCTION(a / b), Family::giving_floats, divided},
  };
  for (int copies = 0; copies < 2; ++copies)
    all.insert(all.end(), {all[0], all[1], all[2], all[3]});
  all.insert(all.end(), {
                            {FUNCTION(a % b), Family::numbers, remainder_of},
                            {FUNCTION(fmod(a, b)), Family::numbers, fmod_of},
                            {METHOD(a.floor_divide(b)), Family::numbers, floor_quotient},
                            {FUNCTION(copysign(a, b)), Family::giving_floats, with_sign},
                            {FUNCTION(atan2(a, b)), Family::giving_floats, angle_of},
                            {METHOD(a.maximum(b)), Family::choosing, greater_of},
                            {METHOD(a.minimum(b)), Family::choosing, lesser_of},
                            {FUNCTION(a & b), Family::bitwise, of_bits<std::bit_and<>>},
                            {FUNCTION(a | b), Family::bitwise, of_bits<std::bit_or<>>},
                            {FUNCTION(a ^ b), Family::bitwise, of_bits<std::bit_xor<>>},
                            {FUNCTION(a << b), Family::shift, shifted<true>},
                            {FUNCTION(a >> b), Family::shift, shifted<false>},
                            {FUNCTION(a < b), Family::comparison, compared<std::less<>>},
                            {FUNCTION(a <= b), Family::comparison, compared<std::less_equal<>>},
                            {FUNCTION(a > b), Family::comparison, compared<std::greater<>>},
                            {FUNCTION(a >= b), Family::comparison, compared<std::greater_equal<>>},
                            {METHOD(a.eq(b)), Family::comparison, compared<std::equal_to<>>},
                            {METHOD(a.ne(b)), Family::comparison, compared<std::not_equal_to<>>},
                        });
  const auto is_refused = [&](const Binary& op) {
    if (type.is_float()) return op.family == Family::bitwise || op.family == Family::shift;
    return type.is_bool() && (op.family == Family::numbers || op.family == Family::shift);
  };
  all.erase(std::remove_if(all.begin(), all.end(), is_refused), all.end());
  return all;
}

// A bare literal would take other overloads than the Expr that ran.
std::string code_of(const Operand& operand) {
  return operand.written.tensor ? operand.written.code : cat("Expr(", operand.written.code, ")");
}

void add_binary(Pipeline& p, Dice& dice, Operand a, Operand b) {
  Type type = common_type({a, b});
  const Binary op = dice.pick(operators_for(type));
  if (dice.one_in(3) && (b.written.tensor || op.number_first != nullptr)) std::swap(a, b);
  if (op.family == Family::giving_floats && !type.is_float()) type = f32;
  const bool compares = op.family == Family::comparison;
  const Type work =
      type.is_float() && !compares && op.family != Family::choosing ? wide(type) : type;
  // What has no axes keeps its digits beside a narrow float, and its value in a comparison of
  // integers.
  const auto entered = [=](const Operand& operand, const Number& value) {
    if (compares && !type.is_float()) return value;
    return converted(operand.has_axes() ? type : work, operand.type(), value);
  };
  const auto define = [&] {
    const std::optional<Tensor>&first = a.written.tensor, &second = b.written.tensor;
    if (first && second) return op.of_tensors(*first, *second);
    return first ? op.number_second(*first, b.written.number)
                 : op.number_first(a.written.number, *second);
  };
  add_broadcast(
      p, {a, b}, compares ? Type(boolean) : type,
      {substituted(op.text, "a, b", {code_of(a), code_of(b)}), define},
      [=](const Numbers& v) { return op.meaning(work, entered(a, v[0]), entered(b, v[1])); });
}

enum class Gives { own_type, truth, exact_float, near_float };

struct Unary {
  const char* text;
  Tensor (*apply)(const Tensor&);
  Real (*meaning)(Real);
  Gives gives = Gives::near_float;
};

#define OF_ONE(written, meaning) \
  #written, [](const Tensor& x) { return written; }, [](Real v) -> Real { return meaning; }
#define LIBM(name) OF_ONE(name(x), std::name(v))

std::vector<Unary> functions_for(Type type) {
  std::vector<Unary> all{
      {LIBM(abs), Gives::own_type},
      {LIBM(floor), Gives::own_type},
      {LIBM(ceil), Gives::own_type},
      {LIBM(trunc), Gives::own_type},
      {OF_ONE(round(x), std::rint(v)), Gives::own_type},
      {LIBM(isnan), Gives::truth},
      {LIBM(isinf), Gives::truth},
      {OF_ONE(sqrt(x), std::sqrt(static_cast<double>(v))), Gives::exact_float},
      {OF_ONE(rsqrt(x), 1 / std::sqrt(v))},
      {OF_ONE(sigmoid(x), 1 / (1 + std::exp(-v)))},
      {OF_ONE(softplus(x), v > 100 ? v : std::log1p(std::exp(v)))},
      {OF_ONE(gelu(x), v * std::erfc(-v / std::sqrt(2.0L)) / 2)},
      {LIBM(exp)},
      {LIBM(exp2)},
      {LIBM(expm1)},
      {LIBM(log)},
      {LIBM(log2)},
      {LIBM(log1p)},
      {LIBM(sin)},
      {LIBM(cos)},
      {LIBM(tan)},
      {LIBM(asin)},
      {LIBM(acos)},
      {LIBM(atan)},
      {LIBM(sinh)},
      {LIBM(cosh)},
      {LIBM(tanh)},
      {LIBM(asinh)},
      {LIBM(acosh)},
      {LIBM(atanh)},
      {LIBM(erf)},
      {LIBM(erfc)},
  };
  if (!type.is_bool()) all.insert(all.end(), 3, {OF_ONE(-x, -v), Gives::own_type});
  if (type.is_bool()) all.insert(all.end(), 3, {OF_ONE(~x, 1 - v), Gives::own_type});
  if (!type.is_bool() && !type.is_float()) {
    all.insert(all.end(), 3, {OF_ONE(~x, -v - 1), Gives::own_type});
    all.insert(all.end(), 3, {OF_ONE(pow(x, 2), v * v), Gives::own_type});
  }
  return all;
}

void add_stochastic_rounding(Pipeline& p, const Node& x) {
  const Named<Scalar> seed = p.scalar(i64);
  p.add(Kind::pointwise, {x}, HEDDLE_WRITTEN((x, seed), round_stochastically(x, seed)),
        [=](const Case& call) {
          return Exact(call[x].shape, [&](const Sizes& i) {
            auto value = static_cast<float>(call[x][i].one());
            if (std::isnan(value)) return value;
            uint32_t bits = 0;
            std::memcpy(&bits, &value, sizeof bits);
            bits += split_mix_word(call[seed].values[0].integer(), call[x].position(i)) >> 16;
            bits &= 0xFFFF0000;
            std::memcpy(&value, &bits, sizeof bits);
            return value;
          });
        });
}

}  // namespace

void add_operator(Pipeline& p, Dice& dice, const Node& x, int /*axis*/) {
  add_binary(p, dice, Operand(x), random_operand_beside(p, dice, x));
}

void add_operator_of(Pipeline& p, Dice& dice, const Node& x, const Node& y) {
  add_binary(p, dice, Operand(x), Operand(y));
}

void add_choice(Pipeline& p, Dice& dice, const Node& x, int /*axis*/) {
  Operand first(x), second = random_operand_beside(p, dice, x);
  if (dice.one_in(2) && !x.type().is_bool()) {
    const Operand third = random_operand_beside(p, dice, x);
    const Named<Tensor::Operand>&least = second.written, &most = third.written;
    const Type type = common_type({first, second, third});
    const auto definition = HEDDLE_WRITTEN((x, least, most), x.clamp(least, most));
    // A bound that an integer type cannot hold is no bound.
    const auto fit = [=](const Number& v) {
      return type.is_float() ? rounded(type, v) : larger(lowest(type), smaller(v, highest(type)));
    };
    add_broadcast(
        p, {first, second, third}, type, {definition.code, definition.evaluate},
        [=](const Numbers& v) { return smaller(larger(fit(v[0]), fit(v[1])), fit(v[2])); });
    return;
  }
  if (dice.one_in(2)) std::swap(first, second);
  const Node mask = broadcasting_input(p, dice, x, boolean);
  const Named<Tensor::Operand>&a = first.written, &b = second.written;
  const Type type = common_type({first, second});
  const auto definition = HEDDLE_WRITTEN((mask, a, b), where(mask, a, b));
  add_broadcast(p, {Operand(mask), first, second}, type, {definition.code, definition.evaluate},
                [=](const Numbers& v) {
                  return v[0].integer() != 0 ? converted(type, first.type(), v[1])
                                             : converted(type, second.type(), v[2]);
                });
}

void add_function(Pipeline& p, Dice& dice, const Node& x, int /*axis*/) {
  const Type type = x.type(), work = wide_float(type);
  if (dice.one_in(4) && type == f32) return add_stochastic_rounding(p, x);
  const Unary f = dice.pick(functions_for(type));
  const bool keeps_type = type.is_float() || f.gives == Gives::own_type;
  const Type result = f.gives == Gives::truth ? Type(boolean) : keeps_type ? type : Type(f32);
  add_broadcast(p, {Operand(x)}, result,
                {substituted(f.text, "x", {x.code}), [&] { return f.apply(x); }},
                [=](const Numbers& v) -> Number {
                  if (!result.is_float()) {
                    const Real value = f.meaning(v[0].one());
                    if (std::abs(value) > 0x1p63L) throw Unsuitable();  // it may have been rounded
                    return wrapped(result, static_cast<uint64_t>(static_cast<Wide>(value)));
                  }
                  const Real given = rounded(work, v[0]).one();
                  if (f.gives != Gives::near_float) return f.meaning(given);
                  // In a negative tail, an error in the argument grows with its square.
                  const Real tail = std::clamp(given, -40.0L, 0.0L);
                  return about(work, f.meaning(given), 12 + 4 * tail * tail);
                });
}

}  // namespace heddle::test::pipelines
