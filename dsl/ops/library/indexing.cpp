#include <heddle/math.h>
#include <heddle/ops.h>

#include "dsl/ops/library/operands.h"

namespace heddle {
namespace {

using ops::check_index_type;
using ops::checked_dim;

// Where a dim is needed, rank 0 counts as one element.
Tensor with_an_axis(const Tensor& x) {
  return x.rank() > 0 ? x : compute(x.name(), {1}, [&](const Expr&) { return x(); });
}

Index with_coordinate(Index index, int dim, const Expr& coordinate) {
  if (!index.empty()) index[dim] = coordinate;
  return index;
}

Expr selected(const char* name, const Tensor& x, int dim, const Index& at, const Tensor& index,
              const Index& in_index) {
  const Expr value = index(in_index);
  const Expr size = x.rank() > 0 ? x.size(dim) : 1;
  const Expr is_valid = check_index(cat(name, ": ", index.name()), value,
                                    row_major_position(in_index, index.shape()), size);
  const Expr coordinate = Halide::unsafe_promise_clamped(Halide::cast(i32, value), 0, size - 1);
  return if_then_else(is_valid, x(with_coordinate(at, dim, coordinate)), Halide::cast(x.type(), 0));
}

void check_list(const char* name, const Tensor& index) {
  check_index_type(name, index);
  if (index.rank() > 1)
    refuse(name, ": ", index.name(), " must have rank 0 or 1, not ", index.rank());
}

void check_rank(const char* name, const Tensor& x, const Tensor& other) {
  if (std::max(x.rank(), 1) != std::max(other.rank(), 1))
    refuse(name, ": ", other.name(), " has rank ", other.rank(), ", but ", x.name(), " has ",
           x.rank());
}

// On every axis but `except`.
void require_within(const char* name, const Tensor& index, const Tensor& other, int except,
                    std::vector<Requirement>& requirements) {
  for (int axis = 0; axis < index.rank(); ++axis) {
    if (axis == except) continue;
    requirements.push_back({index.size(axis) <= other.size(axis),
                            cat(name, ": ", index.name(), " has size {} on axis ", axis,
                                ", more than the {} of ", other.name()),
                            {index.size(axis), other.size(axis)}});
  }
}

// A tensor of rank 0 has no coordinate to check, so its index is checked here.
Placed entry_into(const char* name, const Tensor& x, int dim, const Index& at, const Tensor& index,
                  const Index& in_index, const Expr& value) {
  const Expr coordinate = index(in_index);
  if (x.rank() > 0) return {Halide::cast(boolean, 1), with_coordinate(at, dim, coordinate), value};
  return {check_index(cat(name, ": ", index.name()), coordinate, in_index[0], 1), {}, value};
}

Entries scattered(const char* name, const Tensor& x, int dim, const Tensor& given_index,
                  const Tensor& given_source, const std::optional<Grouping>& grouping) {
  dim = checked_dim(name, dim, x);
  check_index_type(name, given_index);
  ops::check_same_type(name, x, given_source);
  check_rank(name, x, given_index);
  check_rank(name, x, given_source);
  const Tensor index = with_an_axis(given_index);
  const Tensor whole = with_an_axis(given_source);
  std::vector<Requirement> requirements;
  require_within(name, index, whole, -1, requirements);
  require_within(name, index, with_an_axis(x), dim, requirements);
  const Tensor source = ops::requiring(whole, index.shape(), requirements);
  return {index.shape(),
          [=](const Index& i) { return entry_into(name, x, dim, i, index, i, source(i)); },
          {},
          ops::checked_grouping(name, grouping, element_count(index.shape()),
                                element_count(x.shape()))};
}

// The terms of index_add, in the shape of `x` but for `count` of them along `dim`.
Tensor scaled_rows(const Tensor& given_x, int dim, const Expr& count, const Tensor& given_source,
                   const Expr& alpha) {
  ops::check_same_type("index_add", given_x, given_source);
  check_rank("index_add", given_x, given_source);
  const Tensor x = with_an_axis(given_x);
  const Tensor source = ops::with_shape("index_add", with_an_axis(given_source),
                                        with_coordinate(x.shape(), dim, count));
  if (known_value(alpha) == 1) return source;
  const Type wide = x.type().is_float() && x.type().bits() < 32 ? Type(f32) : x.type();
  return map("scaled", source, [&](const Expr& value) {
    return Halide::cast(wide, value) * heddle::cast(wide, alpha);
  });
}

// The term with the greatest position wins.
Reducer last_term() {
  using State = Reducer::State;
  return {[](const Expr& term, const Expr& position) { return State{term, position}; },
          [](const std::vector<Type>& types) { return State{Halide::cast(types[0], 0), -1}; },
          [](const State& a, const State& b) {
            return State{Halide::select(a[1] < b[1], b[0], a[0]), Halide::max(a[1], b[1])};
          },
          [](const State& state) { return state[0]; }};
}

Reducer reducer_for(Reduce reduce) {
  if (reduce == Reduce::prod) return Reducer::prod();
  if (reduce == Reduce::amax) return Reducer::max();
  if (reduce == Reduce::amin) return Reducer::min();
  // Only -0 leaves every float as it is, -0 too.
  Reducer sum = Reducer::sum();
  sum.identity = [](const std::vector<Type>& types) {
    return Reducer::State{constant(types[0], types[0].is_float() ? -0.0 : 0)};
  };
  return sum;
}

// The mean of integers, rounded down. Their high and low words are summed apart, so that no sum
// wraps around. `old` gives the element that a term goes to, if that counts as a term too.
Reducer integer_mean(const std::function<Expr(const Expr& position)>& old) {
  using State = Reducer::State;
  const auto high = [](const Expr& e) {
    return e.type().bits() == 64 ? cast(i64, e >> 32) : cast(i64, e) >> 32;
  };
  const auto low = [](const Expr& e) { return cast(i64, cast(u32, e)); };
  const auto enter = [=](const Expr& term, const Expr& position) {
    return State{high(term), low(term), 1, old ? old(position) : cast(term.type(), 0)};
  };
  const auto identity = [](const std::vector<Type>& types) {
    return State{cast(i64, 0), cast(i64, 0), 0, cast(types[3], 0)};
  };
  const auto combine = [](const State& a, const State& b) {
    return State{a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] | b[3]};
  };
  const auto result = [=](const State& state) {
    const Expr count = cast(i64, state[2]) + (old ? 1 : 0);
    const Expr highs = state[0] + high(state[3]);
    const Expr rest = (cast(u64, highs % count) << 32) + cast(u64, state[1] + low(state[3]));
    return (cast(u64, highs / count) << 32) + rest / cast(u64, count);
  };
  return {enter, identity, combine, result};
}

Tensor scatter_integer_mean(const Tensor& x, Entries entries, bool include_self) {
  const Grouping grouping =
      entries.grouping ? *entries.grouping : group_entries("scatter_reduce", x.shape(), entries);
  entries.grouping = grouping;
  // A kernel of its own reads them, so that the means may overwrite `x` in place.
  const Tensor olds =
      materialize("scatter_reduce_old", grouping.keys.shape(), [&](const Expr& position) {
        return x.read_or(unravel(Halide::max(grouping.keys(position), 0), x.shape()), 0);
      });
  const auto old = [&](const Expr& position) { return olds.read_or({position}, 0); };
  return combine_into("scatter_reduce", x, entries,
                      include_self ? integer_mean(old) : integer_mean(nullptr),
                      [](const Expr&, const Expr& mean, const Expr&) { return mean; });
}

}  // namespace

