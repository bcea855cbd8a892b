#include <heddle/default_knobs.h>
#include <heddle/notebook.h>

#include <algorithm>
#include <set>

#include "dsl/support/html.h"
#include "dsl/support/refuse.h"

namespace heddle {
namespace {

using namespace html;

constexpr const char* kNothing = "no GPU here, and no stored measurement of this schedule";

std::string origin_of(const std::vector<Timing>& timings) {
  std::set<std::string> origins;
  for (const Timing& timing : timings) {
    if (timing.microseconds == 0) continue;
    origins.insert(timing.is_stored
                       ? "There is no GPU here: these are stored measurements from an " +
                             timing.gpu + "."
                       : "Measured now on this machine's " + timing.gpu + ".");
  }
  return join(origins, " ");
}

std::string result_of(const Timing& timing) {
  if (timing.microseconds == 0) return kNothing;
  return cat(number(timing.microseconds), " µs, ", number(timing.microseconds / timing.floor, 2),
             " × floor");
}

View with_origin(const std::string& svg, const std::vector<Timing>& timings) {
  const std::string origin = origin_of(timings);
  return {
      cat(svg, "</svg><div style='font-size:13px'>", escaped(origin), "</div>"),
      cat(join(timings, "", [](const Timing& t) { return cat(t.label, ": ", result_of(t), "\n"); }),
          origin)};
}

// From the logarithms of values to pixels.
struct Axis {
  double low, high, first, last;

  double operator()(double value) const {
    return first + (std::log10(value) - low) / (high - low) * (last - first);
  }
};

}  // namespace

View view(const TuneResult& result) {
  if (result.records.all.empty()) return {"No trials.", "No trials."};
  return {cat("<div>", search_report(result.records.all), "</div>"),
          result.best ? cat("The best of ", result.records.all.size(),
                            " records: ", result.best->knobs_text(), ", ",
                            number(result.best->microseconds), " µs on ", result.best->gpu)
                      : "No candidate ran right."};
}

View view(const TuneResult& result, const Tunable& op) {
  TuneResult in_full = result;
  in_full.records.all = with_default_knobs(op, result.records.all);
  return view(in_full);
}

View view(const Timing& timing) {
  return view(std::vector{timing});
}

View view(const std::vector<Timing>& timings) {
  constexpr int kLeft = 220, kLongest = 420, kRow = 26;
  double slowest = 0, floor = 0;
  for (const Timing& timing : timings) {
    slowest = std::max({slowest, timing.microseconds, timing.floor});
    floor = std::max(floor, timing.floor);
  }
  // The first steps of tuning can be a hundred times as slow as the last.
  const Axis axis{std::log10(floor / 2), std::log10(slowest), 0, kLongest};
  const auto length = [&](double time) { return time > floor / 2 ? axis(time) : 0; };
  const int height = kRow * static_cast<int>(timings.size()) + 4;
  std::string svg = start_svg(820, height + 20);
  int top = 4;
  for (const Timing& timing : timings) {
    svg += cat(
        svg_text(kLeft - 8, top + 14, "end", timing.label), "<rect fill='#6f8fc4' x='", kLeft,
        "' y='", top, "' height='19' width='", number(length(timing.microseconds)), "'/>",
        svg_text(kLeft + length(timing.microseconds) + 8, top + 14, "start", result_of(timing)));
    top += kRow;
  }
  if (floor > 0) {
    const double x = kLeft + length(floor);
    svg += svg_line(x, 0, x, height, "stroke='#1c2330' stroke-dasharray='4 3'") +
           svg_text(x, height + 13, "middle",
                    cat("floor, ", number(floor), " µs (the scale is logarithmic)"));
  }
  return with_origin(svg, timings);
}

View view_roofline(const Roofline& work, const std::vector<Timing>& timings) {
  const auto is_unknown = [](const Timing& timing) {
    return timing.microseconds <= 0 || timing.floor <= 0;
  };
  if (timings.empty() || std::any_of(timings.begin(), timings.end(), is_unknown) ||
      std::min({work.bytes, work.operations, work.peak_operations}) <= 0)
    refuse("a roofline needs times, floors, bytes, operations and a peak that are all above 0");
  // In GB/s and Gop/s.
  const double bandwidth = work.bytes / timings[0].floor / 1e3, peak = work.peak_operations / 1e9;
  const double intensity = work.operations / work.bytes, ridge = peak / bandwidth;
  std::vector<Timing> in_order = timings;
  std::sort(in_order.begin(), in_order.end(),
            [](const Timing& a, const Timing& b) { return a.microseconds < b.microseconds; });
  const auto rate_of = [&](const Timing& timing) {
    return work.operations / timing.microseconds / 1e3;
  };

  const Axis x{std::floor(std::log10(std::min(intensity, ridge) / 2)),
               std::ceil(std::log10(std::max(intensity, ridge) * 2)), 70, 740};
  const double leftmost = std::pow(10, x.low);
  const Axis y{std::floor(std::log10(std::min(rate_of(in_order.back()), leftmost * bandwidth))),
               std::log10(peak * 2), 320, 10};
  std::string svg = start_svg(780, 364);
  for (int power = static_cast<int>(x.low); power <= x.high; ++power) {
    const double at = x(std::pow(10, power));
    svg += svg_line(at, y.first, at, y.last, kGrid) +
           svg_text(at, y.first + 16, "middle", cat(std::pow(10, power)));
  }
  for (int power = static_cast<int>(y.low); power <= y.high; ++power) {
    const double at = y(std::pow(10, power));
    svg += svg_line(x.first, at, x.last, at, kGrid) +
           svg_text(x.first - 6, at + 4, "end", cat(std::pow(10, power)));
  }
  svg +=
      svg_line(x.first, y(leftmost * bandwidth), x(ridge), y(peak), kBest) +
      svg_line(x(ridge), y(peak), x.last, y(peak), kBest) +
      svg_text(x.last - 4, y(peak) - 6, "end", cat("arithmetic: ", number(peak / 1e3), " Top/s")) +
      svg_text(x(ridge / 3) - 10, y(peak / 3) - 4, "end",
               cat("memory: ", number(bandwidth / 1e3, 2), " TB/s")) +
      svg_text((x.first + x.last) / 2, 356, "middle", "operations for each byte moved") +
      svg_text(x.first + 6, y.last + 14, "start", "Gop/s");
  double label_y = 0;
  for (const Timing& timing : in_order) {
    const double at = y(rate_of(timing));
    label_y = std::max(at + 10, label_y + 16);
    svg += cat(
        svg_line(x(intensity), at, x(intensity) + 50, label_y - 4, "stroke='#9aa3b5'"),
        "<circle r='4' fill='#1c5fb8' cx='", number(x(intensity)), "' cy='", number(at), "'/>",
        svg_text(x(intensity) + 54, label_y, "start", cat(timing.label, ": ", result_of(timing))));
  }
  return with_origin(svg, timings);
}

}  // namespace heddle
