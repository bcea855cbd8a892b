#include "dsl/lower/cpu/work.h"

#include <algorithm>

#include "dsl/lower/halide/expand_reads.h"
#include "dsl/stages/scans.h"

namespace heddle::lower {
namespace {

// With equal parts as one, and without what only keeps Halide's lowering from looking.
Expr plain(const Expr& root) {
  return rewrite(substitute_in_all_lets(common_subexpression_elimination(root)), [](const Expr& e) {
    if (const Call* hidden = as_call(e, Intrinsic::opaque)) return hidden->args[0];
    if (const auto* var = e.as<Variable>()) return variable(var->name, var->type);
    return intrinsic_of(e) == Intrinsic::sealed_select ? opened(e) : Expr();
  });
}

Point storing(const Values& state) {
  Point point;
  for (const Expr& value : state) {
    point.push_back({cat("cpu.state", point.size()), variable(kSlot, i64), const_true(),
                     value.type().is_bool() ? cast(u8, value) : value});
  }
  return point;
}

// Whether a step along the axis moves the coordinate by a few elements at most.
bool follows(const Expr& coordinate, const Halide::Var& axis) {
  if (as_read(coordinate) || !depends_on(coordinate, axis)) return false;
  const Values v = operands_of(coordinate);
  if (coordinate.as<Mul>() != nullptr || coordinate.as<Div>() != nullptr)
    return is_short_stride(v[1]) ? follows(v[0], axis)
                                 : is_short_stride(v[0]) && follows(v[1], axis);
  const auto is_moved = [&](const Expr& operand) { return depends_on(operand, axis); };
  return v.empty() || follows(*std::find_if(v.begin(), v.end(), is_moved), axis);
}

class WorkBuilder {
 public:
  WorkBuilder(Variant& variant, const Variant::Step& step)
      : variant_(variant),
        stage_(*step.root),
        node_(*stage_.definition),
        may_commit_(variant.may_commit(step)) {}

  Work build() {
    std::map<int, Expr> given;
    for (int axis = 0; axis < static_cast<int>(node_.domain.size()); ++axis) {
      work_.domain.push_back(wide(node_.domain[axis]));
      given[axis] = axis_variable(axis);
    }
    const std::vector<ScanUse> scans = scans_in(variant_.graph(), stage_);
    if (!scans.empty()) {
      const Node& scan = *scans[0].scan->definition;
      work_.sequence = scanned_axes_in(stage_, scan, scans[0].index).value();
      work_.is_ordered = true;
      for (const int axis : work_.sequence) {
        if (scan.scanned().is_reversed)
          given[axis] = folded(cast(i32, node_.domain[axis]) - 1) - given[axis];
      }
    }
    sort_axes();

    const Coordinates coordinates(stage_, given, variant_);
    Sealer sealer(variant_, stage_);
    const std::map<std::string, Function> attached;
    const StageContext context{variant_, stage_, coordinates, sealer, attached, collectives_};
    if (node_.is<Placement>()) {
      work_.step = placing(context);
    } else if (node_.is<Reduction>()) {
      reduce(context);
    } else {
      work_.step = storing_elements(context, expand_elements(context));
    }
    if (!scans.empty()) carry_scan();
    for (Point* point : {&work_.start, &work_.step, &work_.finish})
      *point = with_expression(*point, plain(as_expression(*point)));
    return work_;
  }

 private:
  void sort_axes() {
    const std::vector<int> scanned = work_.sequence;
    for (const int axis : stage_.nest) {
      if (std::count(scanned.begin(), scanned.end(), axis) == 0)
        (stage_.loops[axis].reduces ? work_.sequence : work_.elements).push_back(axis);
      work_.innermost = axis;
    }
    if (!work_.sequence.empty()) return;
    const std::vector<int> reads = dense_reads_along(variant_.graph(), stage_);
    int most = 0;
    for (const int axis : work_.elements) {
      if (axis != work_.innermost && reads[axis] > most) {
        most = reads[axis];
        work_.across = axis;
      }
    }
  }

  Write write_of(const Tensor& tensor, const Placed& entry, const StageContext& context) const {
    const Storage& storage = variant_.storage(tensor);
    const auto [offset, mask, value] = store_to(storage, entry, context.coordinates, variant_);
    return {storage.buffer(), offset, mask, value};
  }

  Point storing_elements(const StageContext& context, const Values& elements) const {
    Point point;
    for (const Result& result : stage_.results) {
      const Placed entry{const_true(), node_.coordinates(), elements[result.tensor.output()]};
      point.push_back(write_of(result.tensor, entry, context));
    }
    return point;
  }

