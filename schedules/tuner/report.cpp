#include <heddle/records.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "dsl/support/html.h"
#include "runtime/text.h"
#include "schedules/tuner/time_chart.h"

namespace heddle {
namespace {

using namespace html;
using tuner::TimeChart;

constexpr const char* kStyle =
    "body{font:15px/1.45 system-ui,sans-serif;max-width:920px;margin:2em auto;padding:0 "
    "1em;color:#1c2330;background:#fff;overflow-wrap:break-word}"
    "h2{margin-top:2em;border-top:1px solid #d5dae3;padding-top:1em}"
    "table{border-collapse:collapse}td,th{padding:.2em 1.2em .2em 0;vertical-align:top}"
    "pre{background:#f3f5f9;padding:1em;overflow:auto}";

// Each cell says how it is aligned, since a notebook has styles of its own.
constexpr const char* kWords = " style='text-align:left'>";
constexpr const char* kFigure = " style='text-align:right;white-space:nowrap'>";

constexpr const char* kMeaningOfFloor =
    "<p>The <i>floor</i> is the time to read each input and write each output once, at the speed "
    "of "
    "a large copy on the same GPU. A kernel can beat it by skipping part of a tensor, or by ending "
    "while its last stores are still in the cache.</p>";

constexpr int kPageWidth = 900;
constexpr size_t kMostFailures = 10;
constexpr const char* kUnset = "default";

std::string counted(size_t count, const char* noun) {
  return cat(count, " ", noun, count == 1 ? "" : "s");
}

bool is_ok(const Record& record) {
  return record.status == "ok";
}

std::string over_floor(double time, double floor) {
  return floor > 0 && std::isfinite(time / floor) ? number(time / floor, 2) : "";
}

void draw(TimeChart& chart, double place, const Record& trial) {
  if (is_ok(trial)) {
    chart.dot(place, trial.microseconds,
              cat(trial.knobs_text(), ": ", number(trial.microseconds), " µs"));
  } else {
    chart.failure(place, cat(trial.knobs_text(), ": ", trial.status));
  }
}

class SearchReport {
 public:
  explicit SearchReport(const std::vector<Record>& task) : first_(task[0]), order_(ranked(task)) {
    std::map<std::string, size_t> places;
    std::set<std::string> built;
    for (const Record& record : task) {
      if (record.status == "built") {
        built.insert(record.schedule);
        continue;
      }
      const auto [place, is_new] = places.try_emplace(record.schedule, trials_.size());
      if (is_new) trials_.push_back(record);
      // A schedule that fails when it is timed again has failed.
      if (!is_ok(record)) trials_[place->second] = record;
    }
    for (const std::string& schedule : built) waiting_ += 1 - places.count(schedule);
    for (const Record& trial : trials_) {
      if (!is_ok(trial)) continue;
      least_ = std::min(least_, trial.microseconds);
      most_ = std::max(most_, trial.microseconds);
    }
  }

  bool has_floor() const { return !order_.empty() && order_[0].floor > 0; }

  /// `note` follows the table of times.
  std::string text(const std::string& note = "") const {
    const std::string head = cat("<h2>", title(), "</h2><p>", subject(), ". ", extent(), "</p>");
    if (order_.empty()) return head + failures();
    const std::string& loops = order_[0].loops;
    return cat(
        head, summary(), note, order_.size() > 1 ? curve() + effects() : "", failures(),
        loops.empty() ? "" : cat("<h3>The best schedule</h3><pre>", escaped(loops), "</pre>"));
  }

  std::string overview_row() const {
    const Record* best = order_.empty() ? nullptr : order_.data();
    return cat("<tr><td", kWords, title(), "<td", kWords, subject(), "<td", kFigure, trials_.size(),
               "<td", kFigure, best != nullptr ? number(best->microseconds) : "none", "<td",
               kFigure, best != nullptr ? over_floor(best->microseconds, best->floor) : "");
  }

 private:
  std::string title() const {
    return escaped(first_.options.empty() ? first_.name : cat(first_.name, " ", first_.options));
  }

  std::string subject() const {
    std::set<std::string> symbols;
    for (const Record::Input& input : first_.inputs)
      symbols.insert(input.symbols.begin(), input.symbols.end());
    symbols.erase("");
    return escaped(cat(first_.inputs_text(),
                       symbols.empty() ? "" : cat(" (built for any ", join(symbols, ", "), ")"),
                       first_.gpu.empty() ? cat(" for sm_", first_.arch) : " on " + first_.gpu));
  }

  size_t failed() const { return trials_.size() - order_.size(); }

  std::string extent() const {
    std::vector<std::string> sentences;
    if (!trials_.empty()) {
      sentences.push_back(cat(counted(trials_.size(), "trial"),
                              failed() > 0 ? cat(", of which ", failed(), " failed.") : "."));
    }
    if (!trials_.empty() && order_.empty()) sentences.emplace_back("No candidate ran right.");
    if (waiting_ > 0) {
      sentences.push_back(cat(counted(waiting_, "candidate"), waiting_ == 1 ? " is" : " are",
                              " built but not yet measured."));
    }
    return join(sentences, " ");
  }

  std::string summary() const {
    const Record& best = order_[0];
    const auto row = [&](const char* name, double time, const std::string& note) {
      return cat("<tr><td", kWords, name, "<td", kFigure, number(time),
                 has_floor() ? cat("<td", kFigure, over_floor(time, best.floor)) : "", "<td",
                 kWords, escaped(note));
    };
    std::string rows;
    for (const Record& record : order_) {
      if (record.is_default && &record != &best)
        rows += row("Default", record.microseconds, record.knobs_text());
    }
    rows +=
        row(best.is_default ? "Best (the default)" : "Best", best.microseconds, best.knobs_text());
    if (has_floor()) rows += row("Floor", best.floor, "");
    return cat("<table style='margin-left:0;table-layout:auto'><tr><th><th", kFigure, "µs",
               has_floor() ? cat("<th", kFigure, "× floor") : "", "<th", kWords, "Knobs", rows,
               "</table>");
  }

