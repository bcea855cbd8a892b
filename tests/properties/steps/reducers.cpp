// In each of the user's reducers, a new value of the state depends on another, old one. Those
// that multiply do so in i32, which wraps and so is exact in any order.
#include "tests/properties/steps/reducers.h"

namespace heddle::test::pipelines {
namespace {

using Halide::select;
using Results = std::vector<Number>;
using State = Reducer::State;
using Types = std::vector<Type>;

Real nan_as_zero(const Number& term) {
  return std::isnan(term.least) ? 0 : term.only();
}

// The error bounds below hold for such terms.
Real moderate(const Number& term) {
  if (!std::isfinite(term.least) || std::abs(term.least) > 1e6L) throw Unsuitable();
  return rounded(f32, term).only();
}

Number within(Real value, Real error) {
  return rounded(f32, {value - error, value + error});
}

// The reducer whose result is the second value of its state.
template <typename Enter, typename Identity, typename Combine>
Named<Reducer> giving_second(Pipeline& p, const Enter& enter, const Identity& identity,
                             const Combine& combine, bool commutes = true) {
  return p.listing.declare(HEDDLE_WRITTEN(
      (enter, identity, combine, commutes),
      (Reducer{enter, identity, combine, [](const State& state) { return state[1]; }, commutes})));
}

Combiner sum(Pipeline& p, Type type) {
  return {p.listing.declare(HEDDLE_WRITTEN((), Reducer::sum())),
          [=](const Case&, const Terms& terms) {
            Total total(wide(type));
            Results results{0};
            for (const Term& term : terms) {
              total.take(term.value);
              results.push_back(total.result());
            }
            return results;
          }};
}

template <bool kIsMax>
Combiner extreme(Pipeline& p, Type type) {
  return {kIsMax ? p.listing.declare(HEDDLE_WRITTEN((), Reducer::max()))
                 : p.listing.declare(HEDDLE_WRITTEN((), Reducer::min())),
          [=](const Case&, const Terms& terms) {
            Results results{rounded(type, kIsMax ? lowest(type) : highest(type))};
            for (const Term& term : terms)
              results.push_back((kIsMax ? larger : smaller)(results.back(), term.value));
            return results;
          }};
}

Combiner argmax(Pipeline& p, Type /*type*/) {
  return {p.listing.declare(HEDDLE_WRITTEN((), Reducer::argmax())),
          [](const Case&, const Terms& terms) {
            Results results{INT32_MAX};
            std::optional<Real> best;
            for (const Term& term : terms) {
              const Real value = term.value.only();
              const bool wins = !best || outranks(value, *best) ||
                                (!outranks(*best, value) && term.position < results.back().least);
              if (wins) best = value;
              results.push_back(wins ? term.position : results.back());
            }
            return results;
          }};
}

// The first position of the least term.
Combiner argmin(Pipeline& p, Type type) {
  const Type kept = wide(type);
  const auto enter =
      p.listing.declare(HEDDLE_WRITTEN((kept), [=](const Expr& term, const Expr& at) {
        const Expr v = Halide::cast(kept, term);
        return State{select(v <= 0 || v > 0, v, 0), Halide::cast(i32, at)};
      }));
  const auto identity = p.listing.declare(
      HEDDLE_WRITTEN((), [](const Types& types) { return State{types[0].max(), INT32_MAX}; }));
  const auto combine = p.listing.declare(HEDDLE_WRITTEN((), [](const State& a, const State& b) {
    const Expr b_wins = b[0] < a[0] || (b[0] == a[0] && b[1] < a[1]);
    return State{Halide::min(a[0], b[0]), select(b_wins, b[1], a[1])};
  }));
  return {giving_second(p, enter, identity, combine), [](const Case&, const Terms& terms) {
            Results results{INT32_MAX};
            std::optional<Real> best;
            for (const Term& term : terms) {
              const Real value = nan_as_zero(term.value);
              const bool wins = !best || value < *best ||
                                (value == *best && term.position < results.back().least);
              if (wins) best = value;
              results.push_back(wins ? term.position : results.back());
            }
            return results;
          }};
}

Combiner second_greatest(Pipeline& p, Type type) {
  const Type kept = wide(type);
  const auto enter = p.listing.declare(HEDDLE_WRITTEN((kept), [=](const Expr& term, const Expr&) {
    const Expr v = Halide::cast(kept, term);
    return State{select(v <= 0 || v > 0, v, 0), Type(kept).min()};
  }));
  const auto identity = p.listing.declare(
      HEDDLE_WRITTEN((), [](const Types& types) { return State(2, types[0].min()); }));
  const auto combine = p.listing.declare(HEDDLE_WRITTEN((), [](const State& a, const State& b) {
    return State{Halide::max(a[0], b[0]),
                 Halide::max(Halide::min(a[0], b[0]), Halide::max(a[1], b[1]))};
  }));
  return {giving_second(p, enter, identity, combine), [=](const Case&, const Terms& terms) {
            Results results{lowest(type)};
            Number greatest = lowest(type);
            for (const Term& term : terms) {
              const Number value = std::isnan(term.value.least) ? 0 : term.value;
              results.push_back(larger(results.back(), smaller(greatest, value)));
              greatest = larger(greatest, value);
            }
            return results;
          }};
}

// The term at the greatest position.
Combiner latest(Pipeline& p, Type /*type*/) {
  const auto enter = p.listing.declare(
      HEDDLE_WRITTEN((), [](const Expr& term, const Expr& at) { return State{at, term}; }));
  const auto identity = p.listing.declare(HEDDLE_WRITTEN(
      (), [](const Types& types) { return State{constant(types[0], -1), constant(types[1], 3)}; }));
  const auto combine = p.listing.declare(HEDDLE_WRITTEN((), [](const State& a, const State& b) {
    return State{Halide::max(a[0], b[0]), select(b[0] > a[0], b[1], a[1])};
  }));
  return {giving_second(p, enter, identity, combine), [](const Case&, const Terms& terms) {
            Results results{3};
            int64_t greatest = -1;
            for (const Term& term : terms) {
              results.push_back(term.position > greatest ? term.value : results.back());
              greatest = std::max(greatest, term.position);
            }
            return results;
          }};
}

// The sum of the products of all pairs of terms, times a Scalar.
Combiner pairs(Pipeline& p, Type type) {
  const Named<Scalar> gain = p.scalar(i32);
  const auto enter = p.listing.declare(HEDDLE_WRITTEN(
      (), [](const Expr& term, const Expr&) { return State{Halide::cast(i32, term), 0}; }));
  const auto identity =
      p.listing.declare(HEDDLE_WRITTEN((), [](const Types&) { return State{0, 0}; }));
  const auto combine =
      p.listing.declare(HEDDLE_WRITTEN((gain), [=](const State& a, const State& b) {
        return State{a[0] + b[0], a[1] + b[1] + gain * a[0] * b[0]};
      }));
  return {giving_second(p, enter, identity, combine), [=](const Case& call, const Terms& terms) {
            Results results{0};
            Number before = 0;
            for (const Term& term : terms) {
              const Number value = converted(i32, type, term.value);
              const Number added = times(i32, call[gain].values[0], times(i32, before, value));
              results.push_back(plus(i32, results.back(), added));
              before = plus(i32, before, value);
            }
            return results;
          }};
}

// Each term, discounted by the gates of those before it. It does not commute.
Combiner discounted_sum(Pipeline& p, Type type) {
  const auto enter = p.listing.declare(HEDDLE_WRITTEN((), [](const Expr& term, const Expr&) {
    return State{Halide::cast(i32, term) | 1, Halide::cast(i32, term)};
  }));
  const auto identity =
      p.listing.declare(HEDDLE_WRITTEN((), [](const Types&) { return State{1, 0}; }));
  const auto combine = p.listing.declare(HEDDLE_WRITTEN(
      (), [](const State& a, const State& b) { return State{a[0] * b[0], a[1] + a[0] * b[1]}; }));
  return {giving_second(p, enter, identity, combine, false), [=](const Case&, const Terms& terms) {
            Results results{0};
            Number discount = 1;
            for (const Term& term : terms) {
              const Number value = converted(i32, type, term.value);
              results.push_back(plus(i32, results.back(), times(i32, discount, value)));
              discount = times(i32, discount, value.integer() | 1);
            }
            return results;
          }};
}

// Welford's sum of squared deviations.
Combiner deviations(Pipeline& p, Type type) {
  const auto enter = p.listing.declare(HEDDLE_WRITTEN((), [](const Expr& term, const Expr&) {
    return State{Halide::cast(f32, term), 0.0F, 1.0F};
  }));
  const auto identity =
      p.listing.declare(HEDDLE_WRITTEN((), [](const Types&) { return State(3, 0.0F); }));
  const auto combine = p.listing.declare(HEDDLE_WRITTEN((), [](const State& a, const State& b) {
    const Expr count = a[2] + b[2], step = b[0] - a[0], share = b[2] / Halide::max(count, 1);
    return State{a[0] + step * share, a[1] + b[1] + step * step * a[2] * share, count};
  }));
  return {giving_second(p, enter, identity, combine), [=](const Case&, const Terms& terms) {
            Results results{0};
            Real count = 0, total = 0, squares = 0;
            for (const Term& term : terms) {
              const Real value = moderate(converted(f32, type, term.value));
              count += 1;
              total += value;
              squares += value * value;
              results.push_back(
                  within(squares - total * total / count, (count + 8) * 0x1p-21L * squares));
            }
            return results;
          }};
}

Combiner log_sum_exp(Pipeline& p, Type type) {
  const auto enter = p.listing.declare(HEDDLE_WRITTEN(
      (), [](const Expr& term, const Expr&) { return State{Halide::cast(f32, term), 1.0F}; }));
  const auto identity =
      p.listing.declare(HEDDLE_WRITTEN((), [](const Types&) { return State{-1e30F, 0.0F}; }));
  const auto combine = p.listing.declare(HEDDLE_WRITTEN((), [](const State& a, const State& b) {
    const Expr peak = Halide::max(a[0], b[0]);
    return State{peak, a[1] * Halide::exp(a[0] - peak) + b[1] * Halide::exp(b[0] - peak)};
  }));
  const auto result = p.listing.declare(
      HEDDLE_WRITTEN((), [](const State& state) { return state[0] + Halide::log(state[1]); }));
  return {p.listing.declare(HEDDLE_WRITTEN((enter, identity, combine, result),
                                           (Reducer{enter, identity, combine, result}))),
          [=](const Case&, const Terms& terms) {
            Results results{-HUGE_VALL};
            Real total = -HUGE_VALL;
            for (const Term& term : terms) {
              const Real value = moderate(converted(f32, type, term.value));
              total = std::max(total, value) + std::log1p(std::exp(-std::abs(total - value)));
              results.push_back(within(total, (results.size() + 32 + std::abs(total)) * 0x1p-21L));
            }
            return results;
          }};
}

}  // namespace

Combiner random_combiner(Pipeline& p, Dice& dice, Type type, Promise promise) {
  std::vector<Combiner (*)(Pipeline&, Type)> choices{
      sum,    sum,   sum,        sum,         extreme<true>,  extreme<false>,
      latest, pairs, deviations, log_sum_exp, second_greatest};
  if (promise >= Promise::positions) choices.insert(choices.end(), {argmax, argmin});
  if (promise == Promise::order) choices.insert(choices.end(), 4, discounted_sum);
  return dice.pick(choices)(p, type);
}

}  // namespace heddle::test::pipelines
