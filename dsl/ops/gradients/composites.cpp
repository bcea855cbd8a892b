// The rules of operators that are differentiated by what they mean, not by what they expand into.
#include <heddle/math.h>

#include <algorithm>

#include "dsl/graph/bounds/read_bounds.h"
#include "dsl/graph/definitions.h"
#include "dsl/ir/narrow_floats.h"
#include "dsl/ops/composites/operators.h"
#include "dsl/ops/gradients/custom_gradient.h"
#include "dsl/ops/gradients/reads/scatter.h"
#include "dsl/ops/gradients/reductions.h"
#include "dsl/ops/gradients/substitute.h"
#include "dsl/ops/library/padding.h"

namespace heddle::autodiff {

using namespace ir;

namespace {

// A record holds expressions as the user wrote them. This gives them the form of a node's body.
class Recorded {
 public:
  Recorded(const std::string& name, const Domain& domain, const Expr& condition, Values values) {
    const auto node = graph::start_node(graph::make_output(name, {}, {}), extents_of(domain));
    for (Expr& value : values)
      value = if_then_else(condition, value, heddle::cast(value.type(), 0));
    values.push_back(condition);
    set_body(*node, at_point({bundle_of(values)}, domain, node->coordinates())[0]);
    values = operands_of(node->body);
    this->domain = domain_of(node->axes, node->domain);
    this->condition = values.back();
    for (size_t i = 0; i + 1 < values.size(); ++i)
      this->values.push_back(operands_of(values[i])[1]);
    this->node = node;
  }

  Domain domain;
  Expr condition;
  Values values;
  std::shared_ptr<const graph::Node> node;
};

Step step_over(const graph::Operator& op, const Recorded& recorded,
               const std::vector<Tensor>& more) {
  Step step{op.outputs, op.inputs, [node = recorded.node] { return requirements_of(*node); }, {}};
  step.reads.insert(step.reads.end(), recorded.node->reads.begin(), recorded.node->reads.end());
  step.reads.insert(step.reads.end(), more.begin(), more.end());
  return step;
}

// The entries of accumulate or combine_into.
class KeyedEntries {
 public:
  KeyedEntries(const Tensor& result, const ops::TracedEntries& entries, const Values& given)
      : recorded(result.name(), domain_of(entries.axes, entries.domain), entries.entry.condition,
                 with_index(given, entries.entry.index)),
        values(recorded.values.begin(), recorded.values.end() - result.rank()),
        name_(result.name()),
        shape_(result.shape()),
        grouping_(entries.grouping),
        index_(recorded.values.end() - result.rank(), recorded.values.end()),
        rows_(row_axes_of(index_, recorded.domain, shape_, recorded.condition)) {}

  Step step(const graph::Operator& op) const {
    return step_over(op, recorded, grouping_ ? grouping_->tensors() : std::vector<Tensor>());
  }

  /// Of an entry, which may be a whole row.
  Expr number() const {
    Domain numbering;
    for (size_t axis = 0; axis < recorded.domain.size(); ++axis) {
      if (std::count(rows_.begin(), rows_.end(), axis) == 0)
        numbering.push_back(recorded.domain[axis]);
    }
    return cast(i32, row_major_position(coordinates_of(numbering), extents_of(numbering)));
  }

  /// Where an entry goes, if it counts. A grouping alone knows that, if there is one.
  std::pair<Index, Guard> destination() const {
    if (!grouping_) return {index_, {{recorded.condition, true}}};
    const Grouping& grouping = *grouping_;
    const Tensor keys = place(
        name_ + "_key_of", grouping.order.shape(), grouping.order.shape(),
        [&](const Expr& p) { return Placed{const_true(), {grouping.order(p)}, grouping.keys(p)}; },
        -1);
    Shape keyed;
    for (size_t axis = 0; axis < rows_.size(); ++axis) {
      if (rows_[axis] < 0) keyed.push_back(shape_[axis]);
    }
    const Expr key = keys.read_or({number()}, -1);
    const Index place = unravel(key, keyed);
    Index index = index_;
    for (size_t axis = 0, next = 0; axis < rows_.size(); ++axis) {
      if (rows_[axis] < 0) index[axis] = without_promises(place[next++]);
    }
    return {index, {{key >= 0, true}}};
  }

