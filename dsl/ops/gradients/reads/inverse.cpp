// Each coordinate gives an equation between the axes of the domain and one of the target. A
// quotient or a remainder becomes two more unknowns and one more equation, so that all are linear.
// They are then solved one by one, those with the fewest unknowns first. Where an equation has
// several, it is taken apart into digits, as for a reshape. Failing that, it gives its longest axis
// and leaves the others free, as for the taps of a window.
#include "dsl/ops/gradients/reads/inverse.h"

#include <algorithm>

#include "dsl/ir/host_values.h"
#include "dsl/ops/gradients/reads/linear.h"

namespace heddle::autodiff {

using namespace ir;

namespace {

// Past this many for each element, sorting the reads is quicker than testing them.
constexpr int64_t kMostTries = 16;

int64_t length_of(const Axis& axis) {
  return known_value(axis.extent).value_or(INT64_MAX);
}

bool are_equal(const Multiple& a, const Multiple& b) {
  const Multiple common = a.common_with(b);
  return common.constant != 0 && a.over(common).is_unit() && b.over(common).is_unit();
}

class Solver {
 public:
  Solver(const std::string& reader, const Domain& domain, const Domain& target)
      : reader_(reader), domain_(domain), target_(target), unknown_(domain) {}

  void add_coordinate(const Expr& given, Expr wanted) {
    Expr coordinate = in_plain_arithmetic(given);
    if (depends_on_parameters_only(coordinate)) {
      inverse_.pinned.push_back({wanted == cast(i32, coordinate)});
      return;
    }
    const Call* flip = Call::as_intrinsic(coordinate, {Call::bitwise_xor});
    if (flip != nullptr && flip->type == i32 && is_const(flip->args[1])) {
      wanted = wanted ^ flip->args[1];
      coordinate = Expr(flip->args[0]);
    }
    if (!is_index_arithmetic(coordinate) || may_wrap(coordinate, domain_)) {
      unsolved_.push_back(coordinate == wanted);
      return;
    }
    const bool is_wide = contains<Cast>(
        coordinate, [&](const Cast* op) { return op->type == i64 && moves_with(op, domain_); });
    const Type type = is_wide ? i64 : i32;
    const Expr left = without_divisions(retyped(coordinate, type));
    zeros_.push_back(left - cast(type, wanted));
  }

  std::optional<Inverse> result() {
    while (solve_one()) continue;
    for (const Expr& zero : zeros_) unsolved_.push_back(zero == 0);
    inverse_.free = joined(inverse_.free, unknown_);
    for (const Expr& test : unsolved_) {
      inverse_.matches.push_back({with_values(test, solved_)});
      tries_ = tries_ || moves_with(inverse_.matches.back().holds, inverse_.free);
    }
    if (tries_ && known_value(product(extents_of(inverse_.free))).value_or(INT64_MAX) > kMostTries)
      return std::nullopt;
    for (const Axis& axis : domain_) inverse_.point.push_back(with_values(axis.var, solved_));
    for (Condition& each : inverse_.in_range) each.holds = with_values(each.holds, solved_);
    return inverse_;
  }

 private:
  struct Division {
    Expr dividend, divisor, quotient, remainder;
  };

  Expr new_unknown(const Expr& extent, Type type) {
    unknown_.push_back({Halide::Var(), folded(cast(i32, extent))});
    return cast(type, unknown_.back().var);
  }

  Expr without_divisions(const Expr& root) {
    return rewrite(root, [&](const Expr& e) {
      if (e.as<Div>() == nullptr && e.as<Mod>() == nullptr) return Expr();
      const Values v = operands_of(e);
      const std::optional<Division> division = divided(v[0], v[1]);
      if (!division) return Expr();
      return e.as<Div>() != nullptr ? division->quotient : division->remainder;
    });
  }

