// Chooses what to measure next. It knows only knobs, their choices and times.
#pragma once

#include <heddle/tune.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

namespace heddle::tuner {

using Values = std::map<std::string, std::string>;
/// Each knob's choices, with its default first.
using Space = std::map<std::string, std::vector<std::string>>;

class Search {
 public:
  using Kind = TuneOptions::Search;

  Search(Kind kind, uint64_t seed) : kind_(kind), random_(seed) {}

  /// Adds knobs. One may come to light only under some value of another.
  void widen(const Space& space);
  /// No time stands for a candidate that failed.
  void observe(const Values& values, std::optional<double> microseconds);
  /// Up to `count` values that `accept` took. It is never asked about the same ones twice, and none
  /// are left when fewer come back.
  std::vector<Values> propose(size_t count, const std::function<bool(const Values&)>& accept);

 private:
  using Point = std::vector<size_t>;  // a choice for each knob
  struct Knob {
    std::string name;
    std::vector<std::string> choices;
    std::vector<double> places;  // of numbers, in their order from 0 to 1; empty for names
  };

  Point point_of(const Values& values) const;
  Values values_of(const Point& point) const;
  double similarity(const Point& a, const Point& b) const;
  std::vector<Point> open_points();
  size_t most_promising(const std::vector<Point>& points, const std::vector<Values>& pending) const;

  Kind kind_;
  std::mt19937_64 random_;
  std::vector<Knob> knobs_;
  std::vector<std::pair<Values, std::optional<double>>> observed_;
  std::set<Values> asked_;  // without their defaults
};

}  // namespace heddle::tuner
