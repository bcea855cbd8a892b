// Reads are checked on the definition, not the schedule. A kernel may then load without a test
// wherever its own coordinates are in range, and an error can speak of tensors and axes.
#include "dsl/graph/bounds/read_bounds.h"

#include "dsl/graph/bounds/overflow.h"
#include "dsl/graph/definitions.h"
#include "dsl/ir/host_values.h"
#include "dsl/ir/intervals.h"
#include "dsl/ir/sealed.h"

namespace heddle::graph {

using namespace ir;

namespace {

// Whether it compares a coordinate with a size, as in select(i < half, i + half, i - half).
bool cuts_an_axis(const Expr& condition) {
  const std::vector<Expr> v = operands_of(condition);
  const auto is_axis = [](const Expr& e) { return e.as<Variable>() != nullptr; };
  return v.size() == 2 && ((is_axis(v[0]) && depends_on_parameters_only(v[1])) ||
                           (is_axis(v[1]) && depends_on_parameters_only(v[0])));
}

// Facts that each hold where `condition` is `truth`. They are simplified apart, since Halide would
// merge a bound on a coordinate with one that the data gives.
void add_facts(const Expr& condition, bool truth, std::vector<Expr>& facts) {
  const std::vector<Expr> v = operands_of(condition);
  if (condition.as<Not>() != nullptr) {
    add_facts(v[0], !truth, facts);
  } else if (truth ? condition.as<And>() != nullptr : condition.as<Or>() != nullptr) {
    for (const Expr& side : v) add_facts(side, truth, facts);
  } else {
    // Simplified, a comparison with an intricate size may take a form that cannot be solved.
    if (cuts_an_axis(condition)) facts.push_back(truth ? condition : !condition);
    for (const Expr& part : conjuncts(simplify(truth ? condition : !condition)))
      facts.push_back(part);
  }
}

// Halide's solver negates a negative factor until it is positive, which one that wraps never is.
bool can_solve(const Expr& fact, const Halide::Var& axis) {
  return depends_on(fact, axis) && !contains<Mul>(fact, [&](const Mul* product) {
           const bool may_wrap =
               !is_index_type(product->type) || equal(product->b, product->type.min());
           return may_wrap && depends_on(product, axis);
         });
}

// The elements of a node at which a read is evaluated, and whether there are any.
struct Region {
  Expr condition;
  Scope<Interval> scope;
  Expr is_reached;
  int cuts = 0;  // by selects in the coordinate, each of which doubles the checks
};

constexpr int kMostCuts = 4;

// Halide simplifies a shared part once for each use, unless it has a name.
Expr simplified(const Expr& e) {
  return substitute_in_all_lets(simplify(common_subexpression_elimination(e)));
}

class ReadBounds {
 public:
  explicit ReadBounds(const Node& node) : node_(node) {}

