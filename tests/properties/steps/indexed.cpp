// Steps that read or store at coordinates from the data.
#include "tests/properties/steps/groupings.h"
#include "tests/properties/steps/steps.h"
#include "tests/properties/steps/tuples.h"

namespace heddle::test::pipelines {
namespace {

// Each element of `source` goes to the place on `axis` that `index` names, unless that is -1.
struct Scattering {
  using Combine = std::function<Number(const Case&, const Number& old, const Terms&)>;

  // `x` is the source, or else the tensor that takes it. A row shares one index.
  static Scattering random(Pipeline& p, Dice& dice, const Node& x, int axis, bool has_rows,
                           int least_index = 0) {
    const bool is_source = dice.one_in(2);
    const Extent extent = p.random_extent(dice, most_beside(x));
    const Node other = p.data_input(dice, with(extents_of(x), axis, extent), x.type());
    const Node &into = is_source ? other : x, &source = is_source ? x : other;
    const Extents entries = has_rows ? Extents{extents_of(source)[axis]} : extents_of(source);
    return {into, source, p.index_input(dice, entries, extents_of(into)[axis], least_index), axis};
  }

  // Elements that no entry names keep their values.
  Pipeline::Reference reference(const Combine& combine,
                                const std::optional<Node>& count = {}) const {
    return [*this, combine, count](const Case& call) {
      Exact y = call[into];
      std::vector<Terms> terms(y.count());
      call[source].for_each([&](const Sizes& i) {
        const int64_t to = call[index][index.rank() == 1 ? Sizes{i[axis]} : i].integer();
        if (to < 0 || (count && i[0] >= call[*count].values[0].integer())) return;
        terms[y.position(with(i, axis, to))].push_back(
            {call[source][i], i[axis], second ? call[*second][i] : 0});
      });
      for (size_t at = 0; at < terms.size(); ++at) {
        if (!terms[at].empty()) y.values[at] = combine(call, y.values[at], terms[at]);
      }
      return y;
    };
  }

  // The entries, as a function of the source's coordinates.
  auto declare_entry(Pipeline& p) const {
    return p.listing.declare(HEDDLE_WRITTEN((source, index, axis), [&](const Index& i) {
      Index to = i;
      to[axis] = index.rank() == 1 ? index(i[axis]) : index(i);
      return Placed{to[axis] >= 0, to, source(i)};
    }));
  }

  // For the library's scatters, whose keys are the elements of `into`.
  MaybeGrouping draw_grouping(Pipeline& p, Dice& dice) const {
    const auto groups = [*this](const Case& call) {
      Sizes keys;
      call[index].for_each([&](const Sizes& i) {
        keys.push_back(call[into].position(with(i, axis, call[index][i].integer())));
      });
      return Groups(array_of(keys), call[into].count());
    };
    const Named<Expr> keys(element_count(into.shape()),
                           cat("element_count(", into.code, ".shape())"));
    return random_grouping(p, dice, index, keys, groups, [&](const std::string& name) {
      return p.listing.declare(
          HEDDLE_WRITTEN((name, into, axis, index), group_scatter(name, into, axis, index)));
    });
  }