Tensor index_select(const Tensor& x, int dim, const Tensor& given_index) {
  dim = checked_dim("index_select", dim, x);
  check_list("index_select", given_index);
  const Tensor index = with_an_axis(given_index);
  const Requirement is_one{
      x.rank() > 0 || index.size(0) == 1,
      cat("index_select: ", x.name(), " has rank 0, so it takes one index, not {}"),
      {index.size(0)}};
  const auto element = [&](const Index& i) {
    const Expr position =
        i.empty() ? Halide::unsafe_promise_clamped(0, 0, index.size(0) - 1) : i[dim];
    return selected("index_select", x, dim, i, index, {position});
  };
  return compute("index_select", with_coordinate(x.shape(), dim, index.size(0)), element, {},
                 {is_one});
}

Tensor gather(const Tensor& given_x, int dim, const Tensor& index) {
  dim = checked_dim("gather", dim, given_x);
  check_index_type("gather", index);
  check_rank("gather", given_x, index);
  const Tensor x = with_an_axis(given_x);
  std::vector<Requirement> requirements;
  require_within("gather", index, x, dim, requirements);
  const auto element = [&](const Index& i) {
    return selected("gather", x, dim, i.empty() ? Index{0} : i, index, i);
  };
  return compute("gather", index.shape(), element, {}, requirements);
}

