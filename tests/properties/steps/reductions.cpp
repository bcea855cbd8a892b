// Reductions, and the operators that are built on scans.
#include "tests/properties/steps/lines.h"
#include "tests/properties/steps/steps.h"
#include "tests/properties/steps/tuples.h"

namespace heddle::test::pipelines {
namespace {

Node add_reduction_along(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const Combiner combiner = random_combiner(p, dice, x.type(), Promise::positions);
  const Named<Reducer>& reducer = combiner.reducer;
  const Pipeline::Reference reference = reduced({x}, {axis}, combiner.running);
  if (dice.one_in(3)) {
    return p.add(Kind::reduction, {x}, HEDDLE_WRITTEN((x, axis, reducer), reduce(x, axis, reducer)),
                 reference);
  }
  const std::string name = p.listing.next_name();
  return p.add(Kind::reduction, {x},
               HEDDLE_WRITTEN((name, x, axis, reducer), reduce(name, x, axis, reducer)), reference);
}

void add_masked_scatter(Pipeline& p, Dice& dice, const Node& x, const Node& mask) {
  const Extent enough = p.dependent_extent([=, spare = dice.between(0, 2)](const Case& call) {
    int64_t needed = 0;
    call[x].for_each([&](const Sizes& i) { needed += call[mask][i].integer() != 0 ? 1 : 0; });
    return needed + spare;
  });
  const Node source = p.data_input(dice, {enough}, x.type());
  p.add(Kind::pointwise, {x}, HEDDLE_WRITTEN((x, mask, source), masked_scatter(x, mask, source)),
        [=](const Case& call) {
          auto next = call[source].values.begin();
          return Exact(call[x].shape, [&](const Sizes& i) {
            return call[mask][i].integer() != 0 ? *next++ : call[x][i];
          });
        });
}

void add_masked_select(Pipeline& p, const Node& x, const Node& mask) {
  const auto chosen = p.listing.declare(HEDDLE_WRITTEN((x, mask), masked_select(x, mask)));
  const std::string name = p.listing.next_name();
  const auto definition =
      HEDDLE_WRITTEN((name, chosen), compute(name, chosen.values.shape(), [&](const Expr& k) {
                       return Halide::select(k < chosen.count(), chosen.values(k), 0);
                     }));
  p.add(Kind::gather, {x}, definition, [=](const Case& call) {
    Exact y({call[x].count()});
    auto next = y.values.begin();
    call[x].for_each([&](const Sizes& i) {
      if (call[mask][i].integer() != 0) *next++ = call[x][i];
    });
    return y;
  });
}

}  // namespace

void add_reduction(Pipeline& p, Dice& dice, const Node& x, int axis) {
  if (!dice.one_in(3) || axis == x.rank() - 1) {
    add_reduction_along(p, dice, x, axis);
    return;
  }
  const Extents all = extents_of(x);
  const auto kept = listed<Expr>(without(all, axis, x.rank() - axis));
  const auto over = listed<Expr>(without(all, 0, axis));
  const Combiner combiner = random_combiner(p, dice, x.type(), Promise::positions);
  const Named<Reducer>& reducer = combiner.reducer;
  const std::string name = p.listing.next_name();
  p.add(Kind::reduction, {x},
        HEDDLE_WRITTEN((name, x, kept, over, reducer),
                       reduce(name, kept, over, reducer, [&](const Index& i) { return x(i); })),
        reduced({x}, axes_between(axis, x.rank()), combiner.running));
}

void add_tuple_reduction(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const TupleCombiner combiner = random_tuple_combiner(p, dice, x, Promise::positions);
  const Named<TupleReducer>& reducer = combiner.reducer;
  const auto terms = combiner.declare_terms(p);
  const bool takes_rest = dice.one_in(3);
  const Extents all = extents_of(x);
  const auto kept = listed<Expr>(without(all, axis, x.rank() - axis));
  const auto over = listed<Expr>(without(all, 0, axis));
  const auto read = combiner.declare_reader(p);
  const Results results =
      takes_rest
          ? p.listing.declare(HEDDLE_WRITTEN((kept, over, reducer, read),
                                             heddle::reduce(kept, over, reducer, read)))
          : p.listing.declare(HEDDLE_WRITTEN((terms, axis, reducer), reduce(terms, axis, reducer)));
  const std::vector<int> axes = axes_between(axis, takes_rest ? x.rank() : axis + 1);
  for (const int which : some_of(dice, results.size())) {
    add_result(p, Kind::reduction, combiner.terms, results, which,
               reduced(combiner.terms, axes, combiner.results[which]));
  }
}

// Each element over, or less, a reduction of its line.
void add_norm(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const Node total = add_reduction_along(p, dice, x, axis);
  const Type type = x.type(), work = wide(type);
  const bool divides = dice.one_in(2) && type.is_float();
  const std::string name = p.listing.next_name();
  const auto definition = HEDDLE_WRITTEN(
      (name, x, total, axis, type, work, divides), compute(name, x.shape(), [&](Index i) {
        const Expr own = Halide::cast(work, x(i));
        i.erase(i.begin() + axis);
        const Expr whole = Halide::cast(work, total(i));
        return Halide::cast(type, divides ? own / whole : own - whole);
      }));
  p.add(Kind::pointwise, {x, total}, definition, [=](const Case& call) {
    return Exact(call[x].shape, [&](const Sizes& i) {
      const Number whole = converted(work, total.type(), call[total][without(i, axis)]);
      return (divides ? divided : minus)(work, call[x][i], whole);
    });
  });
}

void add_cumsum(Pipeline& p, Dice& /*dice*/, const Node& x, int axis) {
  p.add(Kind::gather, {x}, HEDDLE_WRITTEN((x, axis), cumsum(x, axis)), [=](const Case& call) {
    std::vector<Total> totals(call[x].count(),
                              Total(x.type().is_float() ? wide(x.type()) : Type(i64)));
    return Exact(call[x].shape, [&](const Sizes& i) {
      Total& total = totals[call[x].position(with(i, axis, 0))];
      total.take(call[x][i]);
      return total.result();
    });
  });
}

void add_mask(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const int use = dice.between(0, 2);
  const Extents shape = extents_of(x);
  const Node mask = p.mask_input(dice, dice.one_in(3) ? with(shape, axis, fixed_extent(1)) : shape);
  if (use == 1) return add_masked_scatter(p, dice, x, mask);
  if (use == 2) return add_masked_select(p, x, mask);
  p.add(Kind::pointwise, {x}, HEDDLE_WRITTEN((x, mask), masked_fill(x, mask, 3)),
        [=](const Case& call) {
          return Exact(call[x].shape, [&](const Sizes& i) {
            return call[mask][i].integer() != 0 ? 3 : call[x][i];
          });
        });
}

}  // namespace heddle::test::pipelines
