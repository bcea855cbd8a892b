#include "dsl/ops/gradients/expressions/derivatives.h"

#include <heddle/math.h>

#include <cmath>

#include "dsl/graph/reads.h"
#include "dsl/ir/folds.h"
#include "dsl/ops/gradients/expressions/expanded_functions.h"

namespace heddle::autodiff {

using namespace ir;

namespace {

using Partials = std::vector<Partial>;

Expr negated(const Expr& e) {
  return e * -1;
}

Expr sign_of(const Expr& x) {
  const Type type = x.type();
  return select(x > 0, make_one(type), select(x < 0, make_const(type, -1), make_zero(type)));
}

// Equal operands get half each. A NaN lets both have all of it.
Partials of_extreme(const Expr& a, const Expr& b, bool is_max) {
  const Type type = gradient_type(a.type());
  const Expr part = select(a == b, make_const(type, 0.5), make_one(type));
  return {{a, part, {}, {{!(is_max ? a < b : b < a)}}},
          {b, part, {}, {{!(is_max ? b < a : a < b)}}}};
}

// A minimum of a maximum, or the reverse. At a bound, the value has the whole gradient.
Partials of_clamp(const Expr& inner, const Expr& last, bool ends_in_max) {
  const Values v = operands_of(inner);
  const auto beyond = [&](const Expr& a, const Expr& b) { return ends_in_max ? b < a : a < b; };
  const auto reaches = [&](const Expr& a, const Expr& b) { return ends_in_max ? b <= a : a <= b; };
  return {{v[0], {}, {}, {{reaches(v[1], v[0]) && reaches(v[0], last)}}},
          {v[1], {}, {}, {{beyond(v[0], v[1]) && reaches(v[1], last)}}},
          {last, {}, {}, {{beyond(last, inner)}}}};
}

Partials of_choice(const Expr& condition, const Expr& a, const Expr& b, bool is_lazy) {
  return {{a, {}, {}, {{condition, is_lazy}}}, {b, {}, {}, {{Not::make(condition), is_lazy}}}};
}

Partials of_power(const Values& operands, const Expr& x, const Expr& y, const Expr& power) {
  const std::optional<double> known = as_const_float(y);
  if (known == 0) return {};
  const Expr less = known ? make_const(y.type(), *known - 1) : y - 1;
  return {{operands[0], y * with_operands(power, {x, less}), {}, known ? Guard() : Guard{{y != 0}}},
          {operands[1], power * log(x), {}, {{!(x == 0 && y >= 0)}}}};
}

// Of a function that is named as Halide names them: "exp_f32".
std::optional<Partials> of_math(const Call* call) {
  const std::string name = call->name.substr(0, call->name.rfind("_f"));
  if (call->call_type != Call::PureExtern || call->args.empty()) return std::nullopt;
  if (name == "floor" || name == "ceil" || name == "trunc") return Partials();
  const Values& operands = call->args;
  Values v;
  for (const Expr& operand : operands) v.push_back(widened(operand));
  const Type type = gradient_type(call->type);
  const Expr &x = v[0], y = pure_call(type, cat(name, "_f", type.bits()), v);
  const auto times = [&](const Expr& factor) { return Partials{{operands[0], factor}}; };
  const auto over = [&](const Expr& divisor) { return Partials{{operands[0], {}, divisor}}; };
  const auto number = [&](double value) { return make_const(type, value); };
  if (name == "exp") return times(y);
  if (name == "expm1") return times(exp(x));
  if (name == "exp2") return times(y * number(M_LN2));
  if (name == "log") return over(x);
  if (name == "log1p") return over(x + 1);
  if (name == "log2") return over(x * number(M_LN2));
  if (name == "sqrt") return over(y * 2);
  if (name == "fast_inverse") return times(negated(y * y));
  if (name == "fast_inverse_sqrt") return times(y * y * y * number(-0.5));
  if (name == "sin") return times(cos(x));
  if (name == "cos") return times(negated(sin(x)));
  if (name == "tan") return times(y * y + 1);
  if (name == "asin") return over(sqrt((1 - x) * (1 + x)));
  if (name == "acos") return over(negated(sqrt((1 - x) * (1 + x))));
  if (name == "atan") return over(x * x + 1);
  if (name == "sinh") return times(cosh(x));
  if (name == "cosh") return times(sinh(x));
  if (name == "tanh") return times((1 - y) * (1 + y));
  if (name == "asinh") return over(sqrt(x * x + 1));
  if (name == "acosh") return over(sqrt((x - 1) * (x + 1)));
  if (name == "atanh") return over((1 - x) * (1 + x));
  if (name == "erf") return times(exp(negated(x * x)) * number(M_2_SQRTPI));
  if (name == "erfc") return times(exp(negated(x * x)) * number(-M_2_SQRTPI));
  if (name == "pow") return of_power(operands, x, v[1], y);
  // The quotient is taken from the remainder, since x / v[1] may round up to a whole number.
  if (name == "fmod") return Partials{{operands[0]}, {operands[1], round((y - x) / v[1])}};
  if (name != "atan2") return std::nullopt;
  const Expr square = x * x + v[1] * v[1];
  const Guard off_origin{{square != 0}};
  return Partials{{operands[0], v[1], square, off_origin},
                  {operands[1], negated(x), square, off_origin}};
}

// These also move the bits of an fp8.
std::optional<Partials> of_move(const Expr& e, const Values& v) {
  if (e.as<Select>() != nullptr) return of_choice(v[0], v[1], v[2], false);
  if (Call::as_intrinsic(e, {Call::if_then_else}) != nullptr)
    return of_choice(v[0], v[1], v[2], true);
  if (Call::as_intrinsic(e, {Call::mux}) != nullptr) {
    Partials partials;
    for (int i = 1, last = static_cast<int>(v.size()) - 1; i <= last; ++i) {
      const Expr which = cast(i64, v[0]);
      const Expr is_chosen = i < last ? which == i - 1 : which < 0 || which >= i - 1;
      partials.push_back({v[i], {}, {}, {{is_chosen}}});
    }
    return partials;
  }
  const bool converts =
      intrinsic_of(e) == Intrinsic::to_fp8 || intrinsic_of(e) == Intrinsic::from_fp8;
  // An e5m2 that overflows has 1 added to its bits.
  const bool ends_conversion = e.as<Add>() != nullptr && intrinsic_of(v[0]) == Intrinsic::to_fp8;
  if (converts || ends_conversion || Call::as_tag(e) != nullptr) return Partials{{v[0]}};
  return std::nullopt;
}

std::optional<Partials> of_arithmetic(const Expr& e, const Values& v) {
  if (v.size() != 2 || e.as<Call>() != nullptr) return std::nullopt;
  const Expr a = widened(v[0]), b = widened(v[1]);
  switch (e.node_type()) {
    case IRNodeType::Add: return Partials{{v[0]}, {v[1]}};
    case IRNodeType::Sub: return Partials{{v[0]}, {v[1], make_const(a.type(), -1)}};
    case IRNodeType::Mul: return Partials{{v[0], b}, {v[1], a}};
    case IRNodeType::Div: {
      const Expr quotient = a / b;
      if (is_const_one(a)) return Partials{{v[1], negated(quotient * quotient)}};
      return Partials{{v[0], {}, b}, {v[1], negated(quotient), b}};
    }
    case IRNodeType::Mod: return Partials{{v[0]}, {v[1], round((a % b - a) / b)}};
    case IRNodeType::Min:
      return v[0].as<Max>() != nullptr ? of_clamp(v[0], v[1], false)
                                       : of_extreme(v[0], v[1], false);
    case IRNodeType::Max:
      return v[0].as<Min>() != nullptr ? of_clamp(v[0], v[1], true) : of_extreme(v[0], v[1], true);
    default: return std::nullopt;
  }
}

std::optional<Partials> of_intrinsic(const Expr& e, const Values& v) {
  const auto is = [&](Call::IntrinsicOp op) { return Call::as_intrinsic(e, {op}) != nullptr; };
  if (e.as<Cast>() != nullptr || is(Call::saturating_cast))
    return v[0].type().is_float() ? Partials{{v[0]}} : Partials();
  if (is(Call::round)) return Partials();
  if (is(Call::abs)) return Partials{{v[0], sign_of(widened(v[0]))}};
  if (is(Call::absd)) {
    const Expr sign = sign_of(widened(v[0]) - widened(v[1]));
    return Partials{{v[0], sign}, {v[1], negated(sign)}};
  }
  if (is(Call::lerp)) {
    const Expr weight = cast(gradient_type(e.type()), v[2]);
    return Partials{{v[0], 1 - weight}, {v[1], weight}, {v[2], widened(v[1]) - widened(v[0])}};
  }
  if (intrinsic_of(e) == Intrinsic::fma)
    return Partials{{v[0], widened(v[1])}, {v[1], widened(v[0])}, {v[2]}};
  return std::nullopt;
}

Derivative without_rule(const std::string& obstacle, const Values& operands) {
  Derivative none{{}, obstacle};
  for (const Expr& operand : operands) {
    if (operand.type().is_float()) none.partials.push_back({operand});
  }
  return none;
}

Derivative of_fold(const Fold& fold) {
  // That is `rarely`.
  if (fold.count.type().is_bool())
    return {of_choice(fold.count, fold.next[0], fold.start[0], true)};
  Values values = fold.start;
  values.insert(values.end(), fold.next.begin(), fold.next.end());
  return without_rule("a fold", values);
}

// The floats whose bits `e` is made of.
Values floats_under(const Expr& e) {
  Values floats;
  replace(e, [&](const Expr& part) {
    if (const auto* bits = part.as<Reinterpret>()) floats.push_back(bits->value);
    return part.type().is_float() || part.type().is_bool() ? part : Expr();
  });
  return floats;
}

}  // namespace

Derivative derivative_of(const Expr& e) {
  const Values v = operands_of(e);
  const auto* call = e.as<Call>();
  if (v.empty() || graph::is_halide_read(e) || (!e.type().is_float() && e.type() != u8)) return {};
  if (call != nullptr && call->is_strict_float_intrinsic()) return {{{unstrictify_float(call)}}};
  if (auto partials = partials_of_expanded(e)) return {std::move(*partials)};
  if (auto partials = of_move(e, v)) return {std::move(*partials)};
  if (intrinsic_of(e) == Intrinsic::fold_result) return of_fold(as_fold(v[0]).value());
  if (!e.type().is_float()) return {};
  if (e.as<Reinterpret>() != nullptr) {
    if (v[0].type() == e.type()) return {{{v[0]}}};
    return without_rule("arithmetic on the bits of a float",
                        v[0].type().is_float() ? v : floats_under(v[0]));
  }
  if (auto partials = of_arithmetic(e, v)) return {std::move(*partials)};
  if (auto partials = of_intrinsic(e, v)) return {std::move(*partials)};
  if (auto partials = call != nullptr ? of_math(call) : std::nullopt) return {std::move(*partials)};
  return without_rule(call != nullptr ? "a call to " + call->name : "an unknown operation", v);
}

}  // namespace heddle::autodiff