Tensor index_add(const Tensor& x, int dim, const Tensor& given_index, const Tensor& source,
                 const Expr& alpha, Sum sum, const std::optional<Grouping>& grouping) {
  dim = checked_dim("index_add", dim, x);
  check_list("index_add", given_index);
  const Tensor index = with_an_axis(given_index);
  const Tensor terms = scaled_rows(x, dim, index.size(0), source, alpha);
  const auto entry = [&](const Index& i) {
    return entry_into("index_add", x, dim, i, index, {i[dim]}, terms(i));
  };
  return accumulate(
      "index_add", x,
      {terms.shape(),
       entry,
       {},
       ops::checked_grouping("index_add", grouping, index.size(0), with_an_axis(x).size(dim))},
      sum);
}

Tensor index_add(const Tensor& x, int dim, const Grouping& grouping, const Tensor& source,
                 const Expr& alpha) {
  return index_add(x, dim, grouping.keys, source, alpha, Sum::deterministic, grouping);
}

Grouping group_scatter(const std::string& name, const Tensor& x, int dim, const Tensor& given) {
  const char* subject = name.c_str();
  dim = checked_dim(name, dim, x);
  check_index_type(name, given);
  check_rank(subject, x, given);
  const Tensor whole = with_an_axis(given);
  std::vector<Requirement> requirements;
  require_within(subject, whole, with_an_axis(x), dim, requirements);
  const Tensor index = ops::requiring(whole, whole.shape(), requirements);
  const auto entry = [&](const Index& i) { return entry_into(subject, x, dim, i, index, i, 0); };
  return group_entries(name, x.shape(), {index.shape(), entry});
}

Tensor scatter(const Tensor& x, int dim, const Tensor& index, const Tensor& source,
               const std::optional<Grouping>& grouping) {
  return combine_into("scatter", x, scattered("scatter", x, dim, index, source, grouping),
                      last_term(), [](const Expr&, const Expr& last, const Expr&) { return last; });
}

Tensor scatter_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source, Sum sum,
                   const std::optional<Grouping>& grouping) {
  return accumulate("scatter_add", x, scattered("scatter_add", x, dim, index, source, grouping),
                    sum);
}

Tensor scatter_reduce(const Tensor& x, int dim, const Tensor& index, const Tensor& source,
                      Reduce reduce, bool include_self, const std::optional<Grouping>& grouping) {
  const Entries entries = scattered("scatter_reduce", x, dim, index, source, grouping);
  if (reduce == Reduce::mean && !x.type().is_float())
    return scatter_integer_mean(x, entries, include_self);
  const Reducer reducer = reducer_for(reduce);
  const auto finish = [&](const Expr& old, Expr total, const Expr& terms) {
    if (include_self) total = reducer.combine(reducer.enter(old, 0), {total})[0];
    const Expr count = terms + (include_self ? 1 : 0);
    return reduce == Reduce::mean ? total / Halide::cast(total.type(), count) : total;
  };
  return combine_into("scatter_reduce", x, entries, reducer, finish);
}

}  // namespace heddle
