#include "dsl/ops/gradients/expressions/expanded_functions.h"

#include <heddle/math.h>

#include <cmath>

#include "dsl/ir/narrow_floats.h"

namespace heddle::autodiff {

using namespace ir;

namespace {

constexpr const char* kArgument = "function.argument";

// Both are expressions of variables, of which the first alone has a gradient.
struct Expansion {
  Expr pattern, factor;
};

// The slope is even, and on the negative side 1 - s loses no digits.
Expr sigmoid_slope(const Expr& x) {
  const Expr s = sigmoid(select(x < 0, x, x * -1));
  return s * (1 - s);
}

Expr silu_slope(const Expr& x) {
  const Expr s = sigmoid(x);
  return s * (x * (1 - s) + 1);
}

// The patterns come from the functions themselves, so they follow any change to those.
std::vector<Expansion> expansions() {
  std::vector<Expansion> all;
  const auto add = [&](const Expr& pattern, const Expr& factor) {
    all.push_back({without_fp8(substitute_in_all_lets(pattern)), without_fp8(factor)});
  };
  for (const Type type : {f32, f64, bf16, f16, f8e4m3, f8e5m2}) {
    const Expr x = variable(kArgument, type), other = variable("function.other", type);
    add(sigmoid(x), sigmoid_slope(widened(x)));
    add(silu(x), silu_slope(widened(x)));
    if (type.bits() < 32) continue;
    const Expr one = make_one(type);
    add(softplus(x), sigmoid(x));
    add(copysign(x, other),
        select(x == 0, make_zero(type), copysign(one, x) * copysign(one, other)));
  }
  const Expr x = variable(kArgument, f32);
  add(approx_exp(x), approx_exp(x));
  add(Halide::erf(x), exp(x * x * -1) * static_cast<float>(M_2_SQRTPI));
  add(round_stochastically(x, variable("function.other", u32)), 1.0F);
  add(rounded_to_odd(variable(kArgument, f64)), 1.0F);
  return all;
}

class Matcher {
 public:
  bool matches(const Expr& pattern, const Expr& e) {
    if (pattern.type() != e.type()) return false;
    if (const auto* var = pattern.as<Variable>())
      return graph_equal(found.try_emplace(var->name, e).first->second, e);
    if (pattern.node_type() != e.node_type()) return false;
    if (const auto* call = pattern.as<Call>(); call != nullptr && call->name != e.as<Call>()->name)
      return false;
    if (!seen_.emplace(pattern.get(), e.get()).second) return true;
    const Values wanted = operands_of(pattern), given = operands_of(e);
    if (wanted.empty()) return graph_equal(pattern, e);
    return std::equal(wanted.begin(), wanted.end(), given.begin(), given.end(),
                      [&](const Expr& a, const Expr& b) { return matches(a, b); });
  }

  Substitution found;

 private:
  std::set<std::pair<const IRNode*, const IRNode*>> seen_;
};

}  // namespace

std::optional<std::vector<Partial>> partials_of_expanded(const Expr& e) {
  static const std::vector<Expansion> all = expansions();
  for (const auto& [pattern, factor] : all) {
    Matcher matcher;
    if (matcher.matches(pattern, e))
      return std::vector<Partial>{
          {matcher.found.at(kArgument), with_values(factor, matcher.found)}};
  }
  return std::nullopt;
}

}  // namespace heddle::autodiff
