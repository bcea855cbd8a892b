// A record is found by its key, which holds only what the user gave. Its hashes of the compiler's
// insides can prove that nothing has changed, but when another build wrote them, a difference
// proves nothing. The loop nests then decide.
#include "schedules/tuner/review.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <mutex>

#include "schedules/tuner/nests.h"

namespace heddle::tuner {
namespace {

// Beyond this factor, a size is likely to want other knobs.
constexpr double kNear = 8;

bool has_same_options(const Tunable& op, const std::vector<Tensor>& placeholders,
                      const std::string& options) {
  if (options == op.options) return true;
  if (!op.with_options) return op.options.empty();
  return definition_hash(op.with_options(options), placeholders) ==
         definition_hash(op, placeholders);
}

bool is_of(const Tunable& op, const std::vector<Tensor>& placeholders, const Record& record) {
  return (record.name == op.name && record.options == op.options) ||
         record.definition == definition_hash(op, placeholders, record.version) ||
         (record.name == op.name && has_same_options(op, placeholders, record.options));
}

std::vector<std::string> nests_of(const Record& record) {
  return record.nests.empty() ? nest_hashes(record.loops) : record.nests;
}

bool are_among(const std::vector<std::string>& some, const std::vector<std::string>& all) {
  return std::all_of(some.begin(), some.end(), [&](const std::string& nest) {
    return std::count(all.begin(), all.end(), nest) > 0;
  });
}

// For each axis of constant size, the wanted size over the recorded one.
std::vector<double> ratios(const Record::Input& wanted, const Record::Input& recorded) {
  const auto size = [](int64_t n) { return static_cast<double>(std::max<int64_t>(n, 1)); };
  std::vector<double> all;
  for (size_t axis = 0; axis < wanted.shape.size(); ++axis) {
    if (wanted.symbols[axis].empty())
      all.push_back(size(wanted.shape[axis]) / size(recorded.shape[axis]));
  }
  return all;
}

bool is_near(const Record::Input& wanted, const Record::Input& recorded) {
  if (wanted.name != recorded.name || wanted.type != recorded.type ||
      wanted.layout != recorded.layout) {
    return false;
  }
  const auto is_within = [](double ratio) { return ratio <= kNear && ratio * kNear >= 1; };
  double of_elements = 1;
  for (const double ratio : ratios(wanted, recorded)) {
    if (!is_within(ratio)) return false;
    of_elements *= ratio;
  }
  return is_within(of_elements);
}

}  // namespace

std::optional<Review> Review::of(const Tunable& op, const std::vector<Tensor>& placeholders,
                                 std::vector<Record> search) {
  try {
    if (!is_of(op, placeholders, search.at(0))) return std::nullopt;
    return Review(op.define(placeholders), std::move(search));
  } catch (const Error&) {
    return std::nullopt;  // these options do not go with those shapes, so they were not its options
  }
}

Review::Review(Definition definition, std::vector<Record> search)
    : definition_(std::move(definition)), records_(std::move(search)), order_(ranked(records_)) {
  // The knobs of a schedule written by hand mean what its author says, whatever the compiler does,
  // unless the winner shows that the author has changed it.
  trusts_knobs_ = static_cast<bool>(definition_.schedule);
  if (trusts_knobs_ && !order_.empty()) trusts_knobs_ = standing(order_[0]) == Standing::holds;
}

std::optional<Probe> Review::probe(const Record& record) const {
  try {
    return Probe(definition_, record.knobs);
  } catch (const Error&) {
    return std::nullopt;
  }
}

Standing Review::standing(const Record& record) const {
  const std::optional<Probe> today = probe(record);
  if (!today) return Standing::outdated;
  if (today->hash_in(record.version) == record.schedule) return Standing::exact;
  if (today->values != record.knobs || record.compiler == this_compiler())
    return Standing::outdated;
  const bool holds = nests_of(record).empty() ? trusts_knobs_ : has_same_nests(record, *today);
  return holds ? Standing::holds : Standing::outdated;
}

bool Review::has_same_nests(const Record& record, const Probe& today) const {
  const std::vector<std::string> then = nests_of(record);
  if (definition_.schedule) {
    const std::vector<std::string> own = today.nests(Probe::Kernels::scheduled_by_hand);
    if (!own.empty()) return are_among(own, then);
  }
  // Version 1 has only the loops of a module, which leave out kernels that never run.
  const std::vector<std::string> now = today.nests();
  return record.version == 1 ? are_among(then, now) : then == now;
}

bool Review::has_measured_again(const Record& record) const {
  const std::optional<Probe> today = probe(record);
  return today && std::any_of(records_.begin(), records_.end(),
                              [&](const Record& other) { return other.schedule == today->hash; });
}

double distance(const std::vector<Record::Input>& wanted, const Record& record) {
  double sum = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    for (const double ratio : ratios(wanted[i], record.inputs[i])) sum += std::abs(std::log(ratio));
  }
  return sum;
}

std::vector<Review> searches_near(const Tunable& op, const std::vector<Tensor>& placeholders,
                                  const std::vector<Record::Input>& wanted, int arch,
                                  const Records& records) {
  Records near;
  for (const Record& record : records.all) {
    if (record.name == op.name && record.arch == arch &&
        std::equal(wanted.begin(), wanted.end(), record.inputs.begin(), record.inputs.end(),
                   is_near)) {
      near.all.push_back(record);
    }
  }
  std::vector<std::vector<Record>> searches = near.tasks();
  std::stable_sort(searches.begin(), searches.end(), [&](const auto& a, const auto& b) {
    return distance(wanted, a[0]) < distance(wanted, b[0]);
  });
  std::vector<Review> reviews;
  for (const std::vector<Record>& search : searches) {
    const auto then = placeholders_of(search[0], placeholders);
    std::optional<Review> review = then ? Review::of(op, *then, search) : std::nullopt;
    if (review && !review->order().empty()) reviews.push_back(std::move(*review));
  }
  return reviews;
}

std::string text_of(const Record& record) {
  return cat(record.inputs_text(), " on ", record.gpu, " (", record.knobs_text(), ", ",
             record.microseconds, " us)");
}

void warn_of_outdated(const Record& record) {
  static std::mutex mutex;
  static std::set<std::string> warned;
  const std::string warning =
      cat("heddle: warning: the record of ", record.name, record.options.empty() ? "" : " ",
          record.options, " for ", text_of(record),
          " is outdated, since the operator or its schedule has changed. Tune again: the search "
          "will start from its knobs.\n");
  const std::lock_guard lock(mutex);
  if (warned.insert(warning).second) std::cerr << warning;
}

}  // namespace heddle::tuner
