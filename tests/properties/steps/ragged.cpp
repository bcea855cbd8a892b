// Steps on runs of rows: segments, groups, bags and the update of the rows that bags name.
#include <numeric>

#include "tests/properties/steps/groupings.h"
#include "tests/properties/steps/steps.h"
#include "tests/properties/steps/tuples.h"

namespace heddle::test::pipelines {
namespace {

// The positions in each segment, or the entries in each group or bag.
using Runs = std::vector<Sizes>;

struct Offsets {
  Offsets(Pipeline& p, Dice& dice, const Extent& segments, const Extent& positions)
      : positions(positions),
        includes_last(dice.one_in(3)),
        starts(sorted_input(p, dice, segments)) {}

  Node sorted_input(Pipeline& p, Dice& dice, const Extent& segments) const {
    const auto more = [segments](const Case& call) { return segments.in(call) + 1; };
    const Extent count = !includes_last          ? segments
                         : known_value(segments) ? fixed_extent(*known_value(segments) + 1)
                                                 : p.dependent_extent(more);
    const Type type = dice.one_in(2) ? i64 : i32;
    return p.input(dice, {count}, type,
                   [end = positions](const Case& call, Dice& values, const Sizes& shape) {
                     Exact drawn = random_integers(values, shape, 0, end.in(call));
                     std::sort(drawn.values.begin(), drawn.values.end(), is_less);
                     if (!values.one_in(4) && drawn.count() > 0) drawn.values[0] = 0;
                     return drawn;
                   });
  }

  Sizes bounds(const Case& call) const {
    Sizes all;
    for (const Number& start : call[starts].values) all.push_back(start.integer());
    if (!includes_last) all.push_back(positions.in(call));
    return all;
  }

  Runs runs(const Case& call) const {
    const Sizes ends = bounds(call);
    Runs all(ends.size() - 1);
    for (size_t run = 0; run < all.size(); ++run) {
      all[run].resize(ends[run + 1] - ends[run]);
      std::iota(all[run].begin(), all[run].end(), ends[run]);
    }
    return all;
  }