  std::optional<Division> divided(const Expr& dividend, const Expr& divisor) {
    for (const Division& each : divisions_) {
      if (graph_equal(each.dividend, dividend) && graph_equal(each.divisor, divisor)) return each;
    }
    const std::optional<Linear> sum = Linear::of(dividend, unknown_);
    if (!sum || sum->terms.empty() || !depends_on_parameters_only(sum->rest) ||
        !depends_on_parameters_only(divisor) || known_value(divisor).value_or(1) <= 0)
      return std::nullopt;
    require_positive(divisor);
    for (const Linear::Term& term : sum->terms) {
      for (const Expr& factor : term.multiple.factors) require_positive(factor);
    }
    const Type type = dividend.type();
    const Expr least = sum->least(), span = sum->greatest() - least;
    // Unless it starts at a multiple of the divisor, the range may reach into one more period.
    const bool is_aligned = known_value(least % divisor) == 0 || is_const_zero(least);
    const Expr periods = decided(span < divisor, domain_) == true
                             ? Expr(is_aligned ? 1 : 2)
                             : max(span / max(divisor, 1) + (is_aligned ? 1 : 2), 0);
    Expr quotient = new_unknown(periods, type);
    implied_.insert(unknown_.back().var.name());
    if (!is_const_zero(least)) quotient += folded(least / divisor);
    const Expr remainder = new_unknown(known_value(divisor) ? divisor : max(divisor, 0), type);
    zeros_.push_back(dividend - quotient * divisor - remainder);
    return divisions_.emplace_back(Division{dividend, divisor, quotient, remainder});
  }

  void require_positive(const Expr& factor) {
    if (decided(factor > 0, joined(domain_, target_)) == true) return;
    inverse_.requirements.push_back({factor > 0 || product(extents_of(domain_)) == 0,
                                     cat("the gradient of ", reader_, " needs ", host_text(factor),
                                         ", which scales a coordinate, to be positive, not {}"),
                                     {factor}});
  }

  bool solve_one() {
    std::optional<Linear> best;
    size_t chosen = 0;
    for (size_t at = 0; at < zeros_.size(); ++at) {
      const std::optional<Linear> sum = Linear::of(with_values(zeros_[at], solved_), unknown_);
      if (!sum || sum->terms.empty() || (best && best->terms.size() <= sum->terms.size())) continue;
      best = sum;
      chosen = at;
    }
    if (!best) return false;
    const Expr zero = zeros_[chosen];
    zeros_.erase(zeros_.begin() + static_cast<ptrdiff_t>(chosen));
    // It is solved as terms = rest.
    best->rest = negated(best->rest);
    while (take_digit(*best)) continue;
    if (!take_longest(*best)) unsolved_.push_back(zero == 0);
    return true;
  }

  static Expr negated(const Expr& e) {
    const auto* difference = e.as<Sub>();
    if (difference == nullptr) return folded(0 - e);
    if (is_const_zero(difference->a)) return difference->b;
    const Expr opposite = negated_constant(difference->a);
    return opposite.defined() ? difference->b + opposite : difference->b - difference->a;
  }

  void define(const Axis& axis, const Expr& value, const Expr& is_inside = {}) {
    const std::string& name = axis.var.name();
    if (implied_.count(name) == 0) {
      inverse_.in_range.push_back(
          {is_inside.defined() ? is_inside : value >= 0 && value < cast(value.type(), axis.extent),
           true});
    }
    const auto* widening = value.as<Cast>();
    const Expr narrow = cast(i32, widening != nullptr ? widening->value : value);
    for (auto& [other, so_far] : solved_) so_far = with_values(so_far, {{name, narrow}});
    solved_[name] = narrow;
    unknown_.erase(unknown_.begin() + axis_of(axis.var, unknown_));
  }

  static void divide(Linear& equation, const Multiple& divisor) {
    for (Linear::Term& term : equation.terms) term.multiple = term.multiple.over(divisor);
    equation.rest = divisor.constant < 0 ? negated(equation.rest)
                                         : equation.rest / divisor.value(equation.rest.type());
  }

  static Linear::Term longest_of(const Linear& equation) {
    const auto is_worse = [](const Linear::Term& a, const Linear::Term& b) {
      return std::pair(length_of(a.axis), a.multiple.is_unit()) <
             std::pair(length_of(b.axis), b.multiple.is_unit());
    };
    return *std::max_element(equation.terms.begin(), equation.terms.end(), is_worse);
  }

