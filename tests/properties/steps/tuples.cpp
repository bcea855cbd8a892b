#include "tests/properties/steps/tuples.h"

#include "tests/properties/steps/steps.h"

namespace heddle::test::pipelines {
namespace {

using Numbers = std::vector<Number>;
using State = Reducer::State;
using Types = std::vector<Type>;

Node second_term(Pipeline& p, Dice& dice, const Node& x) {
  if (!dice.all_but_one_in(3)) return x;
  const Type type = dice.one_in(8) ? Type(f8e4m3) : random_type(dice);
  return p.data_input(dice, extents_of(x), type);
}

// Any two reducers in one state, which may be up to 256 bits wide.
TupleCombiner side_by_side(Pipeline& p, Dice& dice, const Node& x, Promise promise) {
  const Node y = second_term(p, dice, x);
  const Combiner first = random_combiner(p, dice, x.type(), promise);
  const Combiner second = random_combiner(p, dice, y.type(), promise);
  const Named<Reducer>&left = first.reducer, &right = second.reducer;
  const int width = static_cast<int>(left.enter(0.0F, 0).size());
  const auto both = HEDDLE_WRITTEN((left, right, width), [=] {
    const auto head = [=](auto all) { return decltype(all)(all.begin(), all.begin() + width); };
    const auto tail = [=](auto all) { return decltype(all)(all.begin() + width, all.end()); };
    const auto joined = [](State a, const State& b) {
      a.insert(a.end(), b.begin(), b.end());
      return a;
    };
    return TupleReducer{
        [=](const Values& v, const Expr& at) {
          return joined(left.enter(v[0], at), right.enter(v[1], at));
        },
        [=](const Types& t) { return joined(left.identity(head(t)), right.identity(tail(t))); },
        [=](const State& a, const State& b) {
          return joined(left.combine(head(a), head(b)), right.combine(tail(a), tail(b)));
        },
        [=](const State& s) { return Values{left.result(head(s)), right.result(tail(s))}; },
        left.is_commutative && right.is_commutative};
  }());
  const auto of_second = [running = second.running](const Case& call, Terms terms) {
    for (Term& term : terms) term.value = term.second;
    return running(call, terms);
  };
  return {p.listing.declare(both), {x, y}, {first.running, of_second}};
}

// The terms are the state, and so are the results.
TupleCombiner greatest_and_least(Pipeline& p, Dice& dice, const Node& x, Promise /*promise*/) {
  const Node y = second_term(p, dice, x);
  const auto identity = p.listing.declare(HEDDLE_WRITTEN((), [](const Types& types) {
    return State{cast(types[0], -INFINITY), cast(types[1], INFINITY)};
  }));
  const auto combine = p.listing.declare(HEDDLE_WRITTEN((), [](const State& a, const State& b) {
    return State{Halide::max(a[0], b[0]), Halide::min(a[1], b[1])};
  }));
  const auto greatest = [type = x.type()](const Case&, const Terms& terms) {
    Numbers results{lowest(type)};
    for (const Term& term : terms) results.push_back(larger(results.back(), term.value));
    return results;
  };
  const auto least = [type = y.type()](const Case&, const Terms& terms) {
    Numbers results{highest(type)};
    for (const Term& term : terms) results.push_back(smaller(results.back(), term.second));
    return results;
  };
  return {p.listing.declare(
              HEDDLE_WRITTEN((identity, combine), (TupleReducer{{}, identity, combine, {}}))),
          {x, y},
          {greatest, least}};
}

TupleCombiner max_and_position(Pipeline& p, Dice& /*dice*/, const Node& x, Promise /*promise*/) {
  const auto part = [type = x.type()](bool is_position) {
    return [=](const Case&, const Terms& terms) {
      Term best{lowest(type), INT32_MAX};
      Numbers results{is_position ? best.position : best.value};
      for (const Term& term : terms) {
        const Real value = term.value.only(), so_far = best.value.only();
        if (outranks(value, so_far) || (!outranks(so_far, value) && term.position < best.position))
          best = term;
        results.push_back(is_position ? best.position : best.value);
      }
      return results;
    };
  };
  return {p.listing.declare(HEDDLE_WRITTEN((), TupleReducer::max_and_position())),
          {x},
          {part(false), part(true)}};
}

TupleCombiner mean_and_variance(Pipeline& p, Dice& /*dice*/, const Node& x, Promise /*promise*/) {
  const auto part = [work = wide_float(x.type())](bool is_variance) {
    return [=](const Case&, const Terms& terms) {
      Numbers results{NAN};
      Real count = 0, total = 0, squares = 0, largest = 0;
      for (const Term& term : terms) {
        const Real value = rounded(work, term.value).only();
        if (std::isfinite(value) && std::abs(value) > 1e12L) throw Unsuitable();
        count += 1;
        total += value;
        squares += value * value;
        largest = std::max(largest, std::abs(value));
        const Real mean = total / count, want = is_variance ? squares / count - mean * mean : mean;
        const Real scale = is_variance ? squares / count : largest;
        const Real error = (count + 8) * 8 * unit_roundoff(work) * scale + 0x1p-126L;
        results.push_back(std::isfinite(want) ? rounded(work, {want - error, want + error}) : want);
      }
      return results;
    };
  };
  return {p.listing.declare(HEDDLE_WRITTEN((), TupleReducer::mean_and_variance())),
          {x},
          {part(false), part(true)}};
}

// h = gate * h + input, in i64, which wraps and so is exact in any grouping. It does not commute.
TupleCombiner recurrence(Pipeline& p, Dice& dice, const Node& x, Promise /*promise*/) {
  const Node y = second_term(p, dice, x);
  const auto enter = p.listing.declare(HEDDLE_WRITTEN((), [](const Values& v, const Expr&) {
    return State{cast(i64, v[0]) | 1, cast(i64, v[1])};
  }));
  const auto identity = p.listing.declare(
      HEDDLE_WRITTEN((), [](const Types&) { return State{cast(i64, 1), cast(i64, 0)}; }));
  const auto combine = p.listing.declare(HEDDLE_WRITTEN(
      (), [](const State& a, const State& b) { return State{a[0] * b[0], a[1] * b[0] + b[1]}; }));
  const auto result = p.listing.declare(HEDDLE_WRITTEN(
      (), [](const State& s) { return Values{s[1], cast(i32, s[0]), s[0] + s[1]}; }));
  const auto part = [first = x.type(), second = y.type()](int which) {
    return [=](const Case&, const Terms& terms) {
      Number gates = 1, h = 0;
      const auto now = [&] {
        return Numbers{h, converted(i32, i64, gates), plus(i64, gates, h)}[which];
      };
      Numbers results{now()};
      for (const Term& term : terms) {
        const Number gate = converted(i64, first, term.value).integer() | 1;
        gates = times(i64, gates, gate);
        h = plus(i64, times(i64, gate, h), converted(i64, second, term.second));
        results.push_back(now());
      }
      return results;
    };
  };
  return {
      p.listing.declare(HEDDLE_WRITTEN((enter, identity, combine, result),
                                       (TupleReducer{enter, identity, combine, result, false}))),
      {x, y},
      {part(0), part(1), part(2)}};
}

}  // namespace

Named<std::vector<Tensor>> TupleCombiner::declare_terms(Pipeline& p) const {
  const auto all = listed<Tensor>(terms);
  return p.listing.declare(HEDDLE_WRITTEN((all), std::vector<Tensor>(all)));
}

Named<std::function<Values(const Index&)>> TupleCombiner::declare_reader(Pipeline& p) const {
  const Node &first = terms.front(), &second = terms.back();
  const int count = static_cast<int>(terms.size());
  const auto read = p.listing.declare(HEDDLE_WRITTEN((first, second, count), [=](const Index& i) {
    return count == 1 ? Values{first(i)} : Values{first(i), second(i)};
  }));
  return {read, read.code};
}

TupleCombiner random_tuple_combiner(Pipeline& p, Dice& dice, const Node& x, Promise promise) {
  std::vector<TupleCombiner (*)(Pipeline&, Dice&, const Node&, Promise)> choices{
      greatest_and_least, side_by_side, side_by_side, side_by_side, mean_and_variance};
  if (promise >= Promise::positions) choices.push_back(max_and_position);
  if (promise == Promise::order) choices.insert(choices.end(), 2, recurrence);
  return dice.pick(choices)(p, dice, x, promise);
}

std::vector<int> some_of(Dice& dice, size_t count) {
  std::vector<int> chosen = dice.permutation(count);
  if (!dice.all_but_one_in(3)) chosen.resize(dice.between(1, std::max<size_t>(count - 1, 1)));
  return chosen;
}

Node add_result(Pipeline& p, Kind kind, const std::vector<Node>& operands, const Results& results,
                int which, const Pipeline::Reference& reference) {
  return p.add(kind, operands, HEDDLE_WRITTEN((results, which), results[which]), reference);
}

}  // namespace heddle::test::pipelines
