#include <heddle/accumulate.h>
#include <heddle/math.h>

#include <algorithm>

#include "dsl/graph/definitions.h"
#include "dsl/graph/placement.h"
#include "dsl/ir/host_values.h"
#include "dsl/ir/intrinsics.h"
#include "dsl/ops/composites/carried_values.h"
#include "dsl/ops/composites/exact_sum.h"
#include "dsl/ops/composites/grouping.h"
#include "dsl/ops/composites/operators.h"
#include "dsl/support/picked.h"

namespace heddle {

using namespace graph;

namespace {

// Entries, with the axes of their domain told apart: those along rows, and those that number them.
class Traced {
 public:
  Traced(const std::string& name, const Shape& shape, const Entries& entries)
      : name_(name), shape_(shape), entries_(entries) {
    check_arity(entries.entry.arity(), entries.domain.size(), name);
    const std::vector<Halide::Var> axes(entries.domain.size());
    const Placed sample =
        rethrowing_halide_errors(name, [&] { return at({axes.begin(), axes.end()}); });
    expressions = {entries.domain, axes, sample, entries.grouping};
    for (int axis = 0; axis < static_cast<int>(shape.size()); ++axis) {
      const auto is_it = [&](const Halide::Var& var) { return same_expr(var, sample.index[axis]); };
      const auto own =
          static_cast<int>(std::find_if(axes.begin(), axes.end(), is_it) - axes.begin());
      const auto moves = [&](const Expr& e) { return depends_on(e, axes[own]); };
      const bool is_along_row = own < static_cast<int>(axes.size()) &&
                                same_expr(entries.domain[own], shape[axis]) &&
                                !moves(sample.condition) &&
                                std::count_if(sample.index.begin(), sample.index.end(), moves) == 1;
      (is_along_row ? row_axes : keyed_axes).push_back(axis);
      if (is_along_row) row_loops_.push_back(own);
    }
    for (int axis = 0; axis < static_cast<int>(axes.size()); ++axis) {
      if (std::count(row_loops_.begin(), row_loops_.end(), axis) == 0) entry_loops_.push_back(axis);
    }
  }

  // The entry at a point of the domain. Its value and coordinates are read only if it counts.
  Placed at(const Index& point) const {
    Placed entry = entries_.entry(point);
    check_entry(name_, entry, shape_.size());
    if (entries_.count.defined()) {
      if (point.empty() || !entries_.count.type().is_int_or_uint())
        refuse(name_, ": a count is an integer, and needs a domain with an axis");
      entry.condition =
          if_then_else(Halide::cast(i64, point[0]) < Halide::cast(i64, entries_.count),
                       entry.condition, Halide::cast(boolean, 0));
    }
    return entry;
  }

  Index point_of(const Expr& number, const Index& row) const {
    Index point(entries_.domain.size());
    const Index coordinates = unravel(number, picked(entries_.domain, entry_loops_));
    for (size_t i = 0; i < entry_loops_.size(); ++i) point[entry_loops_[i]] = coordinates[i];
    for (size_t i = 0; i < row_loops_.size(); ++i) point[row_loops_[i]] = row[i];
    return point;
  }
  Index first_point_of(const Expr& number) const {
    return point_of(number, Index(row_axes.size(), 0));
  }

  Expr key_count() const { return element_count(picked(shape_, keyed_axes)); }
  Expr count() const { return element_count(picked(entries_.domain, entry_loops_)); }

  Expr number_of(const Index& point) const {
    return row_major_position(picked(point, entry_loops_), picked(entries_.domain, entry_loops_));
  }

  // Whether the entry counts and names an element. It reports one that counts and names none.
  Expr is_valid(const Placed& entry, const Expr& number) const {
    Expr inside = ir::const_true();
    for (const int axis : keyed_axes)
      inside = ir::both(inside, check_coordinate(name_, entry.index, axis, number, shape_));
    return if_then_else(entry.condition, inside, ir::const_false());
  }

  // Each entry is one value, not a row.
  bool has_scalars() const { return known_value(element_count(picked(shape_, row_axes))) == 1; }