  /// Several reductions share one grouping.
  std::vector<Tensor> combined(const std::string& name, const TupleReducer& reducer,
                               const Values& terms, const Layout& layout) {
    const Domain& domain = recorded.domain;
    const Values promised = operands_of(with_reads_promised(bundle_of(terms), domain));
    const auto entry = [&](const Index& i) {
      return PlacedTuple{at_point({recorded.condition}, domain, i)[0], at_point(index_, domain, i),
                         at_point(promised, domain, i)};
    };
    const auto place = [&](const Index& i) {
      return Placed{entry(i).condition, entry(i).index, 0};
    };
    if (!grouping_) grouping_ = group_entries(name_, shape_, {extents_of(domain), place});
    const graph::TracedReducer traced(name, reducer, checked_types(terms, name));
    std::vector<Tensor> starts;
    for (const Expr& none : traced.results(traced.identity()))
      starts.push_back(map_over(name + "_start", domain_of(shape_), none, layout));
    return combine_into(name, starts, {extents_of(domain), entry, {}, grouping_}, reducer,
                        [](const Values&, const Values& results, const Expr&) { return results; });
  }

  Recorded recorded;
  Values values;

 private:
  static Values with_index(Values values, const Index& index) {
    values.insert(values.end(), index.begin(), index.end());
    return values;
  }