  Point placing(const StageContext& context) {
    std::vector<Shape> shapes(node_.outputs.size());
    for (const Result& result : stage_.results)
      shapes[result.tensor.output()] = variant_.storage(result.tensor).shape;
    const std::vector<Placed> entries = expand_entries(context, shapes);
    // One thread adds faster than several would by atomics, and in the same order each time.
    work_.is_serial = node_.adds_atomically();
    Point point;
    for (const Result& result : stage_.results) {
      Placed entry = entries[result.tensor.output()];
      entry.condition = both(may_commit_, entry.condition);
      Write& write = point.emplace_back(write_of(result.tensor, entry, context));
      if (!node_.adds_atomically()) continue;
      const Expr old = load_call(write.value.type(), write.buffer, write.offset, write.mask);
      write.value = seal(Add::make(old, write.value));
    }
    return point;
  }

  void start_from(const Values& state) {
    for (const Expr& value : state) work_.state_types.push_back(value.type());
    work_.start = storing(state);
  }

  void reduce(const StageContext& context) {
    const auto expanded = [&](const Values& values) {
      return values_of(expand_reads(as_one(values), context));
    };
    work_.reducer = sealed_reducer(node_);
    const Values terms = expanded(term_state(node_, node_.body));
    start_from(expanded(identity_state(node_)));
    work_.step = work_.combining(terms);
    work_.finish =
        storing_elements(context, work_.reducer->results(work_.state_at(variable(kSlot, i64))));
  }

  void carry_scan() {
    Values results;
    Point carried;
    const auto with_results = [&](const Expr& e) {
      if (const Call* other = as_call(e, Intrinsic::other_result))
        return results.at(number_of(other, 1));
      const Call* call = as_call(e, Intrinsic::scan);
      if (call != nullptr && results.empty()) results = advanced(*call, carried);
      return call != nullptr ? results[0] : Expr();
    };
    work_.step = with_expression(work_.step, rewrite(as_expression(work_.step), with_results));
    work_.step.insert(work_.step.end(), carried.begin(), carried.end());
  }

  Values advanced(const Call& call, Point& carried) {
    const Collective& scan = collectives_.at(number_of(&call));
    const TracedReducer& reducer = scan.reducer.value();
    ScanOperands operands = scan_operands(call);
    // One long fp32 sum would stop growing at 2^24 terms, which the GPU's tiles do not.
    const bool widens = reducer.tag() == TracedReducer::Tag::sum && operands.term[0].type() == f32;
    start_from(widens ? Values{cast(f64, operands.seed[0])} : operands.seed);
    const Values before = work_.state_at(variable(kSlot, i64));
    const Values after = widens ? Values{before[0] + cast(f64, operands.term[0])}
                                : reducer.combine(before, operands.term);
    carried = storing(after);
    const Values& state = scan.is_exclusive ? before : after;
    return widens ? Values{cast(f32, state[0])} : reducer.results(state);
  }

  Variant& variant_;
  const Stage& stage_;
  const Node& node_;
  Expr may_commit_;
  std::vector<Collective> collectives_;
  Work work_;
};

}  // namespace

Expr axis_variable(int axis) {
  return variable(cat("cpu.axis", axis));
}

Values Work::state_at(const Expr& slot) const {
  Values state;
  for (size_t i = 0; i < start.size(); ++i)
    state.push_back(load_call(state_types[i], start[i].buffer, slot, const_true()));
  return state;
}

Point Work::combining(const Values& later) const {
  const Values next = reducer.value().combine(state_at(variable(kSlot, i64)), later);
  return storing(operands_of(plain(bundle_of(next))));
}

Work work_of(Variant& variant, const Variant::Step& step) {
  return WorkBuilder(variant, step).build();
}

std::vector<int> dense_reads_along(const StageGraph& graph, const Stage& stage) {
  const std::vector<Halide::Var>& axes = stage.definition->axes;
  std::vector<int> reads(axes.size());
  for (const Read& read : reads_through_inlined(graph, stage)) {
    const Stage* producer = graph.find(read.tensor);
    if (producer != nullptr && producer->level == Level::inlined) continue;
    const Layout& layout = read.tensor.layout();
    const auto innermost = std::find_if(layout.rbegin(), layout.rend(), [&](int axis) {
      return constant_value(read.tensor.size(axis)) != 1;
    });
    // A tensor that is broadcast is small, and stays in the cache in any order.
    const auto is_read_along = [&](const Halide::Var& axis) {
      return depends_on(bundle_of(read.index), axis);
    };
    const int weight = static_cast<int>(std::count_if(axes.begin(), axes.end(), is_read_along));
    for (size_t axis = 0; innermost != layout.rend() && axis < axes.size(); ++axis) {
      if (weight > 1 && follows(read.index[*innermost], axes[axis])) reads[axis] += weight;
    }
  }
  return reads;
}

}  // namespace heddle::lower