  // The read that gives an entry's key, if one does.
  Expr key_read(const Placed& entry) const {
    const bool is_read = keyed_axes.size() == 1 && as_read(entry.index[keyed_axes[0]]);
    return is_read ? entry.index[keyed_axes[0]] : Expr();
  }

  // -1 if it is out of range. That stays apart from the condition, so that the value's load need
  // not wait for the index's.
  Expr key_of(const Placed& entry, const Expr& number) const {
    const Expr key =
        row_major_position(picked(entry.index, keyed_axes), picked(shape_, keyed_axes));
    return Halide::select(is_valid(entry, number), key, -1);
  }

  std::optional<ops::CarriedValues> carried_values() const {
    if (entries_.grouping) return std::nullopt;
    ops::TracedEntries traced = expressions;
    if (has_scalars()) {
      const std::vector<Halide::Var>& axes = expressions.axes;
      Index point(axes.begin(), axes.end());
      for (const int loop : row_loops_) point[loop] = 0;
      traced.entry = at(point);
    }
    return ops::CarriedValues::of(traced, has_scalars() ? std::vector<int>() : row_loops_,
                                  key_read(traced.entry));
  }

  CarryingGrouping grouped(const std::optional<ops::CarriedValues>& carried) const {
    const auto keyed = [&](const Expr& number) {
      const Placed entry = at(first_point_of(number));
      return KeyedWords{
          entry.condition, key_of(entry, number),
          carried ? carried->words(first_point_of(number), is_valid(entry, number)) : Values()};
    };
    if (!carried || has_scalars()) return group_carrying(name_, count(), key_count(), keyed);
    // The values as they were written are never computed, but their reads are still checked, and
    // a schedule may still name their producers.
    const auto values = [&](const Index& point) {
      const Placed entry = at(point);
      Values all = ir::values_of(entry.value);
      for (Expr& value : all)
        value = if_then_else(entry.condition, value, ir::make_zero(value.type()));
      return all;
    };
    const Shape& domain = entries_.domain;
    return group_carrying(
        name_, count(), key_count(), keyed,
        {compute_all(make_output(name_ + "_values", domain, {}), domain, values)[0]});
  }

  std::vector<int> keyed_axes, row_axes;  // of the tensor
  ops::TracedEntries expressions;

