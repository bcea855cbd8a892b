// The model is a Gaussian process over the knobs. It learns the ranks of the times, since a few
// very slow candidates would otherwise hide the differences among the good ones. Two candidates are
// alike as far as each knob's values are, which holds both each knob's own effect and their
// interplay. The next candidate is the one with the greatest expected improvement.
#include "schedules/tuner/search.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace heddle::tuner {
namespace {

constexpr size_t kMostPoints = 2048;   // that are weighed at once
constexpr size_t kMostObserved = 256;  // that the model is fitted to
constexpr double kNoise = 0.02;

bool is_number(const std::string& text) {
  return !text.empty() && text.size() < 16 &&
         text.find_first_not_of("0123456789", text[0] == '-' ? 1 : 0) == std::string::npos &&
         text != "-";
}

// The Cholesky factor of the covariances, grown a row at a time.
class Factor {
 public:
  /// L^-1 v.
  std::vector<double> solved(std::vector<double> v) const {
    for (size_t i = 0; i < v.size(); ++i) {
      v[i] = (v[i] - std::inner_product(rows_[i].begin(), rows_[i].end() - 1, v.begin(), 0.0)) /
             rows_[i][i];
    }
    return v;
  }

  void add(const std::vector<double>& with_earlier) {
    std::vector<double> row = solved(with_earlier);
    row.push_back(std::sqrt(
        std::max(1 + kNoise - std::inner_product(row.begin(), row.end(), row.begin(), 0.0), 1e-9)));
    rows_.push_back(std::move(row));
  }

 private:
  std::vector<std::vector<double>> rows_;
};

}  // namespace

void Search::widen(const Space& space) {
  for (const auto& [name, choices] : space) {
    const auto is_it = [&name = name](const Knob& knob) { return knob.name == name; };
    if (std::any_of(knobs_.begin(), knobs_.end(), is_it)) continue;
    Knob& knob = knobs_.emplace_back(Knob{name, choices, {}});
    if (choices.size() < 3 || !std::all_of(choices.begin(), choices.end(), is_number)) continue;
    for (const std::string& choice : choices) {
      const auto is_less = [&](const std::string& other) {
        return std::stoll(other) < std::stoll(choice);
      };
      knob.places.push_back(
          static_cast<double>(std::count_if(choices.begin(), choices.end(), is_less)) /
          static_cast<double>(choices.size() - 1));
    }
  }
}

void Search::observe(const Values& values, std::optional<double> microseconds) {
  observed_.emplace_back(values, microseconds);
  asked_.insert(values_of(point_of(values)));
}

Search::Point Search::point_of(const Values& values) const {
  Point point;
  for (const Knob& knob : knobs_) {
    const auto given = values.find(knob.name);
    const auto at = given == values.end()
                        ? knob.choices.end()
                        : std::find(knob.choices.begin(), knob.choices.end(), given->second);
    point.push_back(at == knob.choices.end() ? 0 : at - knob.choices.begin());
  }
  return point;
}

Values Search::values_of(const Point& point) const {
  Values values;
  for (size_t i = 0; i < point.size(); ++i) {
    if (point[i] != 0) values[knobs_[i].name] = knobs_[i].choices[point[i]];
  }
  return values;
}

double Search::similarity(const Point& a, const Point& b) const {
  double all = 1;
  double each = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const std::vector<double>& places = knobs_[i].places;
    const double distance = a[i] == b[i]     ? 0
                            : places.empty() ? 0.7
                                             : std::abs(places[a[i]] - places[b[i]]);
    all /= 1 + 1.5 * distance;
    each += 1 / (1 + 4 * distance);
  }
  return 0.5 * all + 0.5 * each / static_cast<double>(a.size());
}

