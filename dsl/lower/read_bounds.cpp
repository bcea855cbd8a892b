// Reads are checked on the definition, not the schedule. A kernel may then load without a test
// wherever its own coordinates are in range, and an error can speak of tensors and axes.
#include "dsl/lower/read_bounds.h"

#include "dsl/lower/definitions.h"
#include "dsl/lower/host_values.h"
#include "dsl/lower/ir.h"

namespace heddle::lower {
namespace {

class ReadBounds {
 public:
  explicit ReadBounds(const TensorNode& node) : node_(node) {}

  void check(const Expr& root, const Expr& condition) {
    replace(root, [&](const Expr& e) {
      if (const Call* lazy = Call::as_intrinsic(e, {Call::if_then_else})) {
        const Expr taken = without_data(lazy->args[0]);
        check(lazy->args[0], condition);
        check(lazy->args[1], condition && taken);
        check(lazy->args[2], condition && !taken);
        return e;
      }
      if (const auto read = as_read(e)) check(*read, simplify(condition));
      return Expr();
    });
  }

  std::vector<Requirement> requirements;

 private:
  // Anything read from memory, and any float, may have any value of its type.
  Expr without_data(const Expr& root) {
    return replace(root, [&](const Expr& e) {
      if (Call::as_tag(e) != nullptr) return without_data(e.as<Call>()->args[0]);
      const auto* call = e.as<Call>();
      const bool is_opaque = call != nullptr && !call->is_intrinsic();
      const std::vector<Expr> operands = operands_of(e);
      if (!is_opaque && (operands.empty() || !operands[0].type().is_float())) return Expr();
      return variable(cat("data.", unknowns_++), e.type());
    });
  }

  void check(const Read& read, const Expr& condition) {
    Scope<Interval> scope;
    Expr is_reached = const_true();
    for (size_t axis = 0; axis < node_.axes.size(); ++axis) {
      Interval range(0, node_.domain[axis] - 1);
      for (const Expr& part : conjuncts(condition)) {
        if (!depends_on(part, node_.axes[axis])) continue;
        const Interval allowed = solve_for_outer_interval(part, node_.axes[axis].name());
        if (allowed.has_lower_bound() && depends_on_parameters_only(allowed.min)) {
          range.min = max(range.min, allowed.min);
        }
        if (allowed.has_upper_bound() && depends_on_parameters_only(allowed.max)) {
          range.max = min(range.max, allowed.max);
        }
      }
      scope.push(node_.axes[axis].name(), range);
      is_reached = is_reached && range.min <= range.max;
    }
    for (const Expr& part : conjuncts(condition)) {
      if (depends_on_parameters_only(part)) is_reached = is_reached && part;
    }
    if (is_const_zero(simplify(is_reached))) return;
    const Tensor tensor = find_tensor(read.id).value();
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      check(tensor, axis, without_data(read.index[axis]), is_reached, scope);
    }
  }

  void check(const Tensor& tensor, int axis, const Expr& coordinate, const Expr& is_reached,
             Scope<Interval>& scope) {
    if (Call::as_intrinsic(coordinate, {Call::unsafe_promise_clamped}) != nullptr) return;
    for_each<Variable>(coordinate, [&](const Variable* var) {
      if (!var->param.defined() && !scope.contains(var->name)) {
        const bool is_small = var->type.bits() < 32;
        scope.push(var->name,
                   is_small ? Interval(var->type.min(), var->type.max()) : Interval::everything());
      }
    });
    const Interval range = bounds_of_expr_in_scope(coordinate, scope);
    const Expr first = range.is_bounded() ? host_form(range.min) : Expr();
    const Expr last = range.is_bounded() ? host_form(range.max) : Expr();
    if (!first.defined() || !last.defined()) {
      refuse(node_.name, " reads axis ", axis, " of ", tensor.name(),
             " at a position that nothing bounds; clamp it, or use read_or");
    }
    const Expr inside = !is_reached || (first >= 0 && last < tensor.size(axis));
    if (is_const_one(simplify(inside))) return;
    requirements.push_back({inside,
                            cat(node_.name, " reads positions {} to {} on axis ", axis, " of ",
                                tensor.name(), ", whose size is {}"),
                            {first, last, tensor.size(axis)}});
    check_now(requirements.back());
  }

  static Expr host_form(const Expr& bound) {
    for (const Expr& form :
         {substitute_in_all_lets(simplify(bound)), substitute_in_all_lets(bound)}) {
      if (depends_on_parameters_only(form)) return form;
    }
    return {};
  }

  const TensorNode& node_;
  int unknowns_ = 0;
};

}  // namespace

std::vector<Requirement> read_requirements(const TensorNode& node) {
  ReadBounds bounds(node);
  bounds.check(node.body, const_true());
  return bounds.requirements;
}

}  // namespace heddle::lower
