#include "dsl/ops/gradients/expressions/guard.h"

#include <algorithm>

#include "dsl/graph/reads.h"
#include "dsl/ir/intrinsics.h"

namespace heddle::autodiff {

using namespace ir;

namespace {

Expr chosen(const Condition& condition, const Expr& then_value, const Expr& else_value) {
  return condition.is_lazy ? if_then_else(condition.holds, then_value, else_value)
                           : Select::make(condition.holds, then_value, else_value);
}

bool is_lazy(const Guard& guard) {
  return std::any_of(guard.begin(), guard.end(), std::mem_fn(&Condition::is_lazy));
}

bool is_opposite(const Guard& a, const Guard& b) {
  return a.size() == 1 && b.size() == 1 && graph_equal(Not::make(a[0].holds), b[0].holds);
}

// Each choice makes a mask and slows the build, so conditions that need no protection are joined.
Guard with_fewer_levels(const Guard& guard) {
  Guard levels;
  for (const Condition& condition : guard) {
    bool is_protected = false;
    if (!levels.empty() && levels.back().is_lazy) {
      std::set<Expr, IRGraphDeepCompare> evaluated;
      replace(levels.back().holds, [&](const Expr& e) {
        evaluated.insert(e);
        return Call::as_intrinsic(e, {Call::if_then_else}) != nullptr ||
                       intrinsic_of(e) == Intrinsic::fold
                   ? e
                   : Expr();
      });
      replace(condition.holds, [&](const Expr& e) {
        if (evaluated.count(e) > 0) return e;
        is_protected = is_protected || graph::is_halide_read(e) || intrinsic_of(e);
        return Expr();
      });
    }
    // A mask that changes from lane to lane would slow a load that does not need it.
    if (levels.empty() || is_protected || levels.back().is_lazy != condition.is_lazy) {
      levels.push_back(condition);
    } else {
      levels.back().holds = both(levels.back().holds, condition.holds);
    }
  }
  return levels;
}

Guarded plus(Guarded a, Guarded b) {
  Guard common;
  while (!a.guard.empty() && !b.guard.empty() && graph_equal(a.guard[0].holds, b.guard[0].holds)) {
    common.push_back({a.guard[0].holds, a.guard[0].is_lazy || b.guard[0].is_lazy});
    a.guard.erase(a.guard.begin());
    b.guard.erase(b.guard.begin());
  }
  const bool reads_lazily = is_lazy(a.guard) || is_lazy(b.guard);
  if (is_opposite(b.guard, a.guard)) std::swap(a, b);
  if (is_opposite(a.guard, b.guard))
    return {common, chosen({a.guard[0].holds, reads_lazily}, a.value, b.value)};
  if (!a.guard.empty() && !b.guard.empty())
    common.push_back({holds(a.guard) || holds(b.guard), reads_lazily});
  return {common, or_zero(a) + or_zero(b)};
}

// Undefined unless `e` only chooses among zeros and values of that type.
Expr narrowed(Type type, const Expr& e) {
  if (is_const_zero(e)) return make_zero(type);
  const Values v = operands_of(e);
  if (e.as<Cast>() != nullptr) return v[0].type() == type ? v[0] : Expr();
  const bool is_lazy = Call::as_intrinsic(e, {Call::if_then_else}) != nullptr;
  if (!is_lazy && e.as<Select>() == nullptr) return {};
  const Expr a = narrowed(type, v[1]), b = a.defined() ? narrowed(type, v[2]) : a;
  return b.defined() ? chosen({v[0], is_lazy}, a, b) : b;
}

}  // namespace

Guard nested(Guard outer, const Guard& inner) {
  outer.insert(outer.end(), inner.begin(), inner.end());
  return outer;
}

Expr holds(const Guard& given) {
  const Guard guard = with_fewer_levels(given);
  Expr all = const_true();
  for (auto each = guard.rbegin(); each != guard.rend(); ++each) {
    const bool protects = each->is_lazy && !is_const_one(all);
    all = protects ? if_then_else(each->holds, all, const_false()) : both(each->holds, all);
  }
  return all;
}

Expr or_zero(const Guarded& guarded) {
  Expr value = guarded.value;
  const Guard guard = with_fewer_levels(guarded.guard);
  for (auto each = guard.rbegin(); each != guard.rend(); ++each)
    value = chosen(*each, value, make_zero(value.type()));
  return value;
}

Guarded sum_of(const std::vector<Guarded>& terms) {
  Guarded total = terms.at(0);
  for (size_t i = 1; i < terms.size(); ++i) total = plus(total, terms[i]);
  return total;
}

Guarded changed(const Guarded& guarded, const ExprRule& change) {
  Values all;
  for (const Condition& condition : guarded.guard) all.push_back(condition.holds);
  all.push_back(guarded.value);
  all = operands_of(change(bundle_of(all)));
  Guarded result{guarded.guard, all.back()};
  for (size_t i = 0; i < result.guard.size(); ++i) result.guard[i].holds = all[i];
  return result;
}

Type gradient_type(Type type) {
  return type == f64 ? f64 : f32;
}

Expr widened(const Expr& e) {
  return heddle::cast(gradient_type(e.type()), e);
}

Type exact_type(const Expr& e) {
  for (const Type type : {bf16, f16}) {
    if (e.type() == f32 && !is_const(e) && narrowed(type, e).defined()) return type;
  }
  return e.type();
}

Expr converted_to(Type type, const Expr& e) {
  const Expr narrow = type.bits() == 16 ? narrowed(type, e) : Expr();
  return narrow.defined() ? narrow : heddle::cast(type, e);
}

Expr wide_read(const Tensor& tensor, const Index& index) {
  return widened(tensor(index));
}

}  // namespace heddle::autodiff