// All that have not been asked about or, of very many, the neighbours of the best and a sample.
std::vector<Search::Point> Search::open_points() {
  double size = 1;
  for (const Knob& knob : knobs_) size *= static_cast<double>(knob.choices.size());
  std::set<Point> points;
  const auto add = [&](const Point& point) {
    if (asked_.count(values_of(point)) == 0) points.insert(point);
  };
  Point point(knobs_.size());
  if (size <= kMostPoints + static_cast<double>(asked_.size())) {
    for (size_t axis = 0; axis < point.size();) {
      add(point);
      for (axis = 0; axis < point.size() && ++point[axis] == knobs_[axis].choices.size();)
        point[axis++] = 0;
    }
    return {points.begin(), points.end()};
  }
  auto best = observed_;
  std::sort(best.begin(), best.end(), [](const auto& a, const auto& b) {
    return a.second.value_or(HUGE_VAL) < b.second.value_or(HUGE_VAL);
  });
  while (points.size() < kMostPoints) {
    const bool is_near = kind_ == Kind::model && !best.empty() && random_() % 2 == 0;
    if (is_near) point = point_of(best[random_() % std::min<size_t>(best.size(), 4)].first);
    for (size_t i = 0; i < point.size(); ++i) {
      if (!is_near || random_() % point.size() < 2) point[i] = random_() % knobs_[i].choices.size();
    }
    add(point);
  }
  return {points.begin(), points.end()};
}

size_t Search::most_promising(const std::vector<Point>& points,
                              const std::vector<Values>& pending) const {
  auto order = observed_;
  std::stable_sort(order.begin(), order.end(), [](const auto& a, const auto& b) {
    return a.second.value_or(HUGE_VAL) < b.second.value_or(HUGE_VAL);
  });
  order.resize(std::min(order.size(), kMostObserved));
  std::vector<Point> known;
  Factor factor;
  const auto covariances = [&](const Point& point) {
    std::vector<double> with_known(known.size());
    std::transform(known.begin(), known.end(), with_known.begin(),
                   [&](const Point& other) { return similarity(point, other); });
    return with_known;
  };
  const auto learn = [&](const Values& values) {
    factor.add(covariances(point_of(values)));
    known.push_back(point_of(values));
  };
  std::vector<double> scores;
  for (const auto& [values, time] : order) {
    // The logit of the rank is close to a normal score, and stretches the good end.
    const double rank =
        (static_cast<double>(scores.size()) + 0.5) / static_cast<double>(order.size());
    scores.push_back(std::log(rank / (1 - rank)) / 1.8);
    learn(values);
  }
  // What is being measured already is believed to turn out as predicted, which leaves the mean
  // alone.
  const std::vector<double> weights = factor.solved(scores);
  for (const Values& values : pending) learn(values);

  std::vector<double> gains;
  for (const Point& point : points) {
    const std::vector<double> v = factor.solved(covariances(point));
    const double mean = std::inner_product(weights.begin(), weights.end(), v.begin(), 0.0);
    const double spread =
        std::sqrt(std::max(1 - std::inner_product(v.begin(), v.end(), v.begin(), 0.0), 1e-9));
    const double z = (scores[0] - mean) / spread;
    gains.push_back(spread * (z * std::erfc(-z / std::sqrt(2.0)) / 2 +
                              std::exp(-z * z / 2) / std::sqrt(2 * M_PI)));
  }
  return std::max_element(gains.begin(), gains.end()) - gains.begin();
}

std::vector<Values> Search::propose(size_t count,
                                    const std::function<bool(const Values&)>& accept) {
  constexpr size_t kLeastToLearnFrom = 4;
  std::vector<Values> taken;
  std::vector<Point> points;
  for (size_t knobs = 0; taken.size() < count;) {
    if (points.empty() || knobs != knobs_.size()) points = open_points();
    if (points.empty()) break;
    knobs = knobs_.size();
    size_t next = kind_ == Kind::exhaustive ? 0 : random_() % points.size();
    if (kind_ == Kind::model && observed_.size() >= kLeastToLearnFrom)
      next = most_promising(points, taken);
    const Values values = values_of(points[next]);
    points.erase(points.begin() + static_cast<ptrdiff_t>(next));
    asked_.insert(values);
    if (accept(values)) taken.push_back(values);
  }
  return taken;
}

}  // namespace heddle::tuner
