#include "dsl/ops/gradients/expressions/pull_back.h"

#include <cmath>

#include "dsl/ops/gradients/expressions/derivatives.h"

namespace heddle::autodiff {

using namespace ir;

namespace {

// Equal parts become one, so that their gradients are added before they go on.
Expr with_equal_parts_shared(const Expr& root) {
  std::set<Expr, IRGraphDeepCompare> seen;
  return rewrite(root, [&](const Expr& e) { return *seen.insert(e).first; });
}

// The parts of an expression that vary with a source, operands first.
class Paths {
 public:
  Paths(const Expr& root, const IsSource& is_source) : is_source_(is_source) { varies(root); }

  std::vector<std::pair<Expr, Derivative>> parts;

 private:
  bool varies(const Expr& e) {
    if (const auto known = known_.find(e); known != known_.end()) return known->second;
    Derivative all = derivative_of(e), kept{{}, all.obstacle};
    for (Partial& partial : all.partials) {
      if (varies(partial.operand)) kept.partials.push_back(std::move(partial));
    }
    const bool result = !kept.partials.empty() || is_source_(e);
    if (result) parts.emplace_back(e, std::move(kept));
    return known_[e] = result;
  }

  const IsSource& is_source_;
  std::map<Expr, bool, Halide::ExprCompare> known_;
};

Guarded through(const Partial& partial, const Guarded& gradient) {
  Expr value = gradient.value;
  if (partial.factor.defined() && !is_const_one(partial.factor)) {
    const Expr factor = cast(value.type(), partial.factor);
    value = is_const_one(value) ? factor : value * factor;
  }
  if (partial.divisor.defined()) value /= cast(value.type(), partial.divisor);
  return {nested(gradient.guard, partial.guard),
          cast(gradient_type(partial.operand.type()), value)};
}

// Whether `value` is sure to be 0 where `seed` is.
bool only_scales(const Expr& value, const Expr& seed) {
  bool scales = true;
  replace(value, [&](const Expr& e) {
    if (e.same_as(seed) || e.type().is_bool()) return e;
    const bool is_linear = e.as<Add>() != nullptr || e.as<Mul>() != nullptr ||
                           e.as<Cast>() != nullptr || e.as<Select>() != nullptr ||
                           Call::as_intrinsic(e, {Call::if_then_else}) != nullptr;
    scales = scales && (is_linear || std::isfinite(as_const_float(e).value_or(NAN)));
    return Expr();
  });
  return scales;
}

}  // namespace

std::vector<std::pair<Expr, Seed>> pull_back(const std::string& subject,
                                             const std::vector<std::pair<Expr, Seed>>& roots,
                                             const IsSource& is_source) {
  std::vector<std::pair<Expr, Seed>> sources;
  const auto add = [&](const Expr& source, const Seed& seed) {
    for (auto& [other, so_far] : sources) {
      if (!graph_equal(other, source)) continue;
      so_far = {sum_of({so_far.gradient, seed.gradient}), so_far.is_masked || seed.is_masked};
      return;
    }
    sources.emplace_back(source, seed);
  };
  for (const auto& [given, seed] : roots) {
    const Expr root = with_equal_parts_shared(given);
    const Paths paths(root, is_source);
    const Expr first = cast(gradient_type(root.type()), seed.gradient.value);
    std::map<Expr, std::vector<Guarded>, Halide::ExprCompare> terms{{root, {{{}, first}}}};
    const bool is_masked = seed.is_masked;
    for (auto part = paths.parts.rbegin(); part != paths.parts.rend(); ++part) {
      const auto& [e, derivative] = *part;
      Guarded gradient = sum_of(terms.at(e));
      if (derivative.partials.empty()) {
        if (is_masked && !only_scales(gradient.value, first))
          gradient.value = absorbing_nan(gradient.value, first);
        add(e, {{nested(seed.gradient.guard, gradient.guard), gradient.value}, is_masked});
      } else if (!derivative.obstacle.empty()) {
        refuse_without_rule(subject, derivative.obstacle);
      }
      for (const Partial& partial : derivative.partials)
        terms[partial.operand].push_back(through(partial, gradient));
    }
  }
  return sources;
}

bool varies_with(const Expr& root, const IsSource& is_source) {
  return !Paths(root, is_source).parts.empty();
}

Expr absorbing_nan(const Expr& product, const Expr& factor) {
  return Select::make(factor == 0 && NE::make(product, product), make_zero(product.type()),
                      product);
}

void refuse_without_rule(const std::string& subject, const std::string& obstacle) {
  refuse("gradients: ", subject, " is computed by ", obstacle,
         ", which has no rule; give it one with custom_gradient, or use stop_gradient");
}

}  // namespace heddle::autodiff
