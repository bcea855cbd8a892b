#include "dsl/lower/facts/lane_values.h"

#include <cmath>
#include <numeric>

#include "dsl/ir/folds.h"
#include "dsl/ir/sealed.h"
#include "dsl/lower/block_shape.h"

namespace heddle::lower {
namespace {

constexpr int kMostStep = 256;

Affine atom(const Expr& e) {
  return {{{e, 1}}, 0};
}

int64_t rounded_down(int64_t value, int64_t step) {
  return div_imp(value, step) * step;
}

bool fits(const Affine& a) {
  const auto is_small = [](int64_t n) { return n > INT32_MIN && n < INT32_MAX; };
  return is_small(a.constant) && std::all_of(a.terms.begin(), a.terms.end(), [&](const auto& term) {
           return is_small(term.second);
         });
}

Conjunction known(bool holds) {
  return holds ? Conjunction() : Conjunction{const_false()};
}

Conjunction negated(const Conjunction& conditions) {
  const Expr holds = all_hold(conditions);
  return is_const(holds) ? known(is_const_zero(holds)) : Conjunction{!holds};
}

Conjunction together(Conjunction a, const Conjunction& b) {
  a.insert(b.begin(), b.end());
  const auto is_denied = [&](const Expr& condition) { return a.count(Not::make(condition)) > 0; };
  return std::any_of(a.begin(), a.end(), is_denied) ? known(false) : a;
}

Conjunction either(const Conjunction& a, const Conjunction& b) {
  if (a.empty() || b.count(const_false()) > 0) return a;
  if (b.empty() || a.count(const_false()) > 0) return b;
  return {all_hold(a) || all_hold(b)};
}

// The terms that are added, and those that are taken away. Each side is a sum that the kernel has
// anyway, which the difference may not be.
std::pair<Affine, Affine> sides_of(const Affine& a) {
  Affine above, below;
  for (const auto& [term, times] : a.terms)
    (times > 0 ? above : below).terms[term] = std::abs(times);
  return {above, below};
}

}  // namespace

Affine Affine::plus(const Affine& other, int64_t factor) const {
  Affine sum = *this;
  sum.constant += other.constant * factor;
  for (const auto& [term, times] : other.terms) {
    sum.terms[term] += times * factor;
    if (sum.terms[term] == 0) sum.terms.erase(term);
  }
  return sum;
}

Expr Affine::base() const {
  Expr sum;
  for (const auto& [term, times] : terms) {
    const Expr part = times == 1 ? term : term * static_cast<int>(times);
    sum = sum.defined() ? sum + part : part;
  }
  return sum.defined() ? sum : Expr(0);
}

Expr Affine::value() const {
  if (terms.empty()) return static_cast<int>(constant);
  return constant == 0 ? base() : base() + static_cast<int>(constant);
}

Expr all_hold(const Conjunction& conditions) {
  return conditions.count(const_false()) > 0 ? const_false()
                                             : all_of({conditions.begin(), conditions.end()});
}

void note_ranges(const Stmt& s, int64_t threads, Ranges& ranges) {
  ranges.push(kThreadIndex, ConstantInterval(0, threads - 1));
  ranges.push(kBlockIndex, ConstantInterval::bounded_below(0));
  for_each<For>(s, [&](const For* loop) {
    const auto extent = constant_value(loop->extent);
    ranges.push(loop->name,
                extent > 0 ? ConstantInterval(0, *extent - 1) : ConstantInterval::bounded_below(0));
  });
  for_each<LetStmt>(s, [&](const LetStmt* let) {
    if (let->value.type() == i32)
      ranges.push(let->name, constant_integer_bounds(let->value, ranges));
  });
}

LaneValues::LaneValues(const For* loop, IndexFacts& facts, const Ranges& ranges)
    : loop_(loop),
      facts_(facts),
      ranges_(ranges),
      lanes_(static_cast<int>(constant_value(loop->extent).value())),
      varying_{loop->name} {
  for_each<LetStmt>(loop->body, [&](const LetStmt* let) {
    if (varies(let->value)) varying_.insert(let->name);
  });
}

// What a fold or a register holds may differ between lanes whatever its operands are.
bool LaneValues::varies(const Expr& e) const {
  return contains<Variable>(e,
                            [&](const Variable* var) { return varying_.count(var->name) > 0; }) ||
         contains<Call>(e, [](const Call* call) { return !call->is_pure(); }) || is_inside_fold(e);
}

bool LaneValues::is_zero(const Expr& e) const {
  if (const Expr* value = facts_.value_of(e)) return is_zero(*value);
  const Expr operation = opened(e);
  if (operation.as<Reinterpret>() != nullptr || operation.as<Cast>() != nullptr)
    return is_zero(operands_of(operation)[0]);
  const auto* real = e.as<FloatImm>();
  return is_const_zero(e) && (real == nullptr || !std::signbit(real->value));
}

std::optional<Affine> LaneValues::integer(const Expr& e, int lane) {
  if (e.type() != i32) return std::nullopt;
  if (const auto constant = as_const_int(e)) return Affine{{}, *constant};
  const auto* var = e.as<Variable>();
  if (var == nullptr) {
    std::optional<Affine> value = of_operation(e, lane);
    if (value && fits(*value)) return value;
    return varies(e) ? std::nullopt : std::optional(atom(e));
  }
  if (var->name == loop_->name) return Affine{{}, lane};
  const Expr* value = facts_.value_of(e);
  const bool is_uniform = varying_.count(var->name) == 0;
  // Only sums are opened, so that the terms stay short.
  if (value == nullptr || (is_uniform && (value->node_type() < IRNodeType::Add ||
                                          value->node_type() > IRNodeType::Mul)))
    return atom(e);
  const std::pair key{var->name, is_uniform ? 0 : lane};
  if (known_.count(key) == 0) {
    const bool reads = contains<Load>(*value, [](const Load*) { return true; });
    const std::optional<Affine> opened = reads ? std::nullopt : integer(*value, lane);
    known_[key] = !opened && is_uniform ? atom(e) : opened;
  }
  return known_.at(key);
}

std::optional<Affine> LaneValues::of_operation(const Expr& e, int lane) {
  if (const auto* choice = e.as<Select>()) {
    const std::optional<Conjunction> taken = condition(choice->condition, lane);
    if (!taken) return std::nullopt;
    if (is_const(all_hold(*taken)))
      return integer(taken->empty() ? choice->true_value : choice->false_value, lane);
    // A choice between two rows may be the same in all lanes.
    const auto in_lane = [&](int which) {
      const std::optional<Conjunction> holds = condition(choice->condition, which);
      const std::optional<Affine> a = holds ? integer(choice->true_value, which) : std::nullopt;
      const std::optional<Affine> b = a ? integer(choice->false_value, which) : a;
      return holds && a && b ? select(all_hold(*holds), a->value(), b->value()) : Expr();
    };
    const Expr own = varies(e) ? in_lane(lane) : Expr(),
               other = own.defined() ? in_lane(lanes_ - 1 - lane) : own;
    return other.defined() && equal(own, other) ? std::optional(atom(own)) : std::nullopt;
  }
  if (e.node_type() < IRNodeType::Add || e.node_type() > IRNodeType::Max) return std::nullopt;
  if (e.node_type() > IRNodeType::Mul && e.as<Mod>() == nullptr && !varies(e)) return std::nullopt;
  const std::vector<Expr> v = operands_of(e);
  const std::optional<Affine> a = integer(v[0], lane), b = a ? integer(v[1], lane) : a;
  if (!a || !b) return std::nullopt;
  switch (e.node_type()) {
    case IRNodeType::Add: return a->plus(*b);
    case IRNodeType::Sub: return a->plus(*b, -1);
    case IRNodeType::Mul:
      if (b->terms.empty()) return Affine().plus(*a, b->constant);
      if (a->terms.empty()) return Affine().plus(*b, a->constant);
      return atom(a->value() * b->value());
    case IRNodeType::Div:
    case IRNodeType::Mod: {
      if (!varies(e)) return std::nullopt;
      if (auto value = divided(*a, *b, e.as<Mod>() != nullptr)) return value;
      // The row of a flat index may be the same in all lanes.
      const std::optional<Affine> last = integer(v[0], lanes_ - 1 - lane);
      const bool is_uniform = last && !varies(v[1]) && equal(last->value(), a->value());
      return is_uniform ? std::optional(atom(with_operands(e, {a->value(), v[1]}))) : std::nullopt;
    }
    default: return extreme(*a, *b, e.as<Min>() != nullptr);
  }
}

// The greatest power of two, up to two vectors, that is sure to divide the terms.
int64_t LaneValues::step_of(const Affine& a, bool is_divisor) {
  const Expr base = a.base();
  // A guard on a difference of sizes would seldom hold.
  const bool may_guard = is_divisor || !facts_.is_known_to_host(base);
  int step = next_power_of_two(lanes_) * 2;
  while (step > 1 && !(step == lanes_ && may_guard ? facts_.assume_multiples({base}, step)
                                                   : facts_.is_multiple(base, step)))
    step /= 2;
  return step;
}

// With a multiple of `step` over another, what is left of the constant cannot carry.
std::optional<Affine> LaneValues::divided(const Affine& a, const Affine& b, bool wants_rest) {
  const bool is_constant = b.terms.empty();
  const bool is_cropped = !is_constant && b.constant < 0;
  if (is_constant ? b.constant <= 0
                  : !is_cropped && (b.constant != 0 || !facts_.is_nonnegative(b.value())))
    return std::nullopt;
  if (is_constant && a.terms.empty())
    return Affine{{},
                  wants_rest ? mod_imp(a.constant, b.constant) : div_imp(a.constant, b.constant)};
  // A divisor of 0 is that of an empty tensor, whose lanes are all off.
  const auto step_of_divisor = [&]() -> int64_t {
    if (!is_cropped) return is_constant ? b.constant : step_of(b, true);
    const bool is_whole = facts_.is_known_to_host(b.value()) &&
                          facts_.assume_whole_rows(a.base(), b.value(), lanes_) &&
                          facts_.assume_positive(b.value());
    return is_whole ? lanes_ : 1;
  };
  const int64_t own = step_of(a), step = own == 1 ? 1 : std::gcd(own, step_of_divisor());
  if (step == 1) return std::nullopt;
  Affine whole = a;
  whole.constant = rounded_down(a.constant, step);
  const int64_t rest = a.constant - whole.constant;
  if (is_constant && step == b.constant) {
    if (wants_rest) return Affine{{}, rest};
    Affine quotient{{}, whole.constant / step}, inexact;
    for (const auto& [term, times] : a.terms)
      (times % step == 0 ? quotient : inexact).terms[term] =
          times % step == 0 ? times / step : times;
    return inexact.terms.empty() ? quotient : quotient.plus(atom(inexact.base() / b.value()));
  }
  return wants_rest ? atom(whole.value() % b.value()).plus({{}, rest})
                    : atom(whole.value() / b.value());
}

ConstantInterval LaneValues::range_of(const Affine& a) {
  ConstantInterval range = constant_integer_bounds(a.base(), ranges_);
  const int64_t step = a.terms.empty() ? 1 : step_of(a);
  if (range.min_defined) range.min = -rounded_down(-range.min, step);
  if (range.max_defined) range.max = rounded_down(range.max, step);
  return ConstantInterval::make_intersection(range + a.constant, range_by_divisors(a));
}

// A column is less than the length of its row, so how far it is from that length has a bound.
ConstantInterval LaneValues::range_by_divisors(const Affine& a) {
  for (const auto& [term, times] : a.terms) {
    const auto* column = term.as<Mod>();
    if (column == nullptr || is_const(column->b) || !facts_.is_known_to_host(column->b)) continue;
    const std::optional<Affine> length = integer(column->b, 0);
    if (!length) continue;
    const Affine at_end = a.plus(atom(term), -times).plus(*length, times);
    if (!at_end.terms.empty() || !facts_.assume_positive(column->b)) continue;
    const int64_t bound = at_end.constant - times * step_of(atom(term));
    return times > 0 ? ConstantInterval::bounded_above(bound)
                     : ConstantInterval::bounded_below(bound);
  }
  return ConstantInterval::everything();
}

Affine LaneValues::extreme(const Affine& a, const Affine& b, bool is_min) {
  const ConstantInterval gap = range_of(a.plus(b, -1));
  if (gap <= 0) return is_min ? a : b;
  if (gap >= 0) return is_min ? b : a;
  return atom(is_min ? min(a.value(), b.value()) : max(a.value(), b.value()));
}

Conjunction LaneValues::is_negative(const Affine& a) {
  const ConstantInterval range = range_of(a);
  if (range < 0) return known(true);
  if (range >= 0) return known(false);
  const int64_t least = -rounded_down(a.constant, step_of(a));
  const auto [above, below] = sides_of(a);
  return {above.value() < below.plus({{}, least}).value()};
}

// Where a vector starts at a multiple of its width, only one of its lanes can equal a given column.
Conjunction LaneValues::vanishes(const Affine& a) {
  if (a.terms.empty()) return known(a.constant == 0);
  int64_t rest = a.constant;
  bool is_sure = true;
  for (const auto& [term, times] : a.terms) {
    if (times % lanes_ == 0 || step_of(atom(term)) % lanes_ == 0) continue;
    const std::optional<int> own = facts_.remainder_of(term, lanes_);
    is_sure = is_sure && own.has_value();
    rest += times * own.value_or(0);
  }
  if (is_sure && rest % lanes_ != 0) return known(false);
  // At an end of the range it is an inequality, and so can be compared with others.
  const ConstantInterval range = range_of(a);
  if (range >= 0) return is_negative(a.plus({{}, -1}));
  if (range <= 0) return is_negative(Affine{{}, -1}.plus(a, -1));
  const auto [above, below] = sides_of(a);
  return {above.value() == below.plus({{}, -a.constant}).value()};
}

std::optional<Conjunction> LaneValues::condition(const Expr& e, int lane) {
  if (is_const(e)) return known(is_const_one(e));
  const std::vector<Expr> v = operands_of(e);
  const Expr* value = facts_.value_of(e);
  std::optional<Conjunction> result;
  if (value != nullptr && !contains<Load>(*value, [](const Load*) { return true; })) {
    result = condition(*value, lane);
  } else if (e.as<And>() != nullptr) {
    const std::optional<Conjunction> a = condition(v[0], lane), b = a ? condition(v[1], lane) : a;
    if (a && b) result = together(*a, *b);
  } else if (e.as<Not>() != nullptr) {
    if (const auto inner = condition(v[0], lane)) result = negated(*inner);
  } else if (e.as<Or>() != nullptr && varies(e)) {
    const std::optional<Conjunction> a = condition(v[0], lane), b = a ? condition(v[1], lane) : a;
    if (a && b) result = either(*a, *b);
  } else if (e.node_type() >= IRNodeType::EQ && e.node_type() <= IRNodeType::LE) {
    const std::optional<Affine> a = integer(v[0], lane), b = a ? integer(v[1], lane) : a;
    if (a && b) {
      const Affine gap = a->plus(*b, -1), or_equal = gap.plus({{}, -1});
      const bool is_order = e.node_type() >= IRNodeType::LT;
      if (is_order && fits(gap.plus({{}, kMostStep})) && fits(gap.plus({{}, -kMostStep})))
        result = is_negative(e.as<LT>() != nullptr ? gap : or_equal);
      if (!is_order && (gap.terms.empty() || (varies(e) && fits(gap))))
        result = e.as<EQ>() != nullptr ? vanishes(gap) : negated(vanishes(gap));
    }
  }
  return result || varies(e) ? result : Conjunction{e};
}

}  // namespace heddle::lower
