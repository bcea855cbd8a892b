// From records to a schedule.
#include <algorithm>
#include <cmath>

#include "dsl/lower/host_values.h"
#include "schedules/schedule_state.h"
#include "schedules/tuner/keys.h"

namespace heddle {
namespace {

using tuner::Probe;

double elements_of(const Record& record) {
  double all = 0;
  for (const Record::Input& input : record.inputs) {
    double count = 1;
    for (const int64_t size : input.shape) count *= static_cast<double>(size);
    all += count;
  }
  return all;
}

class Chooser {
 public:
  Chooser(const Tunable& op, const std::vector<Tensor>& placeholders, const Target& target)
      : op_(op),
        placeholders_(placeholders),
        target_(target),
        definition_(op.define(placeholders)) {
    for (const Tensor& placeholder : placeholders) {
      wanted_.push_back(tuner::input_of(placeholder));
      for (const std::string& symbol : wanted_.back().symbols)
        is_symbolic_ = is_symbolic_ || !symbol.empty();
    }
  }

  Chosen choose(const Records& records) {
    if (target_.kind != Target::Kind::cpu) {
      if (const auto own = from(records, "the", true)) return *own;
      if (const auto shipped = from(shipped_records(), "the shipped", false)) return *shipped;
    }
    return {definition_.scheduled({}), definition_.arguments,
            stale_ == 0 ? "the default schedule"
                        : cat("the default schedule, since the code has changed under ", stale_,
                              " of the records")};
  }

 private:
  // By how many factors of e the constant sizes differ, all axes together.
  double distance(const Record& record) const {
    double sum = 0;
    for (size_t i = 0; i < wanted_.size(); ++i) {
      for (size_t axis = 0; axis < wanted_[i].shape.size(); ++axis) {
        if (!wanted_[i].symbols[axis].empty()) continue;
        sum += std::abs(std::log1p(static_cast<double>(wanted_[i].shape[axis])) -
                        std::log1p(static_cast<double>(record.inputs[i].shape[axis])));
      }
    }
    return sum;
  }

  bool is_of_this_operator(const Record& record) {
    const auto is_alike = [](const Record::Input& a, const Record::Input& b) {
      return a.name == b.name && a.type == b.type && a.layout == b.layout;
    };
    if (record.name != op_.name || record.arch != target_.arch ||
        !std::equal(wanted_.begin(), wanted_.end(), record.inputs.begin(), record.inputs.end(),
                    is_alike)) {
      return false;
    }
    if (hash_.empty()) hash_ = tuner::definition_hash(op_, placeholders_);
    return record.definition == hash_;
  }

  // Its knobs must still give the schedule that was measured, and must give one for these sizes.
  bool is_usable(const Record& record) {
    try {
      const Probe then(op_.define(tuner::placeholders_of(record, placeholders_)), record.knobs);
      const Probe now(definition_, record.knobs);
      stale_ += then.hash == record.schedule ? 0 : 1;
      return then.hash == record.schedule;
    } catch (const Error&) {
      return false;
    }
  }

  // The winner of each search, the nearest first, and among those this GPU's.
  std::vector<Record> winners(const Records& records) {
    std::vector<Record> all;
    for (const std::vector<Record>& task : records.tasks()) {
      if (!is_of_this_operator(task[0])) continue;
      const std::vector<Record> order = ranked(task);
      const auto best =
          std::find_if(order.begin(), order.end(), [&](const Record& r) { return is_usable(r); });
      if (best != order.end()) all.push_back(*best);
    }
    std::stable_sort(all.begin(), all.end(), [&](const Record& a, const Record& b) {
      return std::pair(distance(a), a.gpu != target_.gpu_name) <
             std::pair(distance(b), b.gpu != target_.gpu_name);
    });
    return all;
  }

  static std::string text_of(const Record& record) {
    return cat(record.inputs_text(), " on ", record.gpu, " (", record.knobs_text(), ", ",
               record.microseconds, " us)");
  }

  std::optional<Chosen> from(const Records& records, const char* whose, bool takes_ranges) {
    const std::vector<Record> all = winners(records);
    if (all.empty()) return std::nullopt;
    std::map<double, Record> ranges;
    for (const Record& record : all) {
      const bool is_as_near = distance(record) == distance(all[0]) && record.gpu == all[0].gpu;
      if (ranges.empty() || (is_symbolic_ && takes_ranges && is_as_near))
        ranges.emplace(elements_of(record), record);
    }
    const Record& largest = ranges.rbegin()->second;
    Chosen chosen{Probe(definition_, largest.knobs).schedule, definition_.arguments,
                  cat(whose, ranges.size() > 1       ? " records of "
                             : distance(largest) > 0 ? " nearest record, of "
                                                     : " record of ")};
    Expr elements = lower::wide(0);
    for (const Tensor& placeholder : placeholders_) elements += lower::product(placeholder.shape());
    std::list<std::pair<Expr, Schedule>> smaller;
    for (auto range = ranges.begin(); std::next(range) != ranges.end(); ++range) {
      const auto most = static_cast<int64_t>(std::sqrt(range->first * std::next(range)->first));
      smaller.emplace_back(elements <= Expr(most),
                           Probe(definition_, range->second.knobs).schedule);
      chosen.origin += cat(text_of(range->second), " up to ", most, " input elements; ");
    }
    // Before any specializations that the schedule has of its own.
    auto& specializations = ScheduleAccess::state(chosen.schedule).specializations;
    specializations.splice(specializations.begin(), smaller);
    chosen.origin += text_of(largest);
    return chosen;
  }

  const Tunable& op_;
  const std::vector<Tensor>& placeholders_;
  const Target& target_;
  Definition definition_;
  std::vector<Record::Input> wanted_;
  bool is_symbolic_ = false;
  std::string hash_;
  int stale_ = 0;
};

}  // namespace

Chosen choose_schedule(const Tunable& op, const std::vector<Tensor>& placeholders,
                       const Target& target, const Records& records) {
  return Chooser(op, placeholders, target).choose(records);
}

Module build(const Tunable& op, const std::vector<Tensor>& placeholders, const Target& target,
             const Records& records, std::string* origin) {
  const Chosen chosen = choose_schedule(op, placeholders, target, records);
  if (origin != nullptr) *origin = chosen.origin;
  try {
    return build(chosen.schedule, chosen.arguments, target);
  } catch (const Error& error) {
    if (error.code() != HEDDLE_ERROR_BUILD) throw;
  }
  if (origin != nullptr)
    *origin = "the default schedule, since these sizes cannot take " + chosen.origin;
  const Definition definition = op.define(placeholders);
  return build(definition.scheduled({}), definition.arguments, target);
}

}  // namespace heddle