 private:
  const std::string& name_;
  const Shape& shape_;
  const Entries& entries_;
  std::vector<int> entry_loops_, row_loops_;  // of the domain
};

Expr widened(const Expr& e) {
  if (!e.type().is_float() || e.type().bits() >= 32) return e;
  const auto* call = e.as<Halide::Internal::Call>();
  const bool is_arithmetic =
      (e.node_type() >= ir::IRNodeType::Add && e.node_type() <= ir::IRNodeType::Max) ||
      e.as<ir::Select>() != nullptr ||
      (call != nullptr && call->is_intrinsic(ir::Call::if_then_else));
  if (!is_arithmetic) return Halide::cast(f32, e);
  std::vector<Expr> operands = ir::operands_of(e);
  for (Expr& operand : operands) operand = widened(operand);
  return call != nullptr ? if_then_else(operands[0], operands[1], operands[2])
                         : ir::with_operands(e, operands);
}

// A 16-bit float that was only widened.
Expr narrowed(const Expr& term) {
  const auto* widening = term.as<ir::Cast>();
  if (widening != nullptr && is_half(widening->value.type())) return widening->value;
  return term.type() == u32 ? Halide::reinterpret(i32, term) : term;
}

Entries with_values_as(Type type, const Entries& entries) {
  Entries converted = entries;
  converted.entry = [=](const Index& point) {
    Placed entry = entries.entry(point);
    if (entry.value.defined()) entry.value = heddle::cast(type, widened(entry.value));
    return entry;
  };
  return converted;
}

Tensor added_atomically(const Destination& destination, const Entries& entries) {
  const Traced traced(destination.name, destination.shape, entries);
  const auto entry = [&](const Index& point) {
    Placed placed = traced.at(point);
    const Expr is_valid = traced.is_valid(placed, traced.number_of(point));
    const auto if_counted = [&](const Expr& e) {
      return if_then_else(placed.condition, e, Halide::cast(e.type(), 0));
    };
    for (const int axis : traced.keyed_axes) placed.index[axis] = if_counted(placed.index[axis]);
    return Placed{is_valid, placed.index, if_counted(placed.value)};
  };
  return place_one(destination, entries.domain, entry, Placing::adds_atomically);
}

// Adding it changes nothing, so a sum that starts there stays there if no entry names its element.
Expr no_terms(Type type) {
  return constant(type, type.is_float() ? -0.0 : 0);
}

Reducer sum_of_entries() {
  Reducer sum = Reducer::sum();
  sum.identity = [](const std::vector<Type>& types) { return Reducer::State{no_terms(types[0])}; };
  return sum;
}

// Such an element keeps its bits, even those of a NaN.
Expr with_sum(const Expr& old, const Expr& sum) {
  const Expr changes =
      Halide::reinterpret(u32, sum) != Halide::reinterpret(u32, no_terms(sum.type()));
  return Halide::select(changes, Halide::cast(old.type(), Halide::cast(sum.type(), old) + sum),
                        old);
}

Tensor summed_in_fp32(const std::string& name, const Tensor& x, const Entries& entries) {
  const Tensor cleared =
      compute(name + "_clear", x.shape(), [&](const Index&) { return no_terms(f32); }, x.layout());
  const Tensor sums = added_atomically({name, x.shape(), x.layout(), cleared}, entries);
  return compute(
      name, x.shape(), [&](const Index& i) { return with_sum(x(i), sums(i)); }, x.layout());
}

// A value that reads the entry's own coordinate takes it from the sorted keys, which lie in order.
Expr with_key_known(const Expr& value, const Expr& read, const Expr& key) {
  if (!read.defined()) return value;
  return ir::replace(value, [&](const Expr& e) {
    return ir::graph_equal(e, read) ? Halide::cast(e.type(), key) : Expr();
  });
}

// The value of an entry may be a tuple.
std::vector<Tensor> combined_into(const std::string& name, const std::vector<Tensor>& tensors,
                                  const Entries& entries, const TupleReducer& reducer,
                                  const TupleFinish& finish) {
  std::vector<Requirement> requirements = have_one_shape(name, tensors);
  const Tensor& x = tensors[0];
  const Traced traced(name, x.shape(), entries);
  const Shape row = picked(x.shape(), traced.row_axes);
  const Shape keyed = picked(x.shape(), traced.keyed_axes);
  const std::optional<ops::CarriedValues> carried = traced.carried_values();
  const CarryingGrouping sorted =
      entries.grouping ? CarryingGrouping{*entries.grouping, {}} : traced.grouped(carried);
  const Grouping& grouping = sorted.grouping;
  const Segments groups = grouping.segments();
  const auto terms = [&](const Index& i) {
    const Index along(i.begin() + 1, i.end());
    const Expr key = grouping.keys(i[0]);
    if (carried) {
      return ir::values_of(carried->value(elements_at(sorted.words, {i[0]}), key,
                                          traced.has_scalars() ? Index() : along));
    }
    const Placed entry = traced.at(traced.point_of(grouping.entry(i[0]), along));
    return ir::values_of(with_key_known(entry.value, traced.key_read(entry), key));
  };
  const std::vector<Tensor> totals = reduce_segments(name + "_total", groups, row, reducer, terms);

  // The groups take the place in memory of the innermost axis that keys them.
  std::vector<int> loops;  // axes of `totals`
  for (const int axis : x.layout()) {
    const auto along = std::find(traced.row_axes.begin(), traced.row_axes.end(), axis);
    const int loop =
        along == traced.row_axes.end() ? 0 : static_cast<int>(along - traced.row_axes.begin()) + 1;
    loops.erase(std::remove(loops.begin(), loops.end(), loop), loops.end());
    loops.push_back(loop);
  }
  if (keyed.empty()) loops.insert(loops.begin(), 0);
  requirements.push_back(
      {ir::wide(grouping.key_count) == element_count(keyed) &&
           ir::wide(groups.positions) == traced.count(),
       cat(name,
           ": the grouping is of {} entries by {} keys, but there are {} entries and {} keys"),
       {groups.positions, grouping.key_count, traced.count(), element_count(keyed)}});
  const Tensor keys = compute(
      name + "_key", {groups.size}, [&](const Expr& g) { return grouping.key(g); }, {},
      requirements);
  const auto entry = [&](const Index& point) {
    Index own(point.size());
    for (size_t i = 0; i < loops.size(); ++i) own[loops[i]] = point[i];
    Index index(x.rank());
    const Index place = unravel(keys(own[0]), keyed);
    for (size_t i = 0; i < place.size(); ++i) index[traced.keyed_axes[i]] = place[i];
    for (size_t i = 0; i < row.size(); ++i) index[traced.row_axes[i]] = own[i + 1];
    const Expr count = groups.length(own[0]);
    const Values old = elements_at(tensors, index);
    const Values finished = finish(old, elements_at(totals, own), count);
    if (checked_types(finished, name).size() != old.size())
      refuse(name, ": its finish gives ", finished.size(), " values for ", old.size(), " tensors");
    std::vector<Placed> placed;
    for (size_t i = 0; i < old.size(); ++i) {
      const Expr combined = heddle::cast(old[i].type(), finished[i]);
      placed.push_back({groups.exists(own[0]), index, Halide::select(count > 0, combined, old[i])});
    }
    return placed;
  };
  std::vector<Destination> destinations;
  for (const Tensor& base : tensors) {
    destinations.push_back(copy_of(destinations.empty() ? name : cat(name, "_", base.name()), base,
                                   has_group_for_each_key(groups.positions, grouping.key_count)));
  }
  return place_all(destinations, picked(totals[0].shape(), loops), entry);
}

// The same as the sum of scalar values into `x`, from a BinSums. Nothing if that never pays.
std::optional<ops::Accumulate::Unsorted> summed_in_bins(const std::string& name, const Tensor& x,
                                                        const Traced& traced) {
  constexpr int kMostBins = 1 << 25, kFewBins = 1 << 19;
  const Expr bins = element_count(x.shape()), entries = ir::wide(traced.count());
  const Expr pays = ir::folded(bins > 0 && bins <= Halide::clamp(2 * entries, kFewBins, kMostBins));
  if (known_value(pays) == 0) return std::nullopt;
  const auto entry = [&](const Expr& number) {
    const Placed placed = traced.at(traced.first_point_of(number));
    const Expr term = narrowed(placed.value);
    return Values{key_or_dropped(placed.condition, traced.key_of(placed, number), bins),
                  if_then_else(placed.condition, term, ir::make_zero(term.type()))};
  };
  const auto sums = start_node(make_output(name + "_sums", {bins}, {}), {});
  sums->payload = BinSums{};
  sums->reads =
      compute_all(make_output(name + "_terms", {entries}, {}), {entries}, entry, {true, {}, true});
  const bool is_float = x.type().is_float();
  define_outputs(*sums, std::vector<Type>(is_float ? ops::kBinSumRows : 1, i32));
  const auto element = [&](const Expr& bin) {
    const Index index = unravel(bin, x.shape());
    const Values sum = elements_at(tensors_of(sums), {bin});
    const Expr total =
        is_float ? ops::plus_exact_sum(x(index), sum)
                 : Halide::cast(x.type(), Halide::cast(i32, x(index)) + Halide::cast(i32, sum[0]));
    return Placed{ir::const_true(), index, total};
  };
  return {{place_one(copy_of(name, x, ir::const_true()), {bins}, element), pays}};
}

Type sum_type(Type type) {
  return type.bits() >= 32 ? type : type.is_float() ? Type(f32) : Type(i32);
}

Tensor accumulated(const std::string& name, const Tensor& x, const Entries& entries, Sum sum) {
  const Type type = x.type();
  check_arity(entries.entry.arity(), entries.domain.size(), name);
  if (type.is_bool()) refuse(name, ": ", x.name(), " is bool, which has no sum");
  if (sum == Sum::bf16_atomic && type != bf16)
    refuse(name, ": the sum bf16_atomic needs bf16, but ", x.name(), " is ", type_name(type));
  if (sum != Sum::deterministic && entries.grouping)
    refuse(name, ": only the sum deterministic takes a grouping");
  const Type wide = sum_type(type);
  if (sum == Sum::deterministic) {
    const Entries terms = with_values_as(wide, entries);
    if (wide == f32 && Traced(name, x.shape(), terms).has_scalars()) {
      const auto finish = [](const Values& old, const Values& total, const Expr&) {
        return Values{ops::plus_exact_sum(old[0], total)};
      };
      return combined_into(name, {x}, terms, ops::exact_sum(), finish)[0];
    }
    const auto plus_old = [&](const Values& old, const Values& total, const Expr&) {
      return Values{Halide::cast(wide, old[0]) + total[0]};
    };
    return combined_into(name, {x}, terms, TupleReducer::of(sum_of_entries()), plus_old)[0];
  }
  if (sum == Sum::bf16_atomic || wide == type)
    return added_atomically(copy_of(name, x), with_values_as(type, entries));
  if (!type.is_float())
    refuse(name, ": atomic adds take integers of 32 or 64 bits, but ", x.name(), " is ",
           type_name(type));
  return summed_in_fp32(name, x, with_values_as(f32, entries));
}

std::vector<Tensor> inputs_of(const std::vector<Tensor>& bases, const ops::TracedEntries& entries) {
  std::vector<Expr> all = entries.entry.index;
  all.insert(all.end(), {entries.entry.condition, entries.entry.value});
  std::vector<Tensor> inputs = tensors_in(all);
  inputs.insert(inputs.begin(), bases.begin(), bases.end());
  return inputs;
}

}  // namespace

Grouping group_entries(const std::string& name, const Shape& shape, const Entries& entries) {
  return Traced(name, shape, entries).grouped(std::nullopt).grouping;
}

std::vector<Tensor> combine_into(const std::string& name, const std::vector<Tensor>& tensors,
                                 const TupleEntries& given, const TupleReducer& reducer,
                                 const TupleFinish& finish) {
  check_arity(given.entry.arity(), given.domain.size(), name);
  const auto packed = [&](const Index& point) {
    const auto [condition, index, values] = given.entry(point);
    checked_types(values, name);
    return Placed{condition, index, ir::as_one(values)};
  };
  const Entries entries{given.domain, packed, given.count, given.grouping};
  std::vector<Tensor> results = combined_into(name, tensors, entries, reducer, finish);
  const ops::TracedEntries traced = Traced(name, tensors[0].shape(), entries).expressions;
  const auto op = std::make_shared<ops::CombineInto>(
      traced, TracedReducer(name, reducer, checked_types(ir::values_of(traced.entry.value), name)));
  for (const Tensor& x : tensors)
    op->old.push_back(ir::variable(cat("old", op->old.size()), x.type()));
  for (const Type type : op->reducer.result_types())
    op->results.push_back(ir::variable(cat("result", op->results.size()), type));
  op->count = ir::variable("count");
  op->finished = finish(op->old, op->results, op->count);
  op->inputs = inputs_of(tensors, op->entries);
  record(op, results);
  return results;
}

Tensor combine_into(const std::string& name, const Tensor& x, const Entries& entries,
                    const Reducer& reducer, const Finish& finish) {
  check_arity(entries.entry.arity(), entries.domain.size(), name);
  const auto entry = [&](const Index& point) {
    const Placed placed = entries.entry(point);
    check_entry(name, placed, x.shape().size());
    return PlacedTuple{placed.condition, placed.index, {placed.value}};
  };
  const auto finish_one = [&](const Values& old, const Values& results, const Expr& count) {
    return Values{finish(old[0], results[0], count)};
  };
  return combine_into(name, std::vector{x},
                      {entries.domain, entry, entries.count, entries.grouping},
                      as_tuple(reducer, name), finish_one)[0];
}

Tensor accumulate(const std::string& name, const Tensor& x, const Entries& entries, Sum sum) {
  const Tensor y = accumulated(name, x, entries, sum);
  const auto op =
      std::make_shared<ops::Accumulate>(Traced(name, x.shape(), entries).expressions, sum);
  op->inputs = inputs_of({x}, op->entries);
  if (sum == Sum::deterministic && !entries.grouping && x.type().bits() <= 32) {
    const Entries terms = with_values_as(sum_type(x.type()), entries);
    const Traced traced(name, x.shape(), terms);
    if (traced.has_scalars()) op->unsorted = summed_in_bins(name, x, traced);
  }
  record(op, {y});
  return y;
}

}  // namespace heddle