  // An axis with a step of 1, beside others whose steps have a common divisor, is the last digit.
  bool take_digit(Linear& equation) {
    const Type type = equation.rest.type();
    int64_t stride = 0;
    for (const Linear::Term& term : equation.terms)
      stride = term.multiple.common_with(stride).constant;
    if (stride > 1) {
      inverse_.in_range.push_back({equation.rest % make_const(type, stride) == 0, true});
      divide(equation, stride);
    }
    for (size_t at = 0; equation.terms.size() > 1 && at < equation.terms.size(); ++at) {
      const auto [axis, step] = equation.terms[at];
      Linear others = equation;
      others.terms.erase(others.terms.begin() + static_cast<ptrdiff_t>(at));
      Multiple base = others.terms[0].multiple;
      for (const Linear::Term& term : others.terms) base = base.common_with(term.multiple);
      const bool fills = are_equal(Multiple::of(axis.extent), base);
      const bool overlaps = base.is_constant() && length_of(axis) > base.constant;
      if (!step.is_unit() || base.is_unit() || (!fills && !base.is_constant()) ||
          (overlaps && length_of(axis) >= length_of(longest_of(others).axis)))
        continue;
      if (step.constant < 0) divide(others, -1);
      Expr digit = others.rest % base.value(type);
      divide(others, base);
      if (overlaps) {
        digit += new_unknown(ceil_div(axis.extent, base.value(i32)), type) * base.value(type);
        others.terms.push_back({unknown_.back(), 1});
      }
      define(axis, digit, fills ? axis.extent > 0 : digit < cast(type, axis.extent));
      equation = std::move(others);
      return true;
    }
    return false;
  }

  bool take_longest(const Linear& equation) {
    const Type type = equation.rest.type();
    const auto [longest, step] = longest_of(equation);
    if (!step.is_constant()) return false;
    Expr value = equation.rest;
    for (const auto& [axis, multiple] : equation.terms) {
      if (axis.var.same_as(longest.var)) continue;
      const Expr own = cast(type, axis.var);
      if (!multiple.is_unit()) value -= own * multiple.value(type);
      if (multiple.is_unit()) value = multiple.constant > 0 ? value - own : value + own;
      inverse_.free.push_back(axis);
      unknown_.erase(unknown_.begin() + axis_of(axis.var, unknown_));
    }
    if (step.constant < 0) value = negated(value);
    if (!step.is_unit()) {
      const Expr stride = make_const(type, std::abs(step.constant));
      inverse_.in_range.push_back({value % stride == 0, true});
      value /= stride;
      tries_ = true;
    }
    define(longest, value);
    return true;
  }

  const std::string& reader_;
  const Domain &domain_, &target_;
  Domain unknown_;
  std::set<std::string> implied_;  // the quotients, which are in range if all else is
  Values zeros_, unsolved_;
  std::vector<Division> divisions_;
  Substitution solved_;
  bool tries_ = false;  // whether a condition picks among the free points
  Inverse inverse_;
};

}  // namespace

std::optional<Inverse> inverse_of(const std::string& reader, const Index& index,
                                  const Domain& domain, const Domain& target) {
  Solver solver(reader, domain, target);
  for (size_t axis = 0; axis < index.size(); ++axis)
    solver.add_coordinate(index[axis], target[axis].var);
  return solver.result();
}

Expr in_plain_arithmetic(const Expr& coordinate) {
  return rewrite(without_promises(coordinate), [](const Expr& e) {
    const Call* call =
        Call::as_intrinsic(e, {Call::shift_left, Call::shift_right, Call::bitwise_and});
    if (call == nullptr || e.type() != i32) return Expr();
    const int64_t operand = known_value(call->args[1]).value_or(-1);
    if (call->is_intrinsic(Call::bitwise_and)) {
      const bool is_mask = operand >= 0 && operand < INT32_MAX && rt::is_power_of_two(operand + 1);
      return is_mask ? call->args[0] % static_cast<int>(operand + 1) : Expr();
    }
    if (operand < 0 || operand > 30) return Expr();
    return call->is_intrinsic(Call::shift_left) ? call->args[0] * (1 << operand)
                                                : call->args[0] / (1 << operand);
  });
}

}  // namespace heddle::autodiff
