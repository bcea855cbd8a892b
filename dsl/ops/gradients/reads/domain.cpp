#include "dsl/ops/gradients/reads/domain.h"

#include <algorithm>
#include <cmath>

#include "dsl/graph/reads.h"
#include "dsl/ir/host_values.h"
#include "dsl/ir/intervals.h"

namespace heddle::autodiff {

using namespace ir;

namespace {

bool is_promise(const Expr& e) {
  return Call::as_intrinsic(e, {Call::unsafe_promise_clamped}) != nullptr;
}

// Index arithmetic in `type`. `whole` converts each integer variable, and may take larger parts.
Expr converted(const Expr& root, Type type, const ExprRule& whole) {
  std::map<Expr, Expr, Halide::ExprCompare> done;
  const ExprRule convert = [&](const Expr& e) -> Expr {
    if (const auto known = done.find(e); known != done.end()) return known->second;
    Values v = operands_of(e);
    if (v.empty() && e.type().is_bool()) return e;
    if (const auto* literal = e.as<IntImm>()) return make_const(type, literal->value);
    if (Expr taken = e.type().is_bool() ? Expr() : whole(e); taken.defined()) return taken;
    for (Expr& operand : v) operand = convert(operand);
    if (e.as<Cast>() != nullptr) return done[e] = cast(type, v[0]);
    return done[e] = v.size() == 3 ? Select::make(v[0], v[1], v[2]) : with_operands(e, v);
  };
  return convert(without_promises(root));
}

// With every variable an i64, no cast stops Halide's simplifier.
Expr for_proofs(const Expr& e) {
  return converted(e, i64, [](const Expr& part) {
    const auto* var = part.as<Variable>();
    return var != nullptr ? variable(var->name, i64) : Expr();
  });
}

Interval bounds_in(const Expr& e, const Domain& domain) {
  Scope<Interval> scope;
  for (const Axis& axis : domain) {
    const bool is_known = is_index_arithmetic(axis.extent);
    scope.push(axis.var.name(), Interval(make_zero(i64), is_known ? for_proofs(axis.extent) - 1
                                                                  : make_const(i64, INT32_MAX)));
  }
  return bounds_of(simplify(for_proofs(e)), scope);
}

// A domain with a point has no empty axis.
bool is_sure(const Expr& condition, const Domain& domain) {
  Scope<Interval> sizes;
  for (const Axis& axis : domain) {
    if (const auto* size = axis.extent.as<Variable>())
      sizes.push(size->name, Interval(make_one(i64), make_const(i64, INT32_MAX)));
  }
  return is_const_one(simplify(substitute_in_all_lets(condition), true, sizes));
}

}  // namespace

Domain domain_of(const Shape& shape) {
  return domain_of(std::vector<Halide::Var>(shape.size()), shape);
}

Domain domain_of(const std::vector<Halide::Var>& axes, const Shape& shape) {
  Domain domain;
  for (size_t axis = 0; axis < axes.size(); ++axis)
    domain.push_back({axes[axis], folded(heddle::cast(i32, shape[axis]))});
  return domain;
}

Domain in_memory_order(Domain domain, const Layout& layout) {
  const Domain given = domain;
  for (size_t axis = 0; axis < layout.size(); ++axis) domain[axis] = given[layout[axis]];
  return domain;
}

Domain joined(Domain first, const Domain& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Shape extents_of(const Domain& domain) {
  Shape shape;
  for (const Axis& axis : domain) shape.push_back(axis.extent);
  return shape;
}

Index coordinates_of(const Domain& domain) {
  Index index;
  for (const Axis& axis : domain) index.emplace_back(axis.var);
  return index;
}

int axis_of(const Expr& e, const Domain& domain) {
  const auto* var = e.as<Variable>();
  for (size_t axis = 0; var != nullptr && axis < domain.size(); ++axis) {
    if (domain[axis].var.name() == var->name) return static_cast<int>(axis);
  }
  return -1;
}

bool moves_with(const Expr& e, const Axis& axis) {
  return uses(e, axis.var.name());
}

bool moves_with(const Expr& e, const Domain& domain) {
  return contains<Variable>(e, [&](const Variable* var) { return axis_of(var, domain) >= 0; });
}

Values at_point(const Values& values, const Domain& domain, const Index& point) {
  Substitution coordinates;
  for (size_t axis = 0; axis < domain.size(); ++axis)
    coordinates[domain[axis].var.name()] = point[axis];
  return operands_of(with_values(bundle_of(values), coordinates));
}

Expr without_promises(const Expr& root) {
  return rewrite(root, [](const Expr& e) {
    return is_promise(e) || Call::as_tag(e) != nullptr ? e.as<Call>()->args[0] : Expr();
  });
}

Expr with_reads_promised(const Expr& root, const Domain& domain) {
  const bool has_choices =
      contains<Call>(root, [](const Call* call) { return call->is_intrinsic(Call::if_then_else); });
  // The default schedule looks for coordinates that are just an axis, so those stay if they can.
  const auto is_plain = [&](const Expr& coordinate, const Expr& size) {
    const int axis = axis_of(coordinate, domain);
    if (axis < 0 && !is_const(coordinate)) return is_promise(coordinate);
    return !has_choices || (axis >= 0 && graph_equal(domain[axis].extent, size)) ||
           known_value(axis >= 0 ? domain[axis].extent <= size
                                 : coordinate >= 0 && coordinate < size) == 1;
  };
  return rewrite(root, [&](const Expr& e) {
    std::optional<graph::Read> read = graph::as_read(e);
    if (!read) return Expr();
    for (int axis = 0; axis < read->tensor.rank(); ++axis) {
      Expr& coordinate = read->index[axis];
      const Expr size = read->tensor.size(axis);
      if (!is_plain(coordinate, size))
        coordinate = Halide::unsafe_promise_clamped(coordinate, 0, folded(size - 1));
    }
    return graph::read_of(read->tensor, read->index);
  });
}

Tensor map_over(const std::string& name, const Domain& domain, const Expr& element,
                const Layout& layout, const std::vector<Requirement>& requirements) {
  const Expr promised = with_reads_promised(element, domain);
  const auto at = [&](const Index& i) { return at_point({promised}, domain, i)[0]; };
  return compute(name, extents_of(domain), at, layout, requirements);
}

Tensor sum_over(const std::string& name, const Domain& kept, const Domain& summed, const Expr& term,
                const Layout& layout) {
  const Domain all = joined(kept, summed);
  const Expr promised = with_reads_promised(term, all);
  const auto at = [&](const Index& i) { return at_point({promised}, all, i)[0]; };
  return reduce(name, extents_of(kept), extents_of(summed), Reducer::sum(), at, layout);
}

std::vector<Tensor> sums_over(const std::string& name, const Domain& kept, const Domain& summed,
                              const Values& terms) {
  const Domain all = joined(kept, summed);
  const Values promised = operands_of(with_reads_promised(bundle_of(terms), all));
  const auto at = [&](const Index& i) { return at_point(promised, all, i); };
  return reduce(name, extents_of(kept), extents_of(summed), adding(terms.size(), terms[0].type()),
                at);
}

TupleReducer adding(size_t count, Type type) {
  TupleReducer reducer;
  reducer.identity = [=](const std::vector<Type>&) { return Values(count, make_zero(type)); };
  reducer.combine = [](Values a, const Values& b) {
    for (size_t i = 0; i < a.size(); ++i) a[i] += b[i];
    return a;
  };
  return reducer;
}

bool is_index_arithmetic(const Expr& root) {
  bool is_it = true;
  walk(without_promises(root),
       [&](const Expr& e) {
         const bool is_choice = Call::as_intrinsic(e, {Call::if_then_else}) != nullptr;
         const bool tests_for_zero = e.as<Cast>() != nullptr && e.type().is_bool();
         is_it = is_it && (e.type() == i32 || e.type() == i64 || e.type().is_bool()) &&
                 !tests_for_zero && (e.as<Call>() == nullptr || is_choice) &&
                 e.as<Reinterpret>() == nullptr;
       },
       {});
  return is_it;
}

Expr retyped(const Expr& e, Type type) {
  return converted(e, type, [&](const Expr& part) {
    if (part.as<Variable>() != nullptr) return cast(type, part);
    return depends_on_parameters_only(part) ? folded(cast(type, part)) : Expr();
  });
}

bool may_wrap(const Expr& root, const Domain& domain) {
  constexpr double kUnknown = 1 << 15;
  std::map<Expr, double, Halide::ExprCompare> magnitudes;
  bool wraps = false;
  const std::function<double(const Expr&)> magnitude = [&](const Expr& e) {
    if (const auto known = magnitudes.find(e); known != magnitudes.end()) return known->second;
    const int axis = axis_of(e, domain);
    const std::optional<int64_t> value = known_value(axis >= 0 ? domain[axis].extent : e);
    if (value) return std::abs(static_cast<double>(*value));
    if (!moves_with(e, domain) || axis >= 0) return kUnknown;
    const bool multiplies = e.as<Mul>() != nullptr;
    double most = multiplies ? 1 : 0;
    for (const Expr& operand : operands_of(e))
      most = multiplies ? most * magnitude(operand) : std::max(most, magnitude(operand));
    wraps = wraps || (multiplies && most > std::ldexp(1, e.type().bits() - 1));
    return magnitudes[e] = most;
  };
  magnitude(without_promises(root));
  return wraps;
}

Expr excess_of(const Expr& condition) {
  const Expr e = without_promises(condition);
  if (!is_index_arithmetic(e)) return {};
  if (const auto* opposite = e.as<Not>()) {
    const Expr excess = excess_of(opposite->a);
    return excess.defined() ? -1 - excess : excess;
  }
  const Values v = operands_of(e);
  if (v.size() != 2 || v[0].type().is_bool()) return {};
  const Expr a = retyped(v[0], i64), b = retyped(v[1], i64);
  switch (e.node_type()) {
    case IRNodeType::LT: return b - a - 1;
    case IRNodeType::LE: return b - a;
    case IRNodeType::GT: return a - b - 1;
    case IRNodeType::GE: return a - b;
    default: return {};
  }
}

std::optional<int64_t> constant_in(const Expr& e) {
  return is_index_arithmetic(e) ? as_const_int(simplify(for_proofs(e))) : std::nullopt;
}

std::optional<bool> decided(const Expr& condition, const Domain& domain) {
  if (!is_index_arithmetic(condition) || may_wrap(condition, domain)) return std::nullopt;
  const Expr plain = simplify(for_proofs(condition));
  if (is_const(plain)) return is_const_one(plain);
  const auto* equality = condition.as<EQ>();
  if (equality != nullptr && !equality->a.type().is_bool()) {
    const auto at_most = decided(equality->a <= equality->b, domain);
    const auto at_least = decided(equality->a >= equality->b, domain);
    if (at_most == false || at_least == false) return false;
    return at_most && at_least ? std::optional(true) : std::nullopt;
  }
  const Expr excess = excess_of(condition);
  if (!excess.defined()) return std::nullopt;
  const Interval range = bounds_in(excess, domain);
  if (range.has_lower_bound() && is_sure(range.min >= 0, domain)) return true;
  if (range.has_upper_bound() && is_sure(range.max < 0, domain)) return false;
  return std::nullopt;
}

std::optional<Guard> tidied(const Guard& guard, const Domain& domain) {
  Guard kept;
  for (const auto& [whole, is_lazy] : guard) {
    for (const Expr& part : conjuncts(whole)) {
      const std::optional<bool> value = decided(part, domain);
      if (value == false) return std::nullopt;
      if (value) continue;
      const auto is_it = [&](const Condition& other) { return graph_equal(other.holds, part); };
      const auto twin = std::find_if(kept.begin(), kept.end(), is_it);
      if (twin != kept.end()) twin->is_lazy = twin->is_lazy || is_lazy;
      if (twin == kept.end()) kept.push_back({part, is_lazy});
    }
  }
  return kept;
}

}  // namespace heddle::autodiff