  Extent positions;
  bool includes_last;
  Node starts;
};

Exact marked(int64_t positions, const Sizes& places) {
  Exact marks({positions});
  for (const int64_t place : places) {
    if (place < positions) marks.values[place] = 1;
  }
  return marks;
}

// For each key and one more, how many entries have a lesser one.
Exact offsets_by_key(const Exact& index, int64_t key_count) {
  Sizes offsets(key_count + 1);
  for (const Number& key : index.values) {
    if (key.integer() >= 0) ++offsets[key.integer() + 1];
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  return array_of(offsets);
}

struct RandomBags {
  RandomBags(Pipeline& p, Dice& dice, const Extent& count, const Extent& rows, bool may_weigh) {
    const bool is_ragged = dice.all_but_one_in(4);
    Extents shape{is_ragged ? p.random_extent(dice, 1000) : count};
    if (!is_ragged) shape.push_back(p.random_extent(dice, 65));
    index = p.index_input(dice, shape, rows);
    if (is_ragged) offsets.emplace(p, dice, count, shape[0]);
    if (dice.one_in(2) && may_weigh) weights = p.data_input(dice, shape, f32);
    skips_row_0 = dice.one_in(4) && known_value(rows) != 0;
    const Bags all{*index, offsets ? std::optional<Tensor>(offsets->starts) : std::nullopt, weights,
                   offsets && offsets->includes_last,
                   skips_row_0 ? std::optional(0) : std::nullopt};
    bags.emplace(all, cat("Bags{", index->code, ", ", offsets ? offsets->starts.code : "{}", ", ",
                          weights ? weights->code : "{}", ", ", spelling(all.include_last_offset),
                          ", ", skips_row_0 ? "0" : "{}", "}"));
  }

  // The bags of a backward pass, now and then with a grouping.
  Named<Bags> backward(Pipeline& p, Dice& dice, const Node& table) const {
    const Extent rows = extents_of(table)[0];
    const auto groups = [*this, rows](const Case& call) {
      Sizes keys(call[*index].count(), -1);
      for (const Sizes& bag : runs(call, rows.in(call))) {
        for (const int64_t entry : bag) keys[entry] = row(call, entry);
      }
      return Groups(array_of(keys), rows.in(call));
    };
    const Named<Bags>& plain = *bags;
    const MaybeGrouping grouping =
        random_grouping(p, dice, *index, rows, groups, [&](const std::string& name) {
          return p.listing.declare(
              HEDDLE_WRITTEN((name, table, plain), group_bags(name, table, plain)));
        });
    Bags grouped = plain;
    grouped.grouping = grouping;
    return {grouped, cat(plain.code.substr(0, plain.code.size() - 1), ", ", grouping.code, "}")};
  }

  Runs runs(const Case& call, int64_t rows) const {
    if (skips_row_0 && rows == 0) throw Unsuitable();
    Runs all = offsets ? offsets->runs(call) : Runs(call[*index].shape[0]);
    if (!offsets)
      call[*index].for_each([&](const Sizes& i) { all[i[0]].push_back(call[*index].position(i)); });
    for (Sizes& bag : all) {
      const auto is_skipped = [&](int64_t entry) { return skips_row_0 && row(call, entry) == 0; };
      bag.erase(std::remove_if(bag.begin(), bag.end(), is_skipped), bag.end());
    }
    return all;
  }

  int64_t row(const Case& call, int64_t entry) const {
    return call[*index].values[entry].integer();
  }

  Number weighted(const Case& call, int64_t entry, const Number& value) const {
    return weights ? times(f32, call[*weights].values[entry], value) : value;
  }

  // The gradient of each row that the bags name. With `is_mean`, a bag's entries share its own.
  std::map<int64_t, std::vector<Total>> gradients(const Case& call, const Node& grad, int64_t rows,
                                                  bool is_mean = false) const {
    const Runs all = runs(call, rows);
    const int64_t width = call[grad].shape[1];
    std::map<int64_t, std::vector<Total>> sums;
    call[grad].for_each([&](const Sizes& i) {
      for (const int64_t entry : all[i[0]]) {
        const Number share = weighted(call, entry, call[grad][i]);
        sums.try_emplace(row(call, entry), width, Total(f32))
            .first->second[i[1]]
            .take(is_mean ? divided(f32, share, all[i[0]].size()) : share);
      }
    });
    return sums;
  }

  std::optional<Node> index, weights;
  std::optional<Offsets> offsets;
  bool skips_row_0;
  std::optional<Named<Bags>> bags;
};

}  // namespace

void add_segments(Pipeline& p, Dice& dice, const Node& x, int /*axis*/) {
  const Extents shape = extents_of(x);
  const Offsets offsets(p, dice, p.random_extent(dice, 40), shape[0]);
  const Node& starts = offsets.starts;
  const bool includes_last = offsets.includes_last;
  const std::string bounds = p.listing.next_name();
  const auto segments = p.listing.declare(HEDDLE_WRITTEN(
      (bounds, starts, x, includes_last), segments_of(bounds, starts, x.size(0), includes_last)));
  std::optional<Node> mask;
  Named<std::function<Expr(const Expr&)>> takes({}, "{}");
  if (dice.one_in(3)) {
    const Node& on = mask.emplace(p.mask_input(dice, {shape[0]}));
    const auto test = p.listing.declare(
        HEDDLE_WRITTEN((on), [=](const Expr& at) { return Halide::cast(i32, on(at)) != 0; }));
    takes = {test, test.code};
  }
  const auto reference = [=](const Node& second, const Running& running) {
    return [=](const Case& call) {
      const Runs runs = offsets.runs(call);
      return Exact(with(call[x].shape, 0, runs.size()), [&](const Sizes& i) {
        Terms terms;
        for (const int64_t at : runs[i[0]]) {
          if (!mask || call[*mask].values[at].integer() != 0)
            terms.push_back({call[x][with(i, 0, at)], at, call[second][with(i, 0, at)]});
        }
        return running(call, terms).back();
      });
    };
  };
  const auto row = listed<Expr>(without(shape, 0));
  if (dice.one_in(2)) {
    const TupleCombiner combiner = random_tuple_combiner(p, dice, x, Promise::positions);
    const Named<TupleReducer>& reducer = combiner.reducer;
    const auto read = combiner.declare_reader(p);
    const std::string name = p.listing.next_name();
    const Results results = p.listing.declare(
        HEDDLE_WRITTEN((name, segments, row, reducer, read, takes),
                       reduce_segments(name, segments, row, reducer, read, takes)));
    for (const int which : some_of(dice, results.size())) {
      add_result(p, Kind::fold, combiner.terms, results, which,
                 reference(combiner.terms.back(), combiner.results[which]));
    }
    return;
  }
  const Combiner combiner = random_combiner(p, dice, x.type(), Promise::positions);
  const Named<Reducer>& reducer = combiner.reducer;
  const std::string name = p.listing.next_name();
  const auto definition = HEDDLE_WRITTEN(
      (name, segments, row, reducer, x, takes),
      reduce_segments(name, segments, row, reducer, [&](const Index& i) { return x(i); }, takes));
  p.add(Kind::fold, {x}, definition, reference(x, combiner.running));
}

void add_segment_scan(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const Extent positions = extents_of(x)[axis];
  const Offsets offsets(p, dice, p.random_extent(dice, 40), positions);
  const Node& starts = offsets.starts;
  const bool includes_last = offsets.includes_last;
  const Node firsts =
      p.add(Kind::fold, {},
            HEDDLE_WRITTEN((starts, positions, includes_last),
                           segments_of(starts, positions, includes_last).firsts()),
            [=](const Case& call) { return marked(positions.in(call), offsets.bounds(call)); });
  add_restarting_scan(p, dice, x, axis, firsts);
}

void add_groups(Pipeline& p, Dice& dice, const Node& x, int /*axis*/) {
  const Extents shape = extents_of(x);
  // A Size must be that of an input's axis.
  const Extent keys =
      dice.one_in(3) ? extents_of(p.inputs[0]).back() : fixed_extent(random_size(dice, 4100));
  const Node index = p.index_input(dice, {shape[0]}, keys, -1);
  const std::string sorted = p.listing.next_name();
  const auto grouping = p.listing.declare(HEDDLE_WRITTEN(
      (sorted, index, keys), group_by(sorted, index.size(0), keys, [&](const Expr& e) {
        return Keyed{index(e) >= 0, index(e)};
      })));
  if (dice.one_in(3)) {
    p.add(Kind::gather, {}, HEDDLE_WRITTEN((grouping), grouping.keys),
          [=](const Case& call) { return array_of(Groups(call[index], keys.in(call)).keys); });
  }
  if (dice.one_in(2)) {
    p.add(Kind::stored, {}, HEDDLE_WRITTEN((grouping), grouping.offsets()),
          [=](const Case& call) { return offsets_by_key(call[index], keys.in(call)); });
  }
  if (dice.one_in(4)) {
    p.add(Kind::fold, {}, HEDDLE_WRITTEN((grouping), grouping.segments().firsts()),
          [=](const Case& call) {
            return marked(call[index].count(), Groups(call[index], keys.in(call)).starts);
          });
  }
  const Combiner combiner = random_combiner(p, dice, x.type(), Promise::positions);
  const Named<Reducer>& reducer = combiner.reducer;
  const auto row = listed<Expr>(without(shape, 0));
  const std::string name = p.listing.next_name();
  const auto definition =
      HEDDLE_WRITTEN((name, grouping, row, reducer, x),
                     reduce_segments(name, grouping.segments(), row, reducer, [&](Index i) {
                       i[0] = grouping.entry(i[0]);
                       return x(i);
                     }));
  p.add(Kind::fold, {x}, definition, [=](const Case& call) {
    const Groups groups(call[index], keys.in(call));
    return Exact(with(call[x].shape, 0, groups.starts.size() - 1), [&](const Sizes& i) {
      Terms terms;
      for (int64_t at = groups.starts[i[0]]; at < groups.starts[i[0] + 1]; ++at)
        terms.push_back({call[x][with(i, 0, groups.order[at])], at});
      return combiner.result(call, terms);
    });
  });
}

// The grouping is made in the same call, or given as if an earlier one had stored it.
void add_grouped_sum(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const Extent entries = p.random_extent(dice, most_beside(x)), keys = extents_of(x)[axis];
  const Node source = p.data_input(dice, with(extents_of(x), axis, entries), x.type());
  const Node index = p.index_input(dice, {entries}, keys);
  const std::string name = p.listing.next_name();
  const auto groups = [=](const Case& call) { return Groups(call[index], keys.in(call)); };
  const Named<Grouping> grouping =
      dice.all_but_one_in(3)
          ? stored_grouping(p, entries, keys, groups)
          : p.listing.declare(HEDDLE_WRITTEN((name, index, keys), group_by(name, index, keys)));
  p.add(Kind::placement, {x},
        HEDDLE_WRITTEN((x, axis, grouping, source), index_add(x, axis, grouping, source)),
        [=](const Case& call) {
          std::vector<Total> sums;
          for (const Number& old : call[x].values) sums.emplace_back(wide(x.type()), old);
          call[source].for_each([&](const Sizes& i) {
            const int64_t to = call[index].values[i[axis]].integer();
            sums[call[x].position(with(i, axis, to))].take(call[source][i]);
          });
          return Exact(call[x].shape,
                       [&](const Sizes& i) { return sums[call[x].position(i)].result(); });
        });
}

void add_bags(Pipeline& p, Dice& dice, const Node& x, int /*axis*/) {
  const auto mode = static_cast<BagMode>(dice.between(0, 2));
  const RandomBags random(p, dice, p.random_extent(dice, 40), extents_of(x)[0],
                          mode == BagMode::sum);
  const Named<Bags>& bags = *random.bags;
  p.add(Kind::fold, {x}, HEDDLE_WRITTEN((x, bags, mode), embedding_bag(x, bags, mode)),
        [=](const Case& call) {
          const Runs runs = random.runs(call, call[x].shape[0]);
          return Exact(with(call[x].shape, 0, runs.size()), [&](const Sizes& i) {
            const Sizes& bag = runs[i[0]];
            Total total(f32);
            Number most = bag.empty() ? 0 : lowest(f32);
            for (const int64_t entry : bag) {
              const Number value = call[x][{random.row(call, entry), i[1]}];
              total.take(random.weighted(call, entry, value));
              most = larger(most, value);
            }
            if (mode == BagMode::max || bag.empty()) return most;
            return mode == BagMode::sum ? total.result() : divided(f32, total.result(), bag.size());
          });
        });
}

void add_bags_backward(Pipeline& p, Dice& dice, const Node& grad, int /*axis*/) {
  const BagMode mode = dice.one_in(2) ? BagMode::mean : BagMode::sum;
  const Extent rows = p.random_extent(dice, 257);
  const Node table = p.data_input(dice, with(extents_of(grad), 0, rows), grad.type());
  const RandomBags random(p, dice, extents_of(grad)[0], rows, mode == BagMode::sum);
  const Named<Bags> bags = random.backward(p, dice, table);
  p.add(Kind::fold, {grad},
        HEDDLE_WRITTEN((table, bags, grad, mode), embedding_bag_backward(table, bags, grad, mode)),
        [=](const Case& call) {
          const auto sums = random.gradients(call, grad, rows.in(call), mode == BagMode::mean);
          return Exact(call[table].shape, [&](const Sizes& i) {
            return sums.count(i[0]) > 0 ? sums.at(i[0])[i[1]].result() : 0;
          });
        });
}

// A row's moment gains a reduction of its gradient. Its weights take a step that depends on that,
// in some rules only where the old moment is positive.
void add_row_update(Pipeline& p, Dice& dice, const Node& grad, int /*axis*/) {
  const Extents shape = with(extents_of(grad), 0, p.random_extent(dice, 257));
  const Node table = p.data_input(dice, shape, dice.one_in(2) ? bf16 : f32);
  const Node moment = p.data_input(dice, {shape[0]}, dice.one_in(4) ? bf16 : f32);
  const RandomBags random(p, dice, extents_of(grad)[0], shape[0], true);
  const Named<Bags> bags = random.backward(p, dice, table);

  const Named<Scalar> rate = p.scalar(f32);
  const Combiner combiner = random_combiner(p, dice, f32, Promise::positions);
  const Named<Reducer>& reducer = combiner.reducer;
  const Type result_type = reduce("sample", cast(f32, grad), 0, reducer).type();
  const bool is_gated = dice.one_in(2), broadcasts = dice.one_in(2);
  const auto rule = p.listing.declare(
      HEDDLE_WRITTEN((reducer, rate, is_gated, broadcasts), [&](const Rows& rows) {
        const Tensor &g = rows.gradient, total = reduce("total", g, 1, reducer);
        const Tensor gained = compute("gained", total.shape(), [&](const Expr& r) {
          return rows.state[1](r) + Halide::cast(f32, total(r));
        });
        const Tensor moved = compute("moved", g.shape(), [&](const Expr& r, const Expr& j) {
          return rows.state[0](r, j) - rate * g(r, j) +
                 (broadcasts ? gained.unsqueeze(1)(r, 0) : gained(r));
        });
        const Tensor is_open =
            map("is_open", rows.state[1], [](const Expr& old) { return old > 0; });
        return std::vector<NewRows>{is_gated ? NewRows(moved, is_open) : NewRows(moved), gained};
      }));
  const std::string name = p.listing.next_name();
  const auto next =
      p.listing.declare(HEDDLE_WRITTEN((name, table, moment, bags, grad, rule),
                                       update_rows(name, {table, moment}, bags, grad, rule)));

  const auto updated = [=](const Case& call) {
    if (call[table].shape[1] == 0) throw Unsuitable();  // a row's first column stores its moment
    std::array state{call[table], call[moment]};
    for (const auto& [row, sums] : random.gradients(call, grad, call[table].shape[0])) {
      Terms terms;
      for (const Total& sum : sums)
        terms.push_back({sum.result(), static_cast<int64_t>(terms.size())});
      const Number old = call[moment].values[row];
      const Number gained =
          plus(f32, old, converted(f32, result_type, combiner.result(call, terms)));
      state[1].values[row] = gained;
      if (is_gated && !is_less(0, old)) continue;
      for (const Term& term : terms) {
        Number& weight = state[0][{row, term.position}];
        weight =
            plus(f32, minus(f32, weight, times(f32, call[rate].values[0], term.value)), gained);
      }
    }
    return state;
  };
  p.add(Kind::update, {table, grad}, HEDDLE_WRITTEN((next), next[0]),
        [=](const Case& call) { return updated(call)[0]; });
  p.add(Kind::update, {moment, grad}, HEDDLE_WRITTEN((next), next[1]),
        [=](const Case& call) { return updated(call)[1]; });
}

}  // namespace heddle::test::pipelines
