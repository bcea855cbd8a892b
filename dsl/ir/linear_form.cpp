#include "dsl/ir/linear_form.h"

namespace heddle::ir {
namespace {

// Unsigned, so that it wraps as the kernel's arithmetic does.
using Terms = std::map<Expr, uint64_t, IRDeepCompare>;

void add_terms(const Expr& e, uint64_t factor, const Substitution& values, Terms& terms) {
  const auto* var = e.as<Variable>();
  const auto* multiple = e.as<Mul>();
  if (var != nullptr && values.count(var->name) > 0 && values.at(var->name).as<Load>() == nullptr) {
    add_terms(values.at(var->name), factor, values, terms);
  } else if (const auto* constant = e.as<IntImm>()) {
    terms[make_one(e.type())] += factor * constant->value;
  } else if (e.as<Add>() != nullptr || e.as<Sub>() != nullptr) {
    const std::vector<Expr> sides = operands_of(e);
    add_terms(sides[0], factor, values, terms);
    add_terms(sides[1], e.as<Add>() != nullptr ? factor : -factor, values, terms);
  } else if (multiple != nullptr && multiple->b.as<IntImm>() != nullptr) {
    add_terms(multiple->a, factor * multiple->b.as<IntImm>()->value, values, terms);
  } else {
    terms[e] += factor;
  }
}

}  // namespace

Expr linear_form(const Expr& index, const Substitution& values) {
  if (const auto* ramp = index.as<Ramp>()) {
    return Ramp::make(linear_form(ramp->base, values), ramp->stride, ramp->lanes);
  }
  if (index.type().is_vector()) return index;
  Terms terms;
  add_terms(index, 1, values, terms);
  Expr sum = make_zero(index.type());
  for (const auto& [term, factor] : terms) {
    if (factor != 0) sum = Add::make(sum, Mul::make(term, make_const(term.type(), factor)));
  }
  return sum;
}

}  // namespace heddle::ir
