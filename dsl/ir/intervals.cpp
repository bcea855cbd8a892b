#include "dsl/ir/intervals.h"

#include "dsl/ir/host_values.h"
#include "dsl/ir/sealed.h"
#include "dsl/ir/steps.h"

namespace heddle::ir {
namespace {

// A part whose bounds are known becomes a variable that has them.
class Bounder {
 public:
  explicit Bounder(const Scope<Interval>& given) : given_(given) {
    scope_.set_containing_scope(&given);
  }

  Interval of_whole(const Expr& e) {
    return of(
        with_shared_named(e, [&](const Expr& part) { return within(of(part), part.type()); }));
  }

 private:
  Interval of(const Expr& e) {
    return plain(rewrite(e, [&](const Expr& part) { return tighter(part); }));
  }

  Interval plain(const Expr& e) const { return bounds_of_expr_in_scope(e, scope_); }

  Expr within(const Interval& range, Type type) {
    const std::string name = cat("part.", parts_++);
    scope_.push(name, range);
    return variable(name, type);
  }

  Expr tighter(const Expr& e) {
    if (!is_index_type(e.type())) return {};
    if (const auto* rest = e.as<Mod>()) return of_remainder(*rest);
    if (Call::as_intrinsic(e, {Call::bitwise_xor, Call::bitwise_or}) == nullptr) return {};
    const std::vector<Expr> v = operands_of(e);
    const int64_t first = span_of(v[0]);
    const int64_t second = span_of(v[1]);
    const int64_t span = std::min(first, second);
    if (span == INT64_MAX) return {};
    // The narrower side changes only the low bits of the other.
    const Expr step = make_const(e.type(), span);
    const Interval low(make_zero(e.type()), make_const(e.type(), span - 1));
    return v[first < second ? 1 : 0] / step * step + within(low, e.type());
  }

  // The least power of two below which `e` stays, if it is never negative.
  int64_t span_of(const Expr& e) const {
    const Interval range = plain(e);
    if (!range.is_bounded()) return INT64_MAX;
    const int64_t most = constant_value(simplify(range.max)).value_or(INT64_MAX);
    const bool is_small = constant_value(simplify(range.min)).value_or(-1) >= 0 && most < 1 << 30;
    return is_small ? next_power_of_two(most + 1) : INT64_MAX;
  }

  // A coordinate is at least its remainder, even by a divisor that stands for no limit.
  Expr of_remainder(const Mod& rest) {
    const auto* axis = rest.a.as<Variable>();
    if (axis == nullptr || !given_.contains(axis->name) || is_const(rest.b)) return {};
    const Interval dividend = given_.get(axis->name);
    if (!dividend.is_bounded() || !can_prove(dividend.min >= 0)) return {};
    const Interval range = plain(&rest);
    return within({make_zero(rest.type), Interval::make_min(range.max, dividend.max)}, rest.type);
  }

  const Scope<Interval>& given_;
  Scope<Interval> scope_;
  int parts_ = 0;
};

}  // namespace

Interval bounds_of(const Expr& e, const Scope<Interval>& scope) {
  return Bounder(scope).of_whole(e);
}

}  // namespace heddle::ir
