// The chart of the tuner's report.
#pragma once

#include <sstream>
#include <string>
#include <vector>

namespace heddle::tuner {

/// The least of 1, 2, 5, 10, 20, ... and of 0.5, 0.2, ... that is at least `step`.
double round_step(double step);

/// An SVG picture. Times go up a logarithmic axis, and a place on the other runs from 0 to 1.
class TimeChart {
 public:
  TimeChart(int width, int height, double least, double most, const std::string& caption);

  void line(const char* style, double from, double to, double time);
  /// `note` shows under the pointer.
  void dot(double place, double time, const std::string& note);
  /// A red dot above the times.
  void failure(double place, const std::string& note);
  void label(double place, const std::string& text);

  std::string svg() const { return out_.str() + "</svg>"; }

 private:
  std::vector<double> ticks() const;
  void circle(double place, double top, const char* colour, const std::string& note);
  double x(double place) const;
  double y(double time) const;

  int width_, height_;
  double low_, high_;
  std::ostringstream out_;
};

}  // namespace heddle::tuner
