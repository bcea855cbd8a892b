#include <heddle/accumulate.h>
#include <heddle/math.h>

#include <algorithm>

#include "dsl/graph/definitions.h"
#include "dsl/graph/placement.h"
#include "dsl/ir/host_values.h"
#include "dsl/ir/intrinsics.h"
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
    value_type = sample.value.type();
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

  Placed at(const Expr& number, const Index& row) const {
    Index point(entries_.domain.size());
    const Index coordinates = unravel(number, picked(entries_.domain, entry_loops_));
    for (size_t i = 0; i < entry_loops_.size(); ++i) point[entry_loops_[i]] = coordinates[i];
    for (size_t i = 0; i < row_loops_.size(); ++i) point[row_loops_[i]] = row[i];
    return at(point);
  }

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

  // A lone value travels through the sort, which spares a load from a random place.
  bool carries_values() const {
    return !entries_.grouping && known_value(element_count(picked(shape_, row_axes))) == 1 &&
           value_type.bits() <= 32 && ir::values_of(expressions.entry.value).size() == 1;
  }

  Bands grouped(bool carries_values, int band_bits = 0) const {
    const Shape keyed = picked(shape_, keyed_axes);
    return group_in_bands(name_, count(), element_count(keyed), band_bits, [&](const Expr& number) {
      const Placed entry = at(number, Index(row_axes.size(), 0));
      const Expr key = row_major_position(picked(entry.index, keyed_axes), keyed);
      // The conditions stay apart, so that the value's load need not wait for the index's.
      return Keyed{entry.condition, Halide::select(is_valid(entry, number), key, -1),
                   carries_values ? as_word(entry.value) : Expr()};
    });
  }

  static Type bits_of(Type type) { return type.is_bool() ? type : Halide::UInt(type.bits()); }
  static Expr as_word(const Expr& value) {
    return Halide::reinterpret(
        i32, Halide::cast(u32, Halide::reinterpret(bits_of(value.type()), value)));
  }
  Expr from_word(const Expr& word) const {
    return Halide::reinterpret(value_type, Halide::cast(bits_of(value_type), word));
  }

  std::vector<int> keyed_axes, row_axes;  // of the tensor
  Type value_type;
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

// Sorting is most of the time that lone values take, and each bit of the key makes it slower. So
// unless the elements are known to outnumber the entries, a band of neighbouring elements is
// grouped as one row, and each of its elements picks its own terms out.
Tensor summed_in_bands(const std::string& name, const Tensor& x, const Traced& traced) {
  constexpr int kBandBits = 4, kBand = 1 << kBandBits;
  const Bands bands = traced.grouped(true, kBandBits);
  const Grouping& grouping = bands.grouping;
  const Segments groups = grouping.segments();
  const Expr nothing = no_terms(traced.value_type);
  const auto term = [&](const Expr& p, const Expr& j) {
    const Expr value = traced.from_word(grouping.order(p));
    return Halide::select((bands.keys(p) & (kBand - 1)) == j, value, nothing);
  };
  const Tensor sums = reduce_segments(name + "_total", groups, {kBand}, sum_of_entries(), term);
  const Expr count = element_count(x.shape());
  const auto entry = [&](const Expr& group, const Expr& j) {
    const Expr key = grouping.key(group) * kBand + j;
    Index index = unravel(Halide::min(key, count - 1), x.shape());
    return Placed{ir::both(groups.exists(group), key < count), index,
                  with_sum(x(index), sums(group, j))};
  };
  return place_one(copy_of(name, x, has_group_for_each_key(groups.positions, grouping.key_count)),
                   sums.shape(), entry);
}

// A value that reads the entry's own coordinate takes it from the sorted keys, which lie in order.
Expr with_key_known(const Placed& entry, const std::vector<int>& keyed_axes, const Expr& key) {
  if (keyed_axes.size() != 1 || !as_read(entry.index[keyed_axes[0]])) return entry.value;
  const Expr& own = entry.index[keyed_axes[0]];
  return ir::replace(entry.value, [&](const Expr& e) {
    return ir::graph_equal(e, own) ? Halide::cast(e.type(), key) : Expr();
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
  const bool carries_values = traced.carries_values();
  const Grouping grouping =
      entries.grouping ? *entries.grouping : traced.grouped(carries_values).grouping;
  const Segments groups = grouping.segments();
  const auto terms = [&](const Index& i) {
    if (carries_values) return Values{traced.from_word(grouping.order(i[0]))};
    const Placed entry = traced.at(grouping.entry(i[0]), {i.begin() + 1, i.end()});
    return ir::values_of(with_key_known(entry, traced.keyed_axes, grouping.keys(i[0])));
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

Tensor accumulated(const std::string& name, const Tensor& x, const Entries& entries, Sum sum) {
  const Type type = x.type();
  check_arity(entries.entry.arity(), entries.domain.size(), name);
  if (type.is_bool()) refuse(name, ": ", x.name(), " is bool, which has no sum");
  if (sum == Sum::bf16_atomic && type != bf16)
    refuse(name, ": the sum bf16_atomic needs bf16, but ", x.name(), " is ", type_name(type));
  if (sum != Sum::deterministic && entries.grouping)
    refuse(name, ": only the sum deterministic takes a grouping");
  const Type wide = type.bits() >= 32 ? type : type.is_float() ? Type(f32) : Type(i32);
  if (sum == Sum::deterministic) {
    const Entries terms = with_values_as(wide, entries);
    const Traced traced(name, x.shape(), terms);
    const Expr elements = element_count(x.shape());
    if (traced.carries_values() && known_value(elements > 1 && elements <= traced.count()) != 0)
      return summed_in_bands(name, x, traced);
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
  return Traced(name, shape, entries).grouped(false).grouping;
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
  record(op, {y});
  return y;
}

}  // namespace heddle
