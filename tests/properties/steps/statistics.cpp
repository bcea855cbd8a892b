// Tensor's own reductions, over any axes.
#include "tests/properties/steps/lines.h"
#include "tests/properties/steps/steps.h"

namespace heddle::test::pipelines {
namespace {

Number sum_of(Type type, const Terms& terms) {
  Total total(type.is_float() ? wide(type) : Type(i64));
  for (const Term& term : terms) total.take(term.value);
  return total.result();
}

Number mean_of(Type type, const Terms& terms) {
  return divided(wide(type), sum_of(type, terms), terms.size());
}

template <int kCorrection>
Number variance_of(Type type, const Terms& terms) {
  const Real count = terms.size(), unit = unit_roundoff(wide(type));
  Real mean = 0, largest = 0, squares = 0;
  for (const Term& term : terms) {
    mean += term.value.only() / count;
    largest = std::max(largest, std::abs(term.value.only()));
  }
  if (count <= kCorrection || !std::isfinite(mean)) return NAN;
  if (largest > 1e15L) throw Unsuitable();
  for (const Term& term : terms) squares += std::pow(term.value.only() - mean, 2);
  // An error in the mean adds its square for each term.
  const Real drift = count * std::pow((count + 1) * unit * largest, 2);
  const auto bound = [&](Real sum) {
    return about(wide(type), sum / (count - kCorrection), count + 8);
  };
  return {bound(std::max(squares - drift, 0.0L)).least, bound(squares + drift).most};
}

template <bool kIsMax>
Number extreme_of(Type /*type*/, const Terms& terms) {
  Number best = terms[0].value;
  for (const Term& term : terms) best = (kIsMax ? larger : smaller)(best, term.value);
  return best;
}

// NaN wins either way.
template <int kSign>
Number place_of_extreme(Type /*type*/, const Terms& terms) {
  return std::max_element(terms.begin(), terms.end(),
                          [](const Term& a, const Term& b) {
                            return outranks(kSign * b.value.only(), kSign * a.value.only());
                          })
      ->position;
}

// The greatest term, and the sum of the powers of the terms' distances from it.
std::pair<Real, Real> peak_and_mass(Type work, const Terms& terms) {
  Number peak = -HUGE_VALL;
  for (const Term& term : terms) peak = larger(peak, rounded(work, term.value));
  Real mass = 0;
  for (const Term& term : terms) mass += std::exp(rounded(work, term.value).only() - peak.only());
  return {peak.only(), mass};
}

Number log_sum_exp_of(Type type, const Terms& terms) {
  const Type work = wide_float(type);
  const auto [peak, mass] = peak_and_mass(work, terms);
  if (!std::isfinite(peak)) return peak;
  const Real value = peak + std::log(mass);
  const Real error = (terms.size() + 64 + 2 * std::abs(value)) * unit_roundoff(work);
  return rounded(work, {value - error, value + error});
}

std::vector<Number> softmax_of(Type type, const Terms& terms) {
  const auto [peak, mass] = peak_and_mass(wide(type), terms);
  std::vector<Number> shares;
  for (const Term& term : terms) {
    const Real distance = peak - term.value.only();
    shares.push_back(
        about(wide(type), std::exp(-distance) / mass, terms.size() + 64 + 4 * distance));
  }
  return shares;
}

enum class Gives { own_type, own_float_or_i64, own_float_or_f32, places };

struct Statistic {
  const char* text;
  Tensor (*apply)(const Tensor& x, const std::vector<int>& axes, bool keepdim);
  Number (*meaning)(Type, const Terms&);
  Gives gives;
  Kind kind = Kind::reduction;  // without keepdim
};

#define SPELLED(...) \
  #__VA_ARGS__,      \
      [](const Tensor& x, const std::vector<int>& axes, bool keepdim) { return __VA_ARGS__; }

std::vector<Statistic> statistics_of(Type type) {
  std::vector<Statistic> all{
      {SPELLED(x.sum(axes, keepdim)), sum_of, Gives::own_float_or_i64},
      {SPELLED(x.max(axes, keepdim)), extreme_of<true>, Gives::own_type},
      {SPELLED(x.min(axes, keepdim)), extreme_of<false>, Gives::own_type},
      {SPELLED(x.argmax(axes, keepdim)), place_of_extreme<1>, Gives::places},
      {SPELLED(x.argmin(axes, keepdim)), place_of_extreme<-1>, Gives::places},
      {SPELLED(x.logsumexp(axes, keepdim)), log_sum_exp_of, Gives::own_float_or_f32, Kind::gather}};
  if (!type.is_float()) return all;
  all.insert(all.end(),
             {{SPELLED(x.mean(axes, keepdim)), mean_of, Gives::own_float_or_f32},
              {SPELLED(x.var(axes, keepdim)), variance_of<1>, Gives::own_float_or_f32},
              {SPELLED(x.var(axes, keepdim, 0)), variance_of<0>, Gives::own_float_or_f32}});
  return all;
}

Type result_type(Gives gives, Type type) {
  if (gives == Gives::places) return i64;
  if (type.is_float() || gives == Gives::own_type) return type;
  return gives == Gives::own_float_or_i64 ? i64 : f32;
}

}  // namespace

void add_statistic(Pipeline& p, Dice& dice, const Node& x, int axis) {
  const Type type = x.type();
  const std::vector<int> over = random_axes(dice, x, axis), axes = as_given(dice, x, over);
  if (dice.one_in(6) && type.is_float()) {
    const Node y = p.add_along(
        over, Kind::gather, {x}, HEDDLE_WRITTEN((x, axes), x.softmax(axes)), [=](const Case& call) {
          return Lines(call[x], over).map([&](const Terms& terms, const Sizes&) {
            return softmax_of(type, terms);
          });
        });
    return expect_type(y, type);
  }
  const Statistic statistic = dice.pick(statistics_of(type));
  const bool keepdim = dice.one_in(2);
  // An extreme of no terms is refused, and with constant sizes at once.
  const bool needs_terms = statistic.gives == Gives::own_type || statistic.gives == Gives::places;
  const auto is_empty = [&](int each) { return known_value(x.size(each)) == 0; };
  if (needs_terms && std::any_of(over.begin(), over.end(), is_empty)) throw Unsuitable();
  const Written definition{
      substituted(statistic.text, "x, axes, keepdim", spellings(x, axes, keepdim)),
      [&] { return statistic.apply(x, axes, keepdim); }};
  const Node y =
      p.add(keepdim ? Kind::gather : statistic.kind, {x}, definition, [=](const Case& call) {
        for (const int each : over) {
          if (needs_terms && call[x].shape[each] == 0) throw Unsuitable();
        }
        return Lines(call[x], over).reduce(keepdim, [&](const Terms& terms, const Sizes&) {
          return statistic.meaning(type, terms);
        });
      });
  expect_type(y, result_type(statistic.gives, type));
  if (keepdim && dice.one_in(2)) add_operator_of(p, dice, x, y);
}

}  // namespace heddle::test::pipelines
