// From records to a schedule.
#include <algorithm>
#include <cmath>

#include "dsl/ir/host_values.h"
#include "schedules/schedule_state.h"
#include "schedules/tuner/review.h"

namespace heddle {
namespace {

using tuner::Probe;
using tuner::Review;
using tuner::Standing;
using tuner::text_of;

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
    std::string origin = "the default schedule";
    if (target_.kind != Target::Kind::cpu) {
      const Survey own = survey(records);
      for (const Record& record : own.outdated) tuner::warn_of_outdated(record);
      if (const auto chosen = from(own.winners, "the", true)) return *chosen;
      if (const auto chosen = from(survey(shipped_records()).winners, "the shipped", false))
        return *chosen;
      if (!own.outdated.empty())
        origin += ", since the record of " + text_of(own.outdated[0]) + " is outdated";
    }
    return {definition_.scheduled({}), definition_.arguments, origin};
  }

 private:
  struct Survey {
    /// The best usable record of each search: the nearest first, and among those this GPU's.
    std::vector<Record> winners;
    /// Those that would have been taken, and that nothing has replaced.
    std::vector<Record> outdated;
  };

  double distance(const Record& record) const { return tuner::distance(wanted_, record); }

  bool fits_these_sizes(const Record& record) const {
    try {
      const Probe probe(definition_, record.knobs);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  bool replaces(const Record& winner, const Record& outdated) const {
    return winner.task() != outdated.task() && (winner.inputs_text() == outdated.inputs_text() ||
                                                distance(winner) < distance(outdated));
  }

  Survey survey(const Records& records) const {
    // Times can be compared only on the same code. Otherwise the later search is the better guide.
    std::multimap<std::tuple<double, bool, Standing, double>, Record> winners;
    std::vector<Record> outdated;
    for (const Review& search :
         tuner::searches_near(op_, placeholders_, wanted_, target_.arch, records)) {
      for (const Record& record : search.order()) {
        const Standing standing = search.standing(record);
        if (standing == Standing::outdated) {
          if (&record == &search.order().front() && !search.has_measured_again(record))
            outdated.push_back(record);
        } else if (fits_these_sizes(record)) {
          const double order = standing == Standing::exact ? record.microseconds
                                                           : -static_cast<double>(winners.size());
          winners.emplace(
              std::tuple(distance(record), record.gpu != target_.gpu_name, standing, order),
              record);
          break;
        }
      }
    }
    Survey found;
    for (const auto& [rank, record] : winners) found.winners.push_back(record);
    for (const Record& record : outdated) {
      if (std::none_of(found.winners.begin(), found.winners.end(),
                       [&](const Record& winner) { return replaces(winner, record); }))
        found.outdated.push_back(record);
    }
    return found;
  }

  std::optional<Chosen> from(const std::vector<Record>& all, const char* whose, bool takes_ranges) {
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
    Expr elements = ir::wide(0);
    for (const Tensor& placeholder : placeholders_) elements += ir::product(placeholder.shape());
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
