#include "dsl/lower/halide/seal.h"

#include <algorithm>
#include <cmath>

#include "dsl/graph/definitions.h"
#include "dsl/ir/intrinsics.h"
#include "dsl/lower/halide/primitives.h"

namespace heddle::lower {
namespace {

// Room for the lanes of a vector, and for the 1 by which Halide turns <= into <.
constexpr double kHeadroom = 256;

// Halide has no rule for these but to see that two are the same.
bool is_opaque(const Call& call) {
  if (call.is_intrinsic()) return !call.is_pure();
  return !ends_with(call.name, "_f16") && !ends_with(call.name, "_f32") &&
         !ends_with(call.name, "_f64");
}

bool changes_nothing(const Expr& e) {
  if (e.type().is_float()) return false;
  if (e.as<Add>() != nullptr || e.as<Sub>() != nullptr) return is_const_zero(operands_of(e)[1]);
  return (e.as<Mul>() != nullptr || e.as<Div>() != nullptr) && is_const_one(operands_of(e)[1]);
}

// A shift or a mask by a constant, as the arithmetic that bounds and vectors can follow.
Expr as_arithmetic(const Expr& e) {
  const auto* call = e.as<Call>();
  if (call == nullptr || call->args.size() != 2 || !is_index_type(e.type())) return e;
  const Expr& a = call->args[0];
  const int64_t b = constant_value(call->args[1]).value_or(-1);
  if (call->is_intrinsic(Call::bitwise_and) && b < INT32_MAX && is_power_of_two(b + 1))
    return a % make_const(a.type(), b + 1);
  if (b < 0 || b > 30) return e;
  if (call->is_intrinsic(Call::shift_left)) return a * make_const(a.type(), 1 << b);
  return call->is_intrinsic(Call::shift_right) ? a / make_const(a.type(), 1 << b) : e;
}

// a - (-b) rises with b. It appears wherever a negated coordinate is put into a difference.
Expr without_double_minus(const Expr& e) {
  const auto* outer = e.as<Sub>();
  const auto* inner = outer != nullptr && is_index_type(e.type()) ? outer->b.as<Sub>() : nullptr;
  return inner != nullptr && is_const_zero(inner->a) ? Add::make(outer->a, inner->b) : e;
}

// The product of the constants by which a stage divides its fused loops to find `loop`.
double divisors_of(const Stage& stage, int loop) {
  for (const Relation& r : stage.relations) {
    if (r.is_split && r.whole == loop) return divisors_of(stage, r.outer);
    if (r.is_split || (r.outer != loop && r.inner != loop)) continue;
    const int64_t divisor = constant_value(stage.loops[r.inner].extent).value_or(1);
    return divisors_of(stage, r.whole) * static_cast<double>(r.outer == loop ? divisor : 1);
  }
  return 1;
}

// How far `loop` moves with one step of the outermost loop that is split from it.
double step_of(const Stage& stage, int loop) {
  for (const Relation& r : stage.relations) {
    if (r.is_split ? r.whole != loop : r.outer != loop && r.inner != loop) continue;
    const int other = r.is_split || r.outer == loop ? r.inner : r.outer;
    const std::optional<int64_t> extent = constant_value(stage.loops[other].extent);
    if (r.is_split) return static_cast<double>(extent.value_or(1)) * step_of(stage, r.outer);
    return extent == 1 ? step_of(stage, r.whole) : 1;
  }
  return 1;
}

}  // namespace

Sealer::Solving Sealer::Solving::beside(const Solving& other) const {
  return {axes | other.axes,
          divided_axes | other.divided_axes,
          slope + other.slope,
          std::max(stretch, other.stretch),
          std::max(loop_divisors, other.loop_divisors),
          std::max(coefficient, other.coefficient),
          std::max(waiting_coefficient, other.waiting_coefficient),
          waiting_dividends.or_else(other.waiting_dividends),
          descends || other.descends,
          divides_a_descent || other.divides_a_descent,
          has_product || other.has_product};
}

double Sealer::Solving::stretch_of(const Solving& other) const {
  return (divided_axes & other.axes) != 0 ? std::max(stretch, 1.0) * loop_divisors : 1;
}

Sealer::Reach Sealer::Reach::operator+(const Reach& other) const {
  Reach sum{above + other.above,
            below + other.below,
            constants + other.constants,
            std::max(divisors, other.divisors),
            dividends.or_else(other.dividends),
            solving.beside(other.solving)};
  if ((solving.axes & other.solving.axes) == 0) return sum;
  const bool waits = sum.below.is_zero();
  double& coefficient = waits ? sum.solving.waiting_coefficient : sum.solving.coefficient;
  Magnitude& multiplied = waits ? sum.solving.waiting_dividends : sum.dividends;
  for (const auto& [first, second] : {std::pair{this, &other}, {&other, this}}) {
    const double stretch = first->solving.stretch_of(second->solving);
    coefficient = std::max(coefficient, first->solving.slope + second->solving.slope * stretch);
    if (stretch > 1) multiplied = multiplied + second->above.or_else(second->below) * stretch;
  }
  return sum;
}

Sealer::Reach Sealer::Reach::operator-() const {
  Reach negated{below, above, constants, divisors, dividends, solving};
  negated.solving.descends = solving.descends || varies();
  return negated;
}

Sealer::Reach Sealer::Reach::operator*(const Reach& other) const {
  const auto constant_size = [](const Reach& reach) {
    const Magnitude size = reach.above + reach.below;
    return size.is_constant() ? size.most() : 1;
  };
  Solving product = solving.beside(other.solving);
  for (const Reach* factor : {this, &other})
    product.descends = product.descends || (!factor->varies() && !factor->below.is_zero());
  product.has_product = product.has_product || (varies() && other.varies());
  if (solving.axes == 0 || other.solving.axes == 0) {
    const double factor = std::max(constant_size(solving.axes == 0 ? *this : other), 1.0);
    product.slope *= factor;
    product.coefficient *= factor;
    product.waiting_coefficient *= factor;
    product.waiting_dividends = product.waiting_dividends * factor;
    product.stretch /= factor;
  }
  return {above * other.above + below * other.below,
          above * other.below + below * other.above,
          std::min(constants * constant_size(other), other.constants * constant_size(*this)),
          std::max(divisors, other.divisors),
          dividends.or_else(other.dividends),
          product};
}

Sealer::Reach Sealer::Reach::or_else(const Reach& other) const {
  return {above.or_else(other.above),           below.or_else(other.below),
          std::max(constants, other.constants), std::max(divisors, other.divisors),
          dividends.or_else(other.dividends),   solving.beside(other.solving)};
}

Sealer::Sealer(Variant& variant, const Stage& stage) : variant_(&variant) {
  const Node& node = *stage.definition;
  const Stage& root = variant.graph().root_of(stage);
  // Where a stage inside has one element along an axis, a coordinate of the root stands for that.
  double of_root = 1;
  for (size_t axis = 0; &root != &stage && axis < root.definition->axes.size(); ++axis)
    of_root = std::max(of_root, divisors_of(root, static_cast<int>(axis)));
  for (int axis = 0; axis < static_cast<int>(node.axes.size()); ++axis) {
    const double divisors = divisors_of(stage, axis) * (stage.loops[axis].reduces ? 1 : of_root);
    // The row of a fused loop is a quotient, though no division was written.
    const uint32_t bit = 1U << axis, if_divided = divisors > 1 ? bit : 0;
    axes_[node.axes[axis].name()] = {bound_on(node.domain[axis]),
                                     0,
                                     0,
                                     divisors,
                                     divisors > 1 ? static_cast<double>(kNarrowLimit) : 0,
                                     {bit, if_divided, step_of(stage, axis), 1, divisors}};
  }
}

// Sizes that differ by a constant share their bound's symbolic part.
Magnitude Sealer::bound_on(const Expr& size) {
  if (const auto constant = constant_value(size)) return static_cast<double>(*constant);
  if (const auto* conversion = size.as<Cast>()) return bound_on(conversion->value);
  const std::vector<Expr> v = operands_of(size);
  if (size.as<Add>() != nullptr && is_const(v[1])) return bound_on(v[0]) + bound_on(v[1]);
  const bool is_size = size.as<Variable>() != nullptr && !is_scalar_argument(size);
  return {is_size ? wide(size) : max(wide(size), 0), INT32_MAX};
}

bool Sealer::is_scalar_argument(const Expr& e) const {
  return variant_ != nullptr && variant_->is_scalar_argument(e.as<Variable>());
}

bool Sealer::is_host_value(const Expr& e) const {
  return variant_ != nullptr && variant_->host().can_evaluate(e);
}

Expr Sealer::sealed(const Expr& e, Use use) {
  // What is finished is hidden from in_primitives, which would define its operations once more.
  Substitution parts;
  const Expr outline = replace(e, [&](const Expr& node) {
    if (!is_finished(node) || operands_of(node).empty()) return Expr();
    const std::string name = cat("finished.", parts.size());
    parts[name] = node;
    return variable(name, node.type());
  });
  Result result = visit(
      with_values(in_primitives(with_signed_zeros(substitute_in_all_lets(outline))), parts), use);
  // A mask may yet choose between two values, such as a term and its reducer's identity.
  if (use == Use::value) result = as_side_of_select(result);
  finished_.emplace(result.expr, result);
  return result.expr;
}

Expr Sealer::trusted(const Expr& e) {
  finished_.emplace(e, Result{e});
  return e;
}

bool Sealer::is_nonnegative(const Expr& sealed) const {
  const Expr e = opened(sealed);
  const std::vector<Expr> v = operands_of(e);
  if (e.as<Max>() != nullptr) return is_nonnegative(v[1]) || is_nonnegative(v[0]);
  if (e.as<Select>() != nullptr) return is_nonnegative(v[1]) && is_nonnegative(v[2]);
  const std::optional<Reach> reach = v.empty() ? of_leaf(e).reach : std::nullopt;
  return reach && reach->below.is_zero();
}

Sealer::Result Sealer::visit(const Expr& e, Use use) {
  if (operands_of(e).empty()) return of_leaf(e);
  for (const auto* known : {&finished_, &visited_[static_cast<int>(use)]}) {
    if (const auto found = known->find(e); found != known->end()) return found->second;
  }
  const Result result = of_operation(e, use);
  return visited_[static_cast<int>(use)][e] = result;
}

// Halide turns select(c, x + a, b) into select(c, x, b - a) + a, so b - a must not overflow.
Sealer::Result Sealer::as_side_of_select(const Result& side) {
  const Type type = side.expr.type();
  if (!side.reach || side.reach->constants < std::ldexp(1, type.bits() - 2)) return side;
  return {seal(Cast::make(type, side.expr))};
}

Sealer::Result Sealer::of_leaf(const Expr& e) const {
  if (!is_index_type(e.type())) return {e};
  if (const auto* literal = e.as<IntImm>()) {
    const auto value = static_cast<double>(literal->value);
    return {e, Reach{value, -value, std::abs(value)}};
  }
  const auto* var = e.as<Variable>();
  if (var == nullptr || variant_ == nullptr) return {e};
  if (const auto axis = axes_.find(var->name); axis != axes_.end()) return {e, axis->second};
  if (!var->param.defined()) return {e};
  const double most = std::ldexp(1, e.type().bits() - 1);
  if (!is_scalar_argument(e)) return {e, Reach{{wide(e), INT32_MAX}, 0}};
  const Magnitude size = Magnitude::of_scalar(max(wide(e), -wide(e)), most);
  return {e, Reach{size, size}};
}

Sealer::Result Sealer::of_operation(const Expr& given, Use use) {
  const auto* call = given.as<Call>();
  const bool is_left_alone = call != nullptr && is_opaque(*call);
  const auto visit_operands = [&](const Expr& e) {
    std::vector<Result> results;
    for (const Expr& operand : operands_of(e)) {
      // Which side a select takes does not bear on Halide's bounds.
      const bool is_condition = use == Use::region && operand.type().is_bool();
      results.push_back(visit(operand, is_left_alone  ? Use::value
                                       : is_condition ? Use::address
                                                      : use));
      if (e.as<Select>() != nullptr) results.back() = as_side_of_select(results.back());
    }
    return results;
  };
  const auto rebuilt = [](const Expr& e, const std::vector<Result>& operands) {
    std::vector<Expr> exprs;
    for (const Result& operand : operands) exprs.push_back(operand.expr);
    return with_operands(e, exprs);
  };

  const Expr e = without_double_minus(as_arithmetic(given));
  const std::vector<Result> operands = visit_operands(e);
  if (const auto reach = reach_of(e, operands, use)) {
    // Its dividend bounds a quotient so loosely that a guard on that would fail for plain sizes.
    const bool is_loose = e.as<Div>() != nullptr && !is_const(operands[1].expr) &&
                          !is_host_value(e) && !operands[0].reach->above.is_one_size();
    return {rebuilt(e, operands), e.type().is_bool() || is_loose ? std::nullopt : reach};
  }
  const bool is_logic = e.node_type() >= IRNodeType::And && e.node_type() <= IRNodeType::Select;
  const Expr same = rebuilt(given, visit_operands(given));
  if (is_logic || is_left_alone) return {same};
  return changes_nothing(same) ? operands[0] : Result{seal(same)};
}

// Nothing if the operation must be sealed.
std::optional<Sealer::Reach> Sealer::reach_of(const Expr& e, const std::vector<Result>& operands,
                                              Use use) {
  const Result& last = operands.back();
  const Result& first = operands[e.as<Select>() != nullptr ? 1 : 0];
  const Type type = e.type().is_bool() ? last.expr.type() : e.type();
  if (!is_index_type(type)) return std::nullopt;
  constexpr uint32_t kAxesOfACondition = ~0U;  // which are not followed
  if (e.as<Cast>() != nullptr && last.expr.type().is_bool())
    return Reach{1, 0, 1, 1, 0, {kAxesOfACondition}};
  if (!first.reach || !last.reach) return std::nullopt;
  const Reach& a = *first.reach;
  const Reach& b = *last.reach;
  if (use != Use::region && is_solved_wrongly(e, a.solving, b.solving)) return std::nullopt;
  if (e.as<Mod>() != nullptr && !rest_fits(e, a, use)) return std::nullopt;
  const auto if_it_fits = [&](const std::optional<Reach>& reach) {
    return reach && fits(*reach, type, use) ? reach : std::nullopt;
  };
  switch (e.node_type()) {
    case IRNodeType::Cast: return type.bits() == 64 ? a : if_it_fits(a);
    case IRNodeType::Add: return if_it_fits(a + b);
    case IRNodeType::Sub: return if_it_fits(a + -b);
    case IRNodeType::Mul: return if_it_fits(a * b);
    case IRNodeType::Div:
    case IRNodeType::Mod:
      return fits(a, type, use) ? if_it_fits(reach_of_division(e, a, b)) : std::nullopt;
    case IRNodeType::Select: {
      Reach either = a.or_else(b);
      either.constants = a.constants + b.constants;
      either.solving.axes = kAxesOfACondition;
      return if_it_fits(either);
    }
    case IRNodeType::Min:
    case IRNodeType::Max:
    case IRNodeType::EQ:
    case IRNodeType::NE:
    case IRNodeType::LT:
    case IRNodeType::LE: {
      // A scalar is often INT32_MAX, for no limit, and such a call should not fail a guard.
      const bool is_limit = is_scalar_argument(first.expr) || is_scalar_argument(last.expr);
      return fits(a + -b, type, is_limit && use == Use::address ? Use::value : use)
                 ? std::optional(a.or_else(b))
                 : std::nullopt;
    }
    default: break;
  }
  const bool is_bitwise = Call::as_intrinsic(e, {Call::bitwise_and, Call::bitwise_or,
                                                 Call::bitwise_xor, Call::bitwise_not}) != nullptr;
  if (!is_bitwise || use != Use::region) return std::nullopt;
  const Reach sum = a + b + Reach{1, 1, 1};
  return if_it_fits(sum + -sum + sum + -sum);
}

bool Sealer::is_solved_wrongly(const Expr& e, const Solving& a, const Solving& b) {
  const bool share_an_axis = (a.axes & b.axes) != 0;
  const Solving both = a.beside(b);
  // It divides an equation by the axis's coefficient, even one that has cancelled to 0.
  if (e.as<EQ>() != nullptr || e.as<NE>() != nullptr)
    return share_an_axis || (both.axes != 0 && both.has_product);
  const bool is_sum = e.as<Add>() != nullptr || e.as<Sub>() != nullptr;
  return (is_sum || e.type().is_bool()) && share_an_axis && both.divides_a_descent;
}

// Halide makes a dividend's negative constants positive: (i * -2) % d becomes (i * (d - 2)) % d.
bool Sealer::rest_fits(const Expr& remainder, const Reach& dividend, Use use) {
  const auto divisor = static_cast<double>(constant_value(operands_of(remainder)[1]).value_or(0));
  const bool descends = dividend.solving.descends;
  if (divisor <= 0 || (!descends && dividend.below.is_zero())) return true;
  const Magnitude size = dividend.above.or_else(dividend.below) * (descends ? divisor : 1);
  return fits({size + std::max(divisor - kHeadroom, 0.0), 0}, remainder.type(), use);
}

std::optional<Sealer::Reach> Sealer::reach_of_division(const Expr& e, const Reach& a,
                                                       const Reach& b) const {
  const auto divisor = constant_value(operands_of(e)[1]);
  if (divisor && *divisor <= 0) return std::nullopt;
  if (e.as<Mod>() != nullptr) {
    // Halide drops a remainder that changes nothing, which lets the dividend's constants out.
    const double constants = std::min(a.constants, static_cast<double>(divisor.value_or(0)));
    return Reach{b.above.or_else(b.below), 0, constants, a.divisors, 0, a.solving};
  }
  const Magnitude size = a.above.or_else(a.below);
  if (divisor) {
    const auto part = 1 / static_cast<double>(*divisor);
    Solving solving = a.solving;
    solving.divided_axes = solving.axes;
    solving.divides_a_descent = solving.descends;
    solving.stretch = std::max(solving.stretch, 1.0) / part;
    // The 1 counts the quotient's coefficient in full, however great the divisor.
    return Reach{a.above * part + 1,        a.below.is_zero() ? a.below : a.below * part + 1,
                 a.constants * part,        a.divisors / part,
                 a.dividends.or_else(size), solving};
  }
  const bool is_nonnegative = a.below.is_zero() && b.below.is_zero();
  if (is_nonnegative) return Reach{is_host_value(e) ? Magnitude(wide(e), size.most()) : size, 0};
  const Magnitude own = is_host_value(e) ? Magnitude(max(wide(e), -wide(e)), size.most()) : size;
  return Reach{own, own};
}

bool Sealer::fits(const Reach& reach, Type type, Use use) {
  const double limit = type.bits() == 32 ? INT32_MAX : 0x1p62 + 0x1p61;
  const Solving& solving = reach.solving;
  const bool is_solved = !reach.below.is_zero();
  if (std::max(solving.coefficient, is_solved ? solving.waiting_coefficient : 0) > limit)
    return false;
  const Magnitude dividends = reach.dividends + (is_solved ? solving.waiting_dividends : 0);
  std::vector<Magnitude> to_guard;
  for (const Magnitude& part :
       {reach.above, reach.below, dividends + reach.constants * reach.divisors}) {
    const Magnitude size = part + kHeadroom;
    if (size.most() <= limit) continue;
    // No guard helps here, since Halide would add up the coefficients.
    if (size.at_ones() > limit) return false;
    // A value is worth a guard only to be the same expression as an address.
    const bool is_worth_it = use != Use::value || (!size.has_scalar() && variant_->is_narrow());
    if (use != Use::region && !(is_worth_it && variant_->may_assume_small(size))) return false;
    to_guard.push_back(size);
  }
  for (const Magnitude& size : to_guard) variant_->require_at_most(size, limit);
  return true;
}

TracedReducer sealed_reducer(const Node& node) {
  if (const std::vector<Tensor> read = tensors_in(node.reducer()->combining()); !read.empty()) {
    refuse(node.name(), ": its reducer reads ", read[0].name(),
           ", but threads combine states with no load of their own; read it in the term, or in a "
           "later stage");
  }
  Sealer sealer;
  return node.reducer()->with_each([&](const Expr& root) {
    const Expr eager = rewrite(root, [](const Expr& e) {
      if (Call::as_tag(e) != nullptr || Call::as_intrinsic(e, {Call::unsafe_promise_clamped}))
        return e.as<Call>()->args[0];
      const Call* lazy = Call::as_intrinsic(e, {Call::if_then_else});
      return lazy != nullptr ? select(lazy->args[0], lazy->args[1], lazy->args[2]) : Expr();
    });
    return sealer.sealed(eager, Use::value);
  });
}

bool is_sure(const Expr& comparison, const Expr& or_else) {
  int unknowns = 0;
  const ExprRule outline = [&](const Expr& e) {
    const Expr operation = opened(e);
    if (operation.same_as(e) && e.as<Call>() == nullptr) return Expr();
    if (operation.as<Min>() != nullptr || operation.as<Max>() != nullptr)
      return replace(operation, outline);
    return variable(cat("unknown.", unknowns++), e.type());
  };
  return can_prove(replace(comparison, outline) || or_else);
}

}  // namespace heddle::lower
