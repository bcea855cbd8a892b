// An entry of the registry, as the tuner and `build` see it.
#include <heddle/tune.h>

#include "dsl/support/refuse.h"

namespace heddle {
namespace {

Scheduler scheduler_of(const registry::Applied& applied, const std::string& name) {
  if (!applied.schedule.has_value()) return {};
  const auto* scheduler = std::any_cast<Scheduler>(&applied.schedule);
  if (scheduler == nullptr) refuse("the schedule of ", name, " must be a heddle::Scheduler");
  return *scheduler;
}

// A value may hold spaces, as in "mode=reflect pads=(1, 2)".
std::vector<std::string> pairs_in(const std::string& text) {
  std::vector<std::string> pairs;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    if (pairs.empty() || word.find('=') != std::string::npos) {
      pairs.push_back(word);
    } else {
      pairs.back() += " " + word;
    }
  }
  return pairs;
}

}  // namespace

Schedule Definition::scheduled(const Knobs& knobs) const {
  if (schedule) return schedule(knobs);
  std::vector<Tensor> outputs;
  for (const Argument& argument : arguments) {
    if (argument.output) outputs.push_back(*argument.output);
  }
  return default_schedule(outputs, knobs);
}

Tunable tunable(const registry::Entry& entry, const registry::Options& options) {
  const auto define = [entry, options](const std::vector<Tensor>& placeholders) {
    const registry::Applied applied = entry.apply(placeholders, options);
    return Definition{applied.signature(placeholders), scheduler_of(applied, entry.name)};
  };
  const auto text = [](const auto& pair) { return pair.first + "=" + pair.second; };
  const auto with_options = [entry, fixes_scalars = options.fixes_scalars](const std::string& all) {
    registry::Options other(pairs_in(all));
    other.fixes_scalars = fixes_scalars;
    return tunable(entry, other);
  };
  return {entry.name, define, join(options.all(), " ", text), with_options};
}

}  // namespace heddle
