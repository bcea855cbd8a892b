// Elementwise functions of one tensor.
#include <heddle/algebra.h>
#include <heddle/ops.h>

#include "dsl/graph/node.h"
#include "dsl/ops/algebra/operands.h"

namespace heddle {

using namespace algebra;
using detail::Unary;

namespace {

struct Entry {
  Unary operation;
  const char* name;
  Expr (*of_wide_float)(const Expr&);
};

#define HEDDLE_ENTRY(name, ...)                                           \
  Entry {                                                                 \
    Unary::name, #name, [](const Expr& x) -> Expr { return __VA_ARGS__; } \
  }
#define HEDDLE_AS_NAMED(name) HEDDLE_ENTRY(name, name(x))
constexpr std::array kFunctions{
    HEDDLE_ENTRY(negate, x * -1),  // 0 - x would leave 0 positive
    HEDDLE_ENTRY(invert, ~x),       HEDDLE_ENTRY(isnan, is_nan(x)),
    HEDDLE_ENTRY(isinf, is_inf(x)), HEDDLE_ENTRY(erf, heddle::erf(x)),
    HEDDLE_AS_NAMED(abs),           HEDDLE_AS_NAMED(floor),
    HEDDLE_AS_NAMED(ceil),          HEDDLE_AS_NAMED(trunc),
    HEDDLE_AS_NAMED(round),         HEDDLE_AS_NAMED(sqrt),
    HEDDLE_AS_NAMED(rsqrt),         HEDDLE_AS_NAMED(exp),
    HEDDLE_AS_NAMED(exp2),          HEDDLE_AS_NAMED(expm1),
    HEDDLE_AS_NAMED(log),           HEDDLE_AS_NAMED(log2),
    HEDDLE_AS_NAMED(log1p),         HEDDLE_AS_NAMED(sin),
    HEDDLE_AS_NAMED(cos),           HEDDLE_AS_NAMED(tan),
    HEDDLE_AS_NAMED(asin),          HEDDLE_AS_NAMED(acos),
    HEDDLE_AS_NAMED(atan),          HEDDLE_AS_NAMED(sinh),
    HEDDLE_AS_NAMED(cosh),          HEDDLE_AS_NAMED(tanh),
    HEDDLE_AS_NAMED(asinh),         HEDDLE_AS_NAMED(acosh),
    HEDDLE_AS_NAMED(atanh),         HEDDLE_AS_NAMED(erfc),
    HEDDLE_AS_NAMED(sigmoid),       HEDDLE_AS_NAMED(softplus),
    HEDDLE_AS_NAMED(gelu),
};
#undef HEDDLE_AS_NAMED
#undef HEDDLE_ENTRY
static_assert(kFunctions.size() == static_cast<size_t>(Unary::gelu) + 1);

Expr of_integer(Unary operation, const Expr& x) {
  switch (operation) {
    case Unary::negate: return -x;
    case Unary::invert: return x.type().is_bool() ? !x : ~x;
    case Unary::abs: return x.type().is_int() ? cast(x.type(), abs(x)) : x;
    case Unary::isnan:
    case Unary::isinf: return cast(boolean, 0);
    default: return x;
  }
}

const Entry& entry_of(Unary operation) {
  return *std::find_if(kFunctions.begin(), kFunctions.end(),
                       [&](const Entry& f) { return f.operation == operation; });
}

}  // namespace

Unary algebra::unary_named(const std::string& name) {
  for (const Entry& function : kFunctions) {
    if (function.name == name) return function.operation;
  }
  refuse("there is no function ", name);
}

Expr algebra::mapped(Unary operation, const Expr& x) {
  const Entry& function = entry_of(operation);
  const Type type = x.type();
  if (type.is_float() ? operation == Unary::invert : type.is_bool() && operation == Unary::negate)
    refuse(function.name, " does not take ", type_name(type));
  if (!type.is_float() && operation < Unary::sqrt) return of_integer(operation, x);
  // A sigmoid has a faster form for narrow floats.
  const Type work = operation == Unary::sigmoid ? as_float(type) : wide_float(type);
  const Expr result = function.of_wide_float(heddle::cast(work, x));
  return result.type().is_bool() ? result : heddle::cast(as_float(type), result);
}

Tensor detail::mapped(Unary operation, const Tensor& x) {
  return broadcast_map(entry_of(operation).name, {x},
                       [&](const Values& v) { return algebra::mapped(operation, v[0]); });
}

Tensor Tensor::to(Type type) const {
  // A placeholder is copied, so that the result can be an output.
  return type == this->type() && !node().is<graph::Input>() ? *this : heddle::cast(type, *this);
}

Tensor Tensor::sigmoid() const {
  return detail::mapped(Unary::sigmoid, *this);
}

Tensor detail::rounded_stochastically(const Tensor& x, const Expr& seed) {
  if (x.type() != f32)
    refuse("round_stochastically: ", x.name(), " must be f32, not ", type_name(x.type()));
  const auto rounded = [&](const Index& i) {
    return round_stochastically(x(i), random_bits(seed, row_major_position(i, x.shape())));
  };
  return unnamed(compute("round_stochastically", x.shape(), rounded, x.layout()));
}

}  // namespace heddle