  Node into, source, index;
  int axis;
  std::optional<Node> second = {};  // source, for a reducer that takes two terms
};

Sum random_sum(Dice& dice, Type type) {
  const Sum sum = dice.pick<Sum>({Sum::deterministic, Sum::fp32_atomic, Sum::fp32_atomic});
  return dice.one_in(3) && type == bf16 ? Sum::bf16_atomic : sum;
}

// fp32_atomic adds to a copy of a narrow tensor, so its result is not the atomic stage.
Kind kind_of(Sum sum, Type type) {
  if (sum == Sum::deterministic) return Kind::placement;
  return sum == Sum::fp32_atomic && type.bits() < 32 ? Kind::placement : Kind::atomic;
}

Scattering::Combine adding(Sum sum, Type type, const std::optional<Named<Scalar>>& alpha = {}) {
  return [=](const Case& call, const Number& old, const Terms& terms) {
    Total total(sum == Sum::bf16_atomic ? type : wide(type), old);
    for (const Term& term : terms)
      total.take(alpha ? times(wide(type), call[*alpha].values[0], term.value) : term.value);
    return total.result();
  };
}

Number floored_mean(const std::vector<Number>& values) {
  __extension__ using Wide = __int128;
  Wide total = 0;
  for (const Number& value : values) total += value.integer();
  const Wide count = values.size();
  return static_cast<int64_t>(total / count - (total % count < 0 ? 1 : 0));
}

Number reduced(Reduce reduce, Type type, const std::vector<Number>& values, const Number& zero) {
  if (reduce == Reduce::mean && !type.is_float()) return floored_mean(values);
  Total total(wide(type), zero);
  Number most = lowest(type), least = highest(type), product = 1;
  for (const Number& value : values) {
    total.take(value);
    most = larger(most, value);
    least = smaller(least, value);
    if (reduce == Reduce::prod) product = times(type, product, value);
  }
  switch (reduce) {
    case Reduce::sum: return total.result();
    case Reduce::mean: return divided(wide(type), total.result(), values.size());
    case Reduce::prod: return product;
    default: return reduce == Reduce::amax ? most : least;
  }
}

// Places from -`beyond` up to `size` + `beyond`, of which no two are alike. The rest are `none`.
Exact distinct_places(Dice& dice, const Sizes& shape, int64_t size, int beyond, int none) {
  Dice shuffles(dice.between(0, 1023));
  std::vector<int> places = shuffles.permutation(size + 2 * beyond);
  return {shape, [&](const Sizes& i) {
            const bool is_used = i[0] < static_cast<int64_t>(places.size()) && !shuffles.one_in(5);
            return is_used ? places[i[0]] - beyond : none;
          }};
}

void add_combined(Pipeline& p, Dice& dice, const Scattering& entries) {
  const Node &into = entries.into, &source = entries.source;
  const Type type = into.type(), work = wide(type);
  const Combiner combiner = random_combiner(p, dice, type, Promise::rising_positions);
  const Named<Reducer>& reducer = combiner.reducer;
  const Type result_type = reduce("sample", source, 0, reducer).type();
  const auto entry = entries.declare_entry(p);
  const auto finish = p.listing.declare(
      HEDDLE_WRITTEN((work), [=](const Expr& old, const Expr& result, const Expr& count) {
        return Halide::cast(work, old) * Halide::cast(work, count) + Halide::cast(work, result);
      }));
  const std::string name = p.listing.next_name();
  p.add(Kind::placement, {into, source},
        HEDDLE_WRITTEN((name, into, source, entry, reducer, finish),
                       combine_into(name, into, {source.shape(), entry}, reducer, finish)),
        entries.reference([=](const Case& call, const Number& old, const Terms& terms) {
          return plus(work, times(work, old, terms.size()),
                      converted(work, result_type, combiner.result(call, terms)));
        }));
}

}  // namespace

void add_selection(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const bool is_gather = dice.one_in(3);
  const Extents shape = extents_of(x);
  const Extent picks = p.random_extent(dice, most_beside(x));
  const Node index =
      p.index_input(dice, is_gather ? with(shape, axis, picks) : Extents{picks}, shape[axis]);
  const auto reference = [=](const Case& call) {
    return Exact(with(call[x].shape, axis, picks.in(call)), [&](const Sizes& i) {
      return call[x][with(i, axis, call[index][is_gather ? i : Sizes{i[axis]}].integer())];
    });
  };
  if (is_gather) {
    p.add(Kind::gather, {x}, HEDDLE_WRITTEN((x, axis, index), gather(x, axis, index)), reference);
  } else {
    p.add(Kind::gather, {x}, HEDDLE_WRITTEN((x, axis, index), index_select(x, axis, index)),
          reference);
  }
}

void add_indexed_sum(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const Type type = x.type();
  const Sum sum = random_sum(dice, type);
  const bool has_rows = dice.all_but_one_in(3);
  const Scattering entries = Scattering::random(p, dice, x, axis, has_rows);
  const Node &into = entries.into, &index = entries.index, &source = entries.source;
  const auto add = [&](const auto& definition, const Scattering::Combine& combine) {
    p.add(kind_of(sum, type), {into, source}, definition, entries.reference(combine));
  };
  if (!has_rows) {
    const MaybeGrouping grouping =
        sum == Sum::deterministic ? entries.draw_grouping(p, dice) : MaybeGrouping({}, "{}");
    add(HEDDLE_WRITTEN((into, axis, index, source, sum, grouping),
                       scatter_add(into, axis, index, source, sum, grouping)),
        adding(sum, type));
  } else if (dice.one_in(3) && type.is_float() && sum != Sum::bf16_atomic) {
    const Named<Scalar> alpha = p.scalar(f32);
    add(HEDDLE_WRITTEN((into, axis, index, source, alpha, sum),
                       index_add(into, axis, index, source, alpha, sum)),
        adding(sum, type, alpha));
  } else {
    add(HEDDLE_WRITTEN((into, axis, index, source, sum),
                       index_add(into, axis, index, source, 1, sum)),
        adding(sum, type));
  }
}

// Some entries are dropped by their condition, and some by a count in a tensor.
void add_accumulation(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const Sum sum = random_sum(dice, x.type());
  const bool has_rows = dice.one_in(2);
  const Scattering entries = Scattering::random(p, dice, x, axis, has_rows, -1);
  const Node &into = entries.into, &source = entries.source;
  std::optional<Node> count;
  if (dice.one_in(4)) count = p.index_input(dice, {}, extents_of(source)[0], -1);
  const Named<Expr> limit(count ? (*count)() : Expr(), count ? count->code + "()" : "Expr()");
  const auto entry = entries.declare_entry(p);
  const std::string name = p.listing.next_name();
  p.add(kind_of(sum, x.type()), {into, source},
        HEDDLE_WRITTEN((name, into, source, entry, limit, sum),
                       accumulate(name, into, {source.shape(), entry, limit}, sum)),
        entries.reference(adding(sum, x.type()), count));
}

void add_scatter(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const Scattering entries = Scattering::random(p, dice, x, axis, false);
  const Node &into = entries.into, &index = entries.index, &source = entries.source;
  const MaybeGrouping grouping = entries.draw_grouping(p, dice);
  if (!dice.all_but_one_in(4)) {
    p.add(Kind::placement, {into, source},
          HEDDLE_WRITTEN((into, axis, index, source, grouping),
                         scatter(into, axis, index, source, grouping)),
          entries.reference(
              [](const Case&, const Number&, const Terms& terms) { return terms.back().value; }));
    return;
  }
  // A product of floats depends on its order.
  const Reduce how =
      dice.pick<Reduce>({Reduce::amax, Reduce::amin, Reduce::sum, Reduce::mean, Reduce::mean,
                         x.type().is_float() ? Reduce::sum : Reduce::prod});
  const bool includes_self = dice.one_in(2);
  p.add(Kind::placement, {into, source},
        HEDDLE_WRITTEN((into, axis, index, source, how, includes_self, grouping),
                       scatter_reduce(into, axis, index, source, how, includes_self, grouping)),
        entries.reference([=](const Case&, const Number& old, const Terms& terms) {
          std::vector<Number> values(includes_self ? 1 : 0, old);
          for (const Term& term : terms) values.push_back(term.value);
          // Without the old value, the manual leaves open which zero a sum starts from.
          return reduced(how, x.type(), values, {-0.0L, includes_self ? -0.0L : 0.0L});
        }));
}

void add_combination(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const bool has_rows = dice.one_in(2);
  add_combined(p, dice, Scattering::random(p, dice, x, axis, has_rows, -1));
}

// Too many entries for one kernel to sort, and mostly enough keys to be sorted in buckets.
void add_combination_of_many(Pipeline& p, Dice& dice) {
  const auto extent = [&](int least, int most) {
    const auto draw = [=](Dice& own) { return own.between(least, most); };
    return p.has_symbolic_sizes ? p.symbolic_extent(draw) : fixed_extent(draw(dice));
  };
  const Extent keys = extent(3000, 9000), entries = extent(49'153, 54'000);
  const Extent width = fixed_extent(dice.between(1, 2));
  const Type type = random_type(dice);
  const Node into = p.data_input(dice, {keys, width}, type);
  const Node source = p.data_input(dice, {entries, width}, type);
  add_combined(p, dice, {into, source, p.index_input(dice, {entries}, keys, -1), 0});
}

// Into two tensors, each of which takes one of the first two results.
void add_tuple_combination(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const bool has_rows = dice.one_in(2);
  Scattering entries = Scattering::random(p, dice, x, axis, has_rows, -1);
  const Node into = entries.into, source = entries.source, index = entries.index;
  const Node other = p.data_input(dice, extents_of(into), random_type(dice));
  const TupleCombiner combiner = random_tuple_combiner(p, dice, source, Promise::rising_positions);
  const Named<TupleReducer>& reducer = combiner.reducer;
  const auto terms = combiner.declare_terms(p);
  const auto read = combiner.declare_reader(p);
  const auto entry = p.listing.declare(HEDDLE_WRITTEN((read, index, axis), [&](const Index& i) {
    Index to = i;
    to[axis] = index.rank() == 1 ? index(i[axis]) : index(i);
    return PlacedTuple{to[axis] >= 0, to, read(i)};
  }));
  const Type first = wide(into.type()), second = wide(other.type());
  const auto finish = p.listing.declare(HEDDLE_WRITTEN(
      (first, second), [=](const Values& old, const Values& results, const Expr& count) {
        return Values{cast(first, old[0]) * cast(first, count) + cast(first, results[0]),
                      cast(second, old[1]) - cast(second, results[1])};
      }));
  const Results results = p.listing.declare(
      HEDDLE_WRITTEN((into, other, source, entry, reducer, finish),
                     combine_into({into, other}, {source.shape(), entry}, reducer, finish)));
  const std::vector<Tensor> samples = reduce(terms, 0, reducer);
  entries.second = combiner.terms.back();
  for (const int which : some_of(dice, results.size())) {
    entries.into = which == 0 ? into : other;
    const Type work = which == 0 ? first : second, result_type = samples[which].type();
    std::vector<Node> operands{entries.into, which == 0 ? other : into};
    operands.insert(operands.end(), combiner.terms.begin(), combiner.terms.end());
    add_result(p, Kind::placement, operands, results, which,
               entries.reference([=](const Case& call, const Number& old, const Terms& named) {
                 const Number result =
                     converted(work, result_type, combiner.results[which](call, named).back());
                 return which == 0 ? plus(work, times(work, old, named.size()), result)
                                   : minus(work, old, result);
               }));
  }
}

// As into a cache. Some calls name places outside it, which are dropped or reported.
void add_placement(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const Extent size = extents_of(x)[axis], count = p.random_extent(dice, most_beside(x));
  const Node source = p.data_input(dice, with(extents_of(x), axis, count), x.type());
  const int none = -9;
  const Type index_type = dice.one_in(2) ? i64 : i32;
  const Node index =
      p.input(dice, {count}, index_type, [=](const Case& call, Dice& values, const Sizes& shape) {
        const int beyond = values.one_in(3) ? 2 : 0;
        return distinct_places(values, shape, size.in(call), beyond, none);
      });
  const OutOfRange outside = dice.all_but_one_in(3) ? OutOfRange::reported : OutOfRange::dropped;
  const auto entry =
      p.listing.declare(HEDDLE_WRITTEN((source, index, axis, none), [&](const Index& i) {
        Index to = i;
        to[axis] = index(i[axis]);
        return Placed{to[axis] != none, to, source(i)};
      }));
  const auto is_inside = [=](const Case& call, int64_t to) {
    return to >= 0 && to < size.in(call);
  };
  const Node placed = p.add(
      Kind::placement, {x, source},
      HEDDLE_WRITTEN((x, source, entry, outside), place_into(x, source.shape(), entry, outside)),
      [=](const Case& call) {
        Exact y = call[x];
        call[source].for_each([&](const Sizes& i) {
          const int64_t to = call[index].values[i[axis]].integer();
          if (is_inside(call, to)) y[with(i, axis, to)] = call[source][i];
        });
        return y;
      });
  if (outside == OutOfRange::dropped) return;
  p.add_fault(placed, [=](const Case& call) {
    const std::vector<Number>& places = call[index].values;
    return call[source].count() > 0 &&
           std::any_of(places.begin(), places.end(), [&](const Number& to) {
             return to.integer() != none && !is_inside(call, to.integer());
           });
  });
}

}  // namespace heddle::test::pipelines