  std::string name_;
  Shape shape_;
  std::optional<Grouping> grouping_;
  Index index_;
  std::vector<int> rows_;
};

// As accumulate computes it.
Expr in_wide_arithmetic(const Expr& e) {
  if (!e.type().is_float() || e.type().bits() >= 32) return e;
  const bool is_arithmetic =
      (e.node_type() >= IRNodeType::Add && e.node_type() <= IRNodeType::Max) ||
      e.as<Select>() != nullptr;
  const bool is_choice = Call::as_intrinsic(e, {Call::if_then_else}) != nullptr;
  if (!is_arithmetic && !is_choice) return widened(e);
  Values v = operands_of(e);
  for (Expr& operand : v) operand = in_wide_arithmetic(operand);
  return is_choice ? if_then_else(v[0], v[1], v[2]) : with_operands(e, v);
}

Step of_accumulate(const Tensor& y, const ops::Accumulate& op) {
  const KeyedEntries entries(y, op.entries, {in_wide_arithmetic(op.entries.entry.value)});
  Step step = entries.step(op);
  step.backward = [y, &op, entries](const Outcomes& outcomes, Tape& tape) {
    const Gradient& gradient = *outcomes[0].gradient;
    tape.add(op.inputs[0], gradient);
    const auto [index, guard] = entries.destination();
    tape.flow(y.name(), entries.recorded.domain,
              {{entries.values[0], gradient.at_checked(index, guard)}});
  };
  return step;
}

// The new elements, from the final state.
Values finished(const ops::CombineInto& op, const Index& here, const Expr& count) {
  const Values results = op.reducer.as_reducer().result(state_variables(op.reducer));
  Substitution given{{op.count.as<Variable>()->name, count}};
  for (size_t i = 0; i < results.size(); ++i)
    given[op.results[i].as<Variable>()->name] = results[i];
  for (size_t i = 0; i < op.old.size(); ++i)
    given[op.old[i].as<Variable>()->name] = op.inputs[i](here);
  Values outputs;
  for (size_t i = 0; i < op.old.size(); ++i) {
    const Expr old = op.inputs[i](here);
    const Expr next =
        heddle::cast(old.type(), with_values(substitute_in_all_lets(op.finished[i]), given));
    outputs.push_back(without_fp8(Select::make(count > 0, next, old)));
  }
  return outputs;
}

Step of_combine_into(const Tensor& y, const ops::CombineInto& op) {
  const KeyedEntries recorded(y, op.entries, values_of(op.entries.entry.value));
  Step step = recorded.step(op);
  // A reducer's `enter` and a finish may read tensors too.
  for (const Values& part : {op.reducer.entering(), op.finished}) {
    for (const Tensor& read : graph::tensors_in(part)) step.reads.push_back(read);
  }
  step.backward = [y, &op, recorded](const Outcomes& outcomes, Tape& tape) {
    KeyedEntries entries = recorded;
    const Domain &terms = entries.recorded.domain, results = domain_of(y.shape());
    auto [index, guard] = entries.destination();
    guard = Gradient{y}.at_checked(index, guard).gradient.guard;
    for (Expr& coordinate : index) coordinate = cast(i32, coordinate);
    const auto combined = [&](const std::string& name, const TupleReducer& reducer,
                              const Values& v) {
      return entries.combined(name, reducer, v, y.layout());
    };
    const Tensor counts = combined(y.name() + "_count", TupleReducer::of(Reducer::sum()), {1})[0];
    const Index here = coordinates_of(results);
    const Expr position = entries.number();
    pull_back_combination(
        {y.name(), op.reducer, terms, guard, op.reducer.enter(entries.values, position), position,
         index, results, y.layout(), finished(op, here, counts(here)), combined},
        outcomes, tape);
  };
  return step;
}

Step of_segments(const Tensor& y, const ops::ReduceSegments& op) {
  Shape shape = y.shape();
  shape[0] = op.segments.positions;
  const Recorded terms(y.name(), domain_of(op.axes, shape),
                       op.takes.defined() ? op.takes : const_true(), values_of(op.term));
  Step step = step_over(op, terms, graph::tensors_in(op.reducer.entering()));
  step.backward = [y, &op, terms](const Outcomes& outcomes, Tape& tape) {
    const Segments& segments = op.segments;
    const Domain& domain = terms.domain;
    const Tensor owners = materialize(y.name() + "_owner", {segments.positions},
                                      [&](const Expr& p) { return segments.owner(p); });
    Index destination = coordinates_of(domain);
    const Expr position = std::exchange(destination[0], owners(destination[0]));
    const Guard guard{{destination[0] >= 0 && destination[0] < segments.size, true},
                      {terms.condition, true}};
    const auto combined = [&](const std::string& name, const TupleReducer& reducer,
                              const Values& v) {
      const Values promised = operands_of(with_reads_promised(bundle_of(v), domain));
      const auto term = [&](const Index& i) { return at_point(promised, domain, i); };
      std::function<Expr(const Expr&)> takes;
      if (op.takes.defined())
        takes = [&](const Expr& p) { return at_point({terms.condition}, {domain[0]}, {p})[0]; };
      return reduce_segments(name, segments, {y.shape().begin() + 1, y.shape().end()}, reducer,
                             term, takes);
    };
    pull_back_combination(
        {y.name(), op.reducer, domain, guard, op.reducer.enter(terms.values, position), position,
         destination, domain_of(y.shape()), y.layout(),
         op.reducer.results(state_variables(op.reducer)), combined},
        outcomes, tape);
  };
  return step;
}

// One axis at a time, which takes fewer reads than the corners of a general inverse.
Step of_pad(const Tensor& y, const ops::Pad& op) {
  Step step = step_of_node(y.node());
  step.backward = [&op, in_general = step.backward](const Outcomes& outcomes, Tape& tape) {
    if (op.mode == PadMode::constant) return in_general(outcomes, tape);
    const Gradient& gradient = *outcomes[0].gradient;
    const Tensor wide = map("widened", gradient.tensor, [](const Expr& e) { return widened(e); });
    const auto crops = [](const Expr& amount) { return known_value(amount).value_or(-1) < 0; };
    tape.add(op.inputs[0],
             {pad_backward(wide, op.pads, op.mode),
              gradient.is_masked || std::any_of(op.pads.begin(), op.pads.end(), crops)});
  };
  return step;
}

Step of_custom(const ops::CustomGradient& op) {
  const auto backward = [&op](const Outcomes& outcomes, Tape& tape) {
    const Gradient& gradient = *outcomes[0].gradient;
    const Tensor wide = map(op.given->name(), gradient.tensor,
                            [&](const Expr& e) { return heddle::cast(op.given->type(), e); });
    const std::vector<Tensor> all = substituted(op.gradients, {{*op.given, wide}});
    for (size_t i = 0; i < all.size(); ++i) tape.add(op.inputs[i], {all[i], gradient.is_masked});
  };
  return {op.outputs, op.inputs, [] { return std::vector<Requirement>(); }, backward};
}

}  // namespace

std::optional<Step> step_of_operator(const Tensor& tensor) {
  const graph::Operator* op = graph::output_of(tensor).made_by.get();
  if (const auto* own = dynamic_cast<const ops::Accumulate*>(op))
    return of_accumulate(tensor, *own);
  if (const auto* own = dynamic_cast<const ops::CombineInto*>(op))
    return of_combine_into(tensor, *own);
  if (const auto* own = dynamic_cast<const ops::ReduceSegments*>(op))
    return of_segments(tensor, *own);
  if (const auto* own = dynamic_cast<const ops::Pad*>(op)) return of_pad(tensor, *own);
  if (const auto* own = dynamic_cast<const ops::CustomGradient*>(op)) return of_custom(*own);
  // A grouping is made of integers, which have no gradient.
  if (dynamic_cast<const ops::GroupBy*>(op) != nullptr)
    return Step{op->outputs, op->inputs, {}, {}};
  return std::nullopt;
}

}  // namespace heddle::autodiff
