#include "dsl/ops/gradients/reads/linear.h"

#include <algorithm>
#include <numeric>

#include "dsl/ir/host_values.h"

namespace heddle::autodiff {

using namespace ir;

namespace {

// Removes it from `factors`, if it is there.
bool take(const Expr& factor, Values& factors) {
  const auto is_it = [&](const Expr& other) { return graph_equal(other, factor); };
  const auto found = std::find_if(factors.begin(), factors.end(), is_it);
  if (found == factors.end()) return false;
  factors.erase(found);
  return true;
}

Expr plus_multiple(const Expr& sum, const Expr& e, const Multiple& multiple) {
  if (multiple.is_unit() && multiple.constant < 0) return folded(sum - e);
  const Expr term = multiple.is_unit() ? e : e * multiple.value(e.type());
  return is_const_zero(term) ? sum : folded(is_const_zero(sum) ? term : sum + term);
}

bool add_to(Linear& sum, const Expr& e, const Multiple& multiple, const Domain& axes) {
  if (!moves_with(e, axes)) {
    sum.rest = plus_multiple(sum.rest, e, multiple);
    return true;
  }
  if (const int axis = axis_of(e, axes); axis >= 0) {
    Multiple& own = sum.terms[axis].multiple;
    const bool adds_up = own.constant == 0 || (own.is_constant() && multiple.is_constant());
    own = own.constant == 0 ? multiple : Multiple(own.constant + multiple.constant);
    return adds_up;
  }
  const Values v = operands_of(e);
  if (e.as<Cast>() != nullptr) return axis_of(v[0], axes) >= 0 && add_to(sum, v[0], multiple, axes);
  if (e.as<Add>() != nullptr || e.as<Sub>() != nullptr) {
    return add_to(sum, v[0], multiple, axes) &&
           add_to(sum, v[1], multiple.times(e.as<Add>() != nullptr ? 1 : -1), axes);
  }
  for (size_t side = 0; e.as<Mul>() != nullptr && side < 2; ++side) {
    if (depends_on_parameters_only(v[side]))
      return add_to(sum, v[1 - side], multiple.times(Multiple::of(v[side])), axes);
  }
  return false;
}

Expr extreme(const Linear& sum, bool is_greatest) {
  Expr total = sum.rest;
  for (const auto& [axis, multiple] : sum.terms) {
    if ((multiple.constant > 0) == is_greatest)
      total = plus_multiple(total, folded(cast(total.type(), axis.extent) - 1), multiple);
  }
  return total;
}

}  // namespace

Multiple Multiple::of(const Expr& e) {
  if (const auto value = known_value(e)) return *value;
  if (const auto* conversion = e.as<Cast>();
      conversion != nullptr && conversion->value.type().is_int())
    return of(conversion->value);
  if (const auto* product = e.as<Mul>()) return of(product->a).times(of(product->b));
  Multiple single;
  single.factors = {e};
  return single;
}

Multiple Multiple::times(const Multiple& other) const {
  Multiple product = *this;
  product.constant = rt::saturating_mul(std::abs(constant), std::abs(other.constant));
  if ((constant < 0) != (other.constant < 0)) product.constant = -product.constant;
  product.factors.insert(product.factors.end(), other.factors.begin(), other.factors.end());
  return product;
}

Multiple Multiple::common_with(const Multiple& other) const {
  Multiple common(std::gcd(constant, other.constant));
  Values left = other.factors;
  for (const Expr& factor : factors) {
    if (take(factor, left)) common.factors.push_back(factor);
  }
  return common;
}

Multiple Multiple::over(const Multiple& divisor) const {
  Multiple quotient = *this;
  quotient.constant /= divisor.constant;
  for (const Expr& factor : divisor.factors) take(factor, quotient.factors);
  return quotient;
}

Expr Multiple::value(Type type) const {
  Expr product = make_const(type, constant);
  for (const Expr& factor : factors)
    product = is_const_one(product) ? cast(type, factor) : cast(type, factor) * product;
  return product;
}

std::optional<Linear> Linear::of(const Expr& e, const Domain& axes) {
  Linear sum{{}, make_zero(e.type())};
  for (const Axis& axis : axes) sum.terms.push_back({axis, 0});
  if (!add_to(sum, e, 1, axes)) return std::nullopt;
  const auto is_absent = [](const Term& term) { return term.multiple.constant == 0; };
  sum.terms.erase(std::remove_if(sum.terms.begin(), sum.terms.end(), is_absent), sum.terms.end());
  return sum;
}

Expr Linear::least() const {
  return extreme(*this, false);
}

Expr Linear::greatest() const {
  return extreme(*this, true);
}

}  // namespace heddle::autodiff
