#include "schedules/tuner/time_chart.h"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "dsl/support/html.h"
#include "runtime/text.h"

namespace heddle::tuner {
namespace {

constexpr int kLeft = 76, kRight = 12, kTop = 18, kBottom = 40;
constexpr double kMargin = 1.03;
constexpr size_t kMostTicks = 8;

// A file may hold any number.
double plausible(double time) {
  return std::clamp(time, 1e-2, 1e9);
}

}  // namespace

double round_step(double step) {
  const double power = std::pow(10, std::floor(std::log10(step)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= step) return factor * power;
  }
  return 10 * power;
}

TimeChart::TimeChart(int width, int height, double least, double most, const std::string& caption)
    : width_(width),
      height_(height),
      low_(plausible(least) / kMargin),
      high_(plausible(most) * kMargin) {
  out_ << html::start_svg(width, height);
  for (const double time : ticks()) {
    line(html::kGrid, 0, 1, time);
    out_ << html::svg_text(kLeft - 6, y(time) + 4, "end", cat(std::setprecision(10), time, " µs"));
  }
  out_ << html::svg_text(x(0.5), height - 4, "middle", caption);
}

// Even steps over a narrow range, 1, 2 and 5 over a wider one, and powers of ten over the widest.
std::vector<double> TimeChart::ticks() const {
  std::vector<double> all;
  if (high_ < 6 * low_) {
    const double step = round_step((high_ - low_) / 7);
    for (int count = static_cast<int>(std::ceil(low_ / step)); count * step <= high_; ++count)
      all.push_back(count * step);
    // The axis stretches its lower end, where the best times are.
    if (const double half = all[0] - step / 2; half >= low_ && all[0] > 1.25 * low_)
      all.insert(all.begin(), half);
    return all;
  }
  for (const std::vector<double>& factors : {std::vector<double>{1, 2, 5}, {1}}) {
    all.clear();
    for (int power = -2; power <= 9; ++power) {
      for (const double factor : factors) {
        const double time = factor * std::pow(10, power);
        if (time >= low_ && time <= high_) all.push_back(time);
      }
    }
    if (all.size() <= kMostTicks) break;
  }
  return all;
}

void TimeChart::line(const char* style, double from, double to, double time) {
  out_ << html::svg_line(x(from), y(time), x(to), y(time), style);
}

void TimeChart::dot(double place, double time, const std::string& note) {
  circle(place, y(time), "#6f8fc4", note);
}

void TimeChart::failure(double place, const std::string& note) {
  circle(place, kTop / 3.0, "#c23b33", note);
}

void TimeChart::label(double place, const std::string& text) {
  out_ << html::svg_text(x(place), height_ - 22, "middle", text);
}

void TimeChart::circle(double place, double top, const char* colour, const std::string& note) {
  out_ << "<circle r='3' opacity='.7' fill='" << colour << "' cx='" << x(place) << "' cy='" << top
       << "'><title>" << html::escaped(note) << "</title></circle>";
}

double TimeChart::x(double place) const {
  return std::round(kLeft + place * (width_ - kLeft - kRight));
}

double TimeChart::y(double time) const {
  const double share = std::log(plausible(time) / low_) / std::log(high_ / low_);
  return std::round(height_ - kBottom - share * (height_ - kBottom - kTop));
}

}  // namespace heddle::tuner