  void check(const Expr& root, const Expr& condition) {
    replace(root, [&](const Expr& e) {
      if (const Call* lazy = Call::as_intrinsic(e, {Call::if_then_else})) {
        const Expr taken = without_data(lazy->args[0]);
        check(lazy->args[0], condition);
        check(lazy->args[1], condition && taken);
        check(lazy->args[2], condition && !taken);
        return e;
      }
      if (const auto read = as_read(e)) check(*read, condition);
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

  // Only its outer clamps and remainders, for when the host cannot work out a tighter bound.
  Expr outline_of(const Expr& coordinate) {
    return replace(coordinate, [&](const Expr& e) {
      if (Call::as_intrinsic(e, {Call::bitwise_and}) != nullptr) {
        std::vector<Expr> sides = operands_of(e);
        // The host has no such operation, so of a size too only a bound can be used.
        for (Expr& side : sides) {
          const bool is_size = !constant_value(side) && depends_on_parameters_only(side);
          side = is_size ? variable(cat("data.", unknowns_++), e.type()) : outline_of(side);
        }
        return with_operands(e, sides);
      }
      const bool limits = e.as<Min>() != nullptr || e.as<Max>() != nullptr ||
                          e.as<Mod>() != nullptr ||
                          (e.as<Select>() != nullptr && !e.type().is_bool());
      if (limits) return Expr();
      const bool is_plain =
          depends_on_parameters_only(e) && !contains<Cast>(e, [](const Cast*) { return true; });
      return is_plain ? folded(e) : variable(cat("data.", unknowns_++), e.type());
    });
  }

  Region region_where(const Expr& condition) const {
    std::vector<Expr> facts = conjuncts(simplify(condition));
    add_facts(condition, true, facts);
    const std::set<Expr, IRDeepCompare> distinct(facts.begin(), facts.end());
    Scope<Interval> scope;
    Expr is_reached = const_true();
    for (size_t axis = 0; axis < node_.axes.size(); ++axis) {
      Interval range(0, node_.domain[axis] - 1);
      for (const Expr& part : distinct) {
        if (!can_solve(part, node_.axes[axis])) continue;
        Interval allowed = solve_for_outer_interval(part, node_.axes[axis].name());
        for (Expr* end : {&allowed.min, &allowed.max}) *end = substitute_in_all_lets(*end);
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
    for (const Expr& part : distinct) {
      if (depends_on_parameters_only(part)) is_reached = is_reached && part;
    }
    return {condition, std::move(scope), is_reached};
  }

  void check(const Read& read, const Expr& condition) {
    const Region region = region_where(condition);
    for (int axis = 0; axis < read.tensor.rank(); ++axis)
      check_each_side(read.tensor, axis, without_data(read.index[axis]), region);
  }

  void check_each_side(const Tensor& tensor, int axis, const Expr& coordinate,
                       const Region& region) {
    if (is_const_zero(simplify(region.is_reached))) return;
    const auto* choice = coordinate.as<Select>();
    if (choice == nullptr || !cuts_an_axis(choice->condition) || region.cuts == kMostCuts) {
      check(tensor, axis, coordinate, region);
      return;
    }
    for (const bool is_taken : {true, false}) {
      Region side =
          region_where(region.condition && (is_taken ? choice->condition : !choice->condition));
      side.cuts = region.cuts + 1;
      check_each_side(tensor, axis, is_taken ? choice->true_value : choice->false_value, side);
    }
  }

  void check(const Tensor& tensor, int axis, const Expr& coordinate, const Region& region) {
    if (Call::as_intrinsic(coordinate, {Call::unsafe_promise_clamped}) != nullptr) return;
    Scope<Interval> scope;
    scope.set_containing_scope(&region.scope);
    auto [first, last] = host_bounds(coordinate, scope);
    if (!first.defined() || !last.defined())
      std::tie(first, last) = host_bounds(outline_of(coordinate), scope);
    if (!first.defined() || !last.defined()) {
      refuse(node_.name(), " reads axis ", axis, " of ", tensor.name(),
             " at a position that nothing bounds; clamp it, or use read_or");
    }
    for (const Expr& part : unguarded_parts(coordinate)) {
      // Where only the data limits it, the lowering clamps the coordinate.
      const auto [least, most] = host_bounds(widened(part), scope);
      if (!least.defined() || !most.defined()) continue;
      requirements.push_back(fits_int32(
          cat("the position at which ", node_.name(), " reads axis ", axis, " of ", tensor.name()),
          least, most, region.is_reached));
      check_now(requirements.back());
    }
    const Expr inside = !region.is_reached || (first >= 0 && last < tensor.size(axis));
    if (is_const_one(simplified(inside))) return;
    requirements.push_back({inside,
                            cat(node_.name(), " reads positions {} to {} on axis ", axis, " of ",
                                tensor.name(), ", whose size is {}"),
                            {first, last, tensor.size(axis)}});
    check_now(requirements.back());
  }

  static std::pair<Expr, Expr> host_bounds(const Expr& coordinate, Scope<Interval>& scope) {
    for_each<Variable>(coordinate, [&](const Variable* var) {
      if (!var->param.defined() && !scope.contains(var->name)) {
        const bool is_small = var->type.bits() < 32;
        scope.push(var->name,
                   is_small ? Interval(var->type.min(), var->type.max()) : Interval::everything());
      }
    });
    const Interval range = bounds_of(coordinate, scope);
    if (!range.is_bounded()) return {};
    return {host_form(range.min), host_form(range.max)};
  }

  static Expr host_form(const Expr& bound) {
    for (const Expr& form : {simplified(bound), substitute_in_all_lets(bound)}) {
      if (depends_on_parameters_only(form)) return form;
    }
    return {};
  }

  const Node& node_;
  int unknowns_ = 0;
};

}  // namespace

std::vector<Requirement> read_requirements(const Node& node) {
  ReadBounds bounds(node);
  for (const Expr& e : evaluated_in(node)) bounds.check(e, const_true());
  return bounds.requirements;
}

}  // namespace heddle::graph
