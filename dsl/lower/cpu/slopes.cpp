#include "dsl/lower/cpu/slopes.h"

#include <algorithm>

#include "dsl/ir/folds.h"
#include "dsl/ir/host_values.h"
#include "dsl/ir/sealed.h"

namespace heddle::lower {
namespace {

// Shorter runs of one quotient would be pieces of less than a vector.
constexpr int kLeastDivisor = 16;

Slope flat() {
  return {wide(0)};
}

bool is_unit(const Slope& slope) {
  return slope.step.defined() && std::abs(constant_value(slope.step).value_or(0)) == 1;
}

Expr chosen(const Expr& condition, const Expr& a, const Expr& b) {
  return is_const(a) && equal(a, b) ? a : Select::make(condition, a, b);
}

// The columns for which a `distance` that is not negative stays so, as it falls by `fall` at each.
Expr columns_until_negative(const Expr& distance, const Expr& fall) {
  const Expr never = wide(Expr(INT64_MAX));
  if (const auto known = constant_value(fall)) return *known > 0 ? distance / fall + 1 : never;
  const Expr quotient =
      Call::make(i64, Call::div_round_to_zero, {distance, max(fall, 1)}, Call::PureIntrinsic);
  return select(fall <= 0, never, fall == 1, distance + 1, quotient + 1);
}

// Sealed integers wrap around, so only steps of 1 are followed, which cannot come back in range.
Slope of_sealed(const Expr& e, const std::vector<Slope>& v) {
  if (e.as<Cast>() != nullptr) {
    const Type from = e.as<Cast>()->value.type();
    if (!is_index_type(from)) return {};
    if (e.type().bits() >= from.bits()) return v[0].wraps ? Slope() : v[0];
    return is_unit(v[0]) ? Slope{v[0].step, true} : Slope();
  }
  const bool adds = e.as<Add>() != nullptr;
  if (!adds && e.as<Sub>() == nullptr) return {};
  if (is_unit(v[0]) && v[1].is_flat()) return {v[0].step, true};
  if (v[0].is_flat() && is_unit(v[1])) return {adds ? v[1].step : folded(0 - v[1].step), true};
  return {};
}

}  // namespace

Slopes::Slopes(const Expr& root, bool has_strides) : has_strides_(has_strides) {
  // A fold's state is taken to be flat until its fold is found not to be.
  for (size_t assumed = SIZE_MAX; assumed != varying_folds_.size();) {
    assumed = varying_folds_.size();
    known_.clear();
    limits_.clear();
    visit(root);
  }
}

const Slope& Slopes::visit(const Expr& e) {
  if (const auto found = known_.find(e); found != known_.end()) return found->second;
  std::vector<Slope> operands;
  for (const Expr& operand : operands_of(e)) operands.push_back(visit(operand));
  if (const auto* var = e.as<Variable>()) {
    const bool counts = var->name == kColumn || var->name == kNarrowColumn || var->name == kLane;
    return known_[e] = {wide(counts ? 1 : 0)};
  }
  if (const auto* call = e.as<Call>()) return known_[e] = of_call(*call, operands);
  const bool is_flat = std::all_of(operands.begin(), operands.end(), std::mem_fn(&Slope::is_flat));
  return known_[e] = is_flat ? flat() : of_arithmetic(e, operands);
}

Slope Slopes::of_call(const Call& call, const std::vector<Slope>& operands) {
  const std::optional<Intrinsic> intrinsic = intrinsic_of(&call);
  const bool is_flat = std::all_of(operands.begin(), operands.end(), std::mem_fn(&Slope::is_flat));
  if (intrinsic == Intrinsic::fold || intrinsic == Intrinsic::fold_state) {
    if (!is_flat) varying_folds_.insert(number_of(&call));
    return varying_folds_.count(number_of(&call)) > 0 ? Slope() : flat();
  }
  if (is_flat) return flat();
  return is_index_type(call.type) ? of_sealed(opened(&call), operands) : Slope();
}

Slope Slopes::of_arithmetic(const Expr& e, const std::vector<Slope>& operands) {
  const Values v = operands_of(e);
  const bool chooses = e.as<Select>() != nullptr;
  const Slope &a = operands[chooses ? 1 : 0], &b = operands.back();
  if (!a.step.defined() || !b.step.defined() || !is_index_type(v.back().type())) return {};
  const auto with_step = [&](const Expr& step) {
    return Slope{folded(step), a.wraps || b.wraps, a.is_far || b.is_far};
  };
  switch (e.node_type()) {
    case IRNodeType::Cast: return is_index_type(e.type()) ? a : Slope();
    case IRNodeType::Add: return with_step(a.is_flat() ? b.step : a.step + b.step);
    case IRNodeType::Sub: return with_step(a.step - b.step);
    case IRNodeType::Mul: {
      if (!a.is_flat() && !b.is_flat()) return {};
      const Expr factor = wide(v[a.is_flat() ? 0 : 1]);
      Slope product = with_step((a.is_flat() ? b : a).step * factor);
      product.is_far = product.is_far || (!is_const(factor) && !has_strides_);
      return product;
    }
    case IRNodeType::Select:
      return operands[0].is_flat() ? with_step(chosen(v[0], a.step, b.step)) : Slope();
    default: break;
  }
  // The rest end a piece, so they must be known before it starts.
  if (a.wraps || b.wraps || a.is_far || b.is_far || is_inside_fold(e)) return {};
  const bool divides = e.as<Div>() != nullptr || e.as<Mod>() != nullptr;
  return divides ? of_division(e, a, b) : of_comparison(e, a, b);
}

Slope Slopes::of_comparison(const Expr& e, const Slope& a, const Slope& b) {
  const Values v = operands_of(e);
  const Expr excess = cast(i64, v[0]) - cast(i64, v[1]), rise = folded(a.step - b.step);
  // The piece ends where `low`, which says that the first operand is the lower, stops to be right.
  const auto limit = [&](const Expr& low, const Expr& room_below, const Expr& room_above) {
    limits_.push_back(select(low, columns_until_negative(room_below, rise),
                             columns_until_negative(room_above, folded(0 - rise))));
  };
  const auto below = [&](int bound) {
    limit(excess < bound, (bound - 1) - excess, excess - bound);
    return flat();
  };
  switch (e.node_type()) {
    case IRNodeType::LT:
    case IRNodeType::GE: return below(0);
    case IRNodeType::LE:
    case IRNodeType::GT: return below(1);
    case IRNodeType::Min:
    case IRNodeType::Max: {
      // Of equal operands, the lower is the one that stays so.
      const Expr low = excess < 0 || (excess == 0 && rise < 0);
      limit(low, 0 - excess, excess);
      return {e.as<Min>() != nullptr ? chosen(low, a.step, b.step) : chosen(low, b.step, a.step)};
    }
    default: return {};
  }
}

Slope Slopes::of_division(const Expr& e, const Slope& a, const Slope& b) {
  const Values v = operands_of(e);
  if (!is_const_one(a.step) || !b.is_flat() ||
      constant_value(v[1]).value_or(kLeastDivisor) < kLeastDivisor)
    return {};
  limits_.push_back(max(cast(i64, v[1] - v[0] % v[1]), 1));
  return e.as<Div>() != nullptr ? flat() : a;
}

}  // namespace heddle::lower
