#include <heddle/records.h>

#include <heddle/records.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "dsl/support/html.h"
#include "runtime/text.h"

namespace heddle {
namespace {

using namespace html;

constexpr const char* kStyle =
    "body{font:15px/1.45 system-ui,sans-serif;max-width:920px;margin:2em auto;padding:0 "
    "1em;color:#1c2330;background:#fff}"
    "h2{margin-top:2em;border-top:1px solid #d5dae3;padding-top:1em}"
    "table{border-collapse:collapse}td,th{padding:.2em 1.2em .2em 0;text-align:left}"
    "pre{background:#f3f5f9;padding:1em;overflow:auto}";

// Times go up a logarithmic axis; the other axis runs from 0 to 1.
class Chart {
 public:
  Chart(int width, int height, double least, double most, const std::string& caption)
      : width_(width), height_(height), low_(std::log(least / 1.05)), high_(std::log(most * 1.05)) {
    out_ << start_svg(width, height);
    for (int tick = 0; tick <= 4; ++tick) {
      const double time = std::exp(low_ + (high_ - low_) * tick / 4);
      line(kGrid, 0, 1, time);
      out_ << svg_text(kLeft - 6, y(time) + 4, "end", number(time, time < 100 ? 1 : 0) + " µs");
    }
    label(0.5, caption, 4);
  }

  void line(const char* style, double from, double to, double time) {
    out_ << svg_line(x(from), y(time), x(to), y(time), style);
  }

  void dot(double place, const Record& record) {
    const bool is_ok = record.status == "ok";
    out_ << "<circle r='3' opacity='.7' fill='" << (is_ok ? "#6f8fc4" : "#c23b33") << "' cx='"
         << x(place) << "' cy='" << (is_ok ? y(record.microseconds) : kTop) << "'><title>"
         << escaped(record.knobs_text()) << ": "
         << escaped(is_ok ? number(record.microseconds) + " µs" : record.status)
         << "</title></circle>";
  }

  void label(double place, const std::string& text, int above_bottom = 22) {
    out_ << svg_text(x(place), height_ - above_bottom, "middle", text);
  }

  std::string svg() const { return out_.str() + "</svg>"; }

 private:
  static constexpr int kLeft = 64, kTop = 10, kBottom = 40;

  double x(double place) const { return std::round(kLeft + place * (width_ - kLeft - 12)); }
  double y(double time) const {
    return std::round(height_ - kBottom -
                      (std::log(time) - low_) / (high_ - low_) * (height_ - kBottom - kTop));
  }

  int width_, height_;
  double low_, high_;
  std::ostringstream out_;
};

class TaskReport {
 public:
  explicit TaskReport(const std::vector<Record>& task) : first_(task[0]), order_(ranked(task)) {
    std::set<std::string> seen;
    for (const Record& record : task) {
      if (record.status == "built" || !seen.insert(record.schedule).second) continue;
      trials_.push_back(record);
      if (record.status != "ok") continue;
      least_ = std::min(least_, record.microseconds);
      most_ = std::max(most_, record.microseconds);
    }
  }

  std::string text() const {
    const std::string head = cat("<h2>", escaped(first_.name), " ", escaped(first_.options),
                                 "</h2><p>", escaped(first_.inputs_text()), " on ",
                                 escaped(first_.gpu), ", ", trials_.size(), " trials</p>");
    if (order_.empty() || most_ == 0) return head + "<p>No candidate ran right.</p>" + failures();
    return cat(
        head, summary(),
        "<h3>The search</h3><p>Each dot is a trial. The green line is the best so far, the dashed "
        "one the "
        "floor, and red dots failed.</p>",
        curve(),
        "<h3>Each knob's effect</h3><p>The trials with each value, and the best of them.</p>",
        effects(), failures(), "<h3>The winning schedule</h3><pre>",
        escaped(order_[0].knobs_text() + "\n\n" + order_[0].loops), "</pre>");
  }

 private:
  std::string summary() const {
    const Record& best = order_[0];
    const auto row = [&](const char* name, double time) {
      return cat("<tr><td>", name, "<td>", number(time), "<td>",
                 best.floor > 0 ? number(time / best.floor, 2) : "");
    };
    std::string rows;
    for (const Record& record : order_)
      rows += record.is_default ? row("Default", record.microseconds) : "";
    return cat("<table><tr><th><th>µs<th>× floor", rows, row("Best", best.microseconds),
               row("Floor", best.floor), "</table>");
  }

  std::string curve() const {
    const double floor = order_[0].floor > 0 ? order_[0].floor : least_;
    Chart chart(900, 280, std::min(least_, floor), std::max(most_, floor), "trial");
    chart.line(kFloor, 0, 1, floor);
    const double step = 1.0 / static_cast<double>(trials_.size());
    double best = HUGE_VAL;
    for (size_t i = 0; i < trials_.size(); ++i) {
      const double place = (static_cast<double>(i) + 0.5) * step;
      if (trials_[i].status == "ok") best = std::min(best, trials_[i].microseconds);
      if (best < HUGE_VAL) chart.line(kBest, place, std::min(place + step, 1.0), best);
      chart.dot(place, trials_[i]);
      if (i % (trials_.size() / 8 + 1) == 0) chart.label(place, std::to_string(i + 1));
    }
    return chart.svg();
  }

  std::string effects() const {
    // By length first, which puts numbers in order.
    std::map<std::string, std::map<std::pair<size_t, std::string>, std::vector<const Record*>>>
        knobs;
    for (const Record& trial : trials_) {
      for (const auto& [name, value] : trial.knobs)
        knobs[name][{value.size(), value}].push_back(&trial);
    }
    for (auto& [name, values] : knobs) {
      for (const Record& trial : trials_) {
        if (trial.knobs.count(name) == 0) values[{0, "default"}].push_back(&trial);
      }
    }
    std::string charts;
    for (const auto& [name, values] : knobs) {
      if (values.size() < 2) continue;
      Chart chart(440, 210, least_, most_, name);
      const double width = 1.0 / static_cast<double>(values.size());
      double place = width / 2;
      for (const auto& [value, trials] : values) {
        double best = HUGE_VAL;
        for (const Record* trial : trials) {
          chart.dot(place, *trial);
          if (trial->status == "ok") best = std::min(best, trial->microseconds);
        }
        if (best < HUGE_VAL) chart.line(kBest, place - width / 3, place + width / 3, best);
        chart.label(place, value.second);
        place += width;
      }
      charts += chart.svg();
    }
    return charts;
  }

  std::string failures() const {
    std::string items;
    for (const Record& trial : trials_) {
      if (trial.status != "ok")
        items += "<li>" + escaped(cat(trial.knobs_text(), ": ", trial.status, ", ", trial.message));
    }
    return items.empty() ? "" : "<h3>Failures</h3><ul>" + items + "</ul>";
  }

  const Record& first_;
  std::vector<Record> order_, trials_;
  double least_ = HUGE_VAL, most_ = 0;
};

}  // namespace

std::string search_report(const std::vector<Record>& task) {
  return TaskReport(task).text();
}

std::string report_html(const Records& records) {
  const std::string tasks = join(records.tasks(), "\n", search_report);
  return cat(
      "<!doctype html><html lang='en'><meta charset='utf-8'><title>Heddle tuning "
      "report</title><style>",
      kStyle, "</style><h1>Heddle tuning report</h1>\n", tasks, "\n</html>\n");
}

}  // namespace heddle