  std::string curve() const {
    const double floor = has_floor() ? order_[0].floor : least_;
    TimeChart chart(kPageWidth, 280, std::min(least_, floor), std::max(most_, floor), "trial");
    if (has_floor()) chart.line(kFloor, 0, 1, floor);
    const auto count = static_cast<double>(trials_.size());
    const auto every = static_cast<size_t>(tuner::round_step(std::max(count / 10, 1.0)));
    double best = HUGE_VAL;
    for (size_t i = 0; i < trials_.size(); ++i) {
      const double place = (static_cast<double>(i) + 0.5) / count;
      if (is_ok(trials_[i])) best = std::min(best, trials_[i].microseconds);
      if (best < HUGE_VAL) chart.line(kBest, place, std::min(place + 1 / count, 1.0), best);
      draw(chart, place, trials_[i]);
      if ((i + 1) % every == 0) chart.label(place, std::to_string(i + 1));
    }
    return cat("<h3>The search</h3><p>Each dot is a trial, and the green line is the best so far.",
               has_floor() ? " The dashed line is the floor." : "",
               failed() > 0 ? " The red dots at the top failed." : "", "</p>", chart.svg());
  }

  // By length first, which puts numbers in order.
  using TrialsByValue = std::map<std::pair<size_t, std::string>, std::vector<const Record*>>;

  std::string effects() const {
    std::map<std::string, TrialsByValue> knobs;
    for (const Record& trial : trials_) {
      for (const auto& [name, value] : trial.knobs)
        knobs[name][{value.size(), value}].push_back(&trial);
    }
    std::string charts;
    bool has_unset = false;
    for (auto& [name, values] : knobs) {
      for (const Record& trial : trials_) {
        if (trial.knobs.count(name) > 0) continue;
        values[{0, kUnset}].push_back(&trial);
        has_unset = true;
      }
      if (values.size() > 1) charts += effect(name, values);
    }
    if (charts.empty()) return "";
    return cat(
        "<h3>Each knob's effect</h3><p>The trials with each value. A green line marks the best of "
        "them.",
        has_unset ? " Trials under “default” left the knob unset. The records do not say which "
                    "value that gave."
                  : "",
        "</p>", charts);
  }

  std::string effect(const std::string& knob, const TrialsByValue& values) const {
    constexpr size_t kLetterWidth = 7, kRoomOfPage = 800, kRoomOfHalf = 350;
    size_t longest = 0;
    for (const auto& [value, trials] : values) longest = std::max(longest, value.second.size());
    const size_t room = values.size() * (longest + 1) * kLetterWidth;
    const size_t every = 1 + room / kRoomOfPage;
    TimeChart chart(room > kRoomOfHalf ? kPageWidth : 440, 210, least_, most_, knob);
    const double width = 1.0 / static_cast<double>(values.size());
    size_t column = 0;
    for (const auto& [value, trials] : values) {
      const double middle = (static_cast<double>(column) + 0.5) * width;
      double best = HUGE_VAL;
      for (size_t i = 0; i < trials.size(); ++i) {
        // Side by side, so that equal times do not hide each other.
        const double aside = (static_cast<double>(i) + 0.5) / static_cast<double>(trials.size());
        draw(chart, middle + (aside - 0.5) * width / 2, *trials[i]);
        if (is_ok(*trials[i])) best = std::min(best, trials[i]->microseconds);
      }
      if (best < HUGE_VAL) chart.line(kBest, middle - width / 3, middle + width / 3, best);
      if (column++ % every == 0) chart.label(middle, value.second);
    }
    return chart.svg();
  }

  std::string failures() const {
    if (failed() == 0) return "";
    std::string first, others;
    size_t count = 0;
    for (const Record& trial : trials_) {
      if (is_ok(trial)) continue;
      (count++ < kMostFailures ? first : others) +=
          "<li>" + escaped(cat(trial.knobs_text(), ": ", trial.status,
                               trial.message.empty() ? "" : ", ", trial.message));
    }
    return cat("<h3>Failures</h3><ul>", first, "</ul>",
               others.empty() ? ""
                              : cat("<details><summary>", count - kMostFailures,
                                    " more</summary><ul>", others, "</ul></details>"));
  }

  const Record& first_;
  std::vector<Record> order_, trials_;
  size_t waiting_ = 0;
  double least_ = HUGE_VAL, most_ = 0;
};

}  // namespace

std::string search_report(const std::vector<Record>& task) {
  const SearchReport report(task);
  return report.text(report.has_floor() ? kMeaningOfFloor : "");
}

std::string report_html(const Records& records) {
  const std::vector<std::vector<Record>> tasks = records.tasks();
  std::string overview, sections;
  bool has_floor = false;
  for (const std::vector<Record>& task : tasks) {
    const SearchReport report(task);
    has_floor = has_floor || report.has_floor();
    overview += report.overview_row();
    sections += report.text() + "\n";
  }
  return cat(
      "<!doctype html><html lang='en'><meta charset='utf-8'><title>Heddle tuning "
      "report</title><style>",
      kStyle, "</style><h1>Heddle tuning report</h1>\n", has_floor ? kMeaningOfFloor : "",
      tasks.size() > 1
          ? cat("<table><tr><th", kWords, "Operator<th", kWords, "Inputs<th", kFigure, "Trials<th",
                kFigure, "Best, µs<th", kFigure, "× floor", overview, "</table>\n")
          : "",
      sections, "</html>\n");
}

}  // namespace heddle
