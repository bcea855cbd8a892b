#include "tests/properties/trial.h"

#include <cstring>
#include <future>
#include <regex>

#include "tests/properties/call.h"
#include "tests/properties/random_schedule.h"
#include "tests/properties/steps/steps.h"
#include "tests/properties/wide_offsets.h"

namespace heddle::test::pipelines {
namespace {

constexpr size_t kCalls = 6;
constexpr int kCallDraws = 30, kDirectiveDraws = 10;

constexpr const char* kPreamble = R"(#include <heddle/heddle.h>
using namespace heddle;
using Halide::select;
using State = Reducer::State;
using Types = std::vector<Type>;

void fill(const Array& a, const std::vector<long double>& values) {
  for (size_t at = 0; at < values.size(); ++at) {
    if (a.type() == i64) *static_cast<int64_t*>(a.address(at)) = values[at];
    if (a.type() != i64) a.set(at, values[at]);
  }
}

int main() {
)";

enum class Style { plain, knobs, directives };

// One way to build a pipeline.
struct Attempt {
  Style style = Style::plain;
  bool may_overwrite = false;
  int number = 0;
};

struct Failure : std::exception {
  Failure(std::string kind, std::string message)
      : kind(std::move(kind)), message(std::move(message)) {}

  std::string kind;  // which stays the same as it shrinks
  std::string message;
  std::string listing = {};
  Attempt attempt = {};
  int call = 0;
};

// A user can act on a refusal, but not on Halide's names, its IR or its assertions.
void check_refusal(const Error& error) {
  static const std::regex internal(R"([$#]|rror|\((u?int|b?float)\d|ramp\(|\(let |max\(max\(max)");
  if (error.code() != HEDDLE_ERROR_BUILD && error.code() != HEDDLE_ERROR_ARGUMENT)
    throw Failure("an internal error", error.what());
  if (std::regex_search(error.what(), internal)) throw Failure("an unclear refusal", error.what());
}

// Modules and refusals by their listings, since most of what shrinking changes needs no new build.
using Builds = std::map<std::string, std::shared_future<Module>>;

class Trial {
 public:
  Trial(Recipe& recipe, Target target, Builds& builds)
      : recipe_(recipe), target_(std::move(target)), builds_(builds) {}

  /// Throws Unsuitable if no call suits the pipeline.
  std::vector<Failure> run(Counts& counts) {
    std::map<int, Case> cases;
    if (!goes_well({}, 0, [&] { define(); })) return failures_;
    for (int number = 0; number < kCallDraws && cases.size() < kCalls; ++number) {
      try {
        cases.emplace(number, pipeline_.draw_case(recipe_, number));
      } catch (const Unsuitable&) {
        continue;
      }
    }
    if (cases.empty()) throw Unsuitable();
    ++counts.pipelines;

    const int first = cases.begin()->first;
    for (const Attempt& attempt : attempts()) {
      std::optional<Module> module;
      goes_well(attempt, first, [&] { module = built(attempt); });
      if (!module) {
        ++counts.refused_schedules;
        continue;
      }
      for (const auto& each : cases) {
        const auto check = [&] {
          const bool ran = call(*module, attempt, each.first, each.second);
          ++(ran ? counts.right_calls : counts.refused_calls);
        };
        if (!goes_well(attempt, each.first, check)) break;
      }
      // The default schedule must build too. `sim` shows that for `cuda`, without NVRTC's time.
      if (attempt.style == Style::directives && target_.kind != Target::Kind::cuda)
        goes_well({Style::plain, true}, first, [&] { built({Style::plain, true}); });
      break;
    }
    return failures_;
  }

  /// Runs only the build and the call at which `failure` came, and gives it if it comes again.
  std::optional<Failure> replay(const Failure& failure) {
    try {
      goes_well(failure.attempt, failure.call, [&] {
        define();
        const Case data = pipeline_.draw_case(recipe_, failure.call);
        if (const std::optional<Module> module = built(failure.attempt))
          call(*module, failure.attempt, failure.call, data);
      });
    } catch (const Unsuitable&) {
      return std::nullopt;
    }
    if (failures_.empty() || failures_[0].kind != failure.kind) return std::nullopt;
    return failures_[0];
  }

 private:
  bool goes_well(const Attempt& attempt, int call, const std::function<void()>& action) {
    const auto note = [&](Failure failure) {
      failure.listing = listing_.text().empty() ? pipeline_.listing.text() : listing_.text();
      failure.attempt = attempt;
      failure.call = call;
      const auto is_alike = [&](const Failure& other) { return other.kind == failure.kind; };
      if (std::none_of(failures_.begin(), failures_.end(), is_alike)) failures_.push_back(failure);
      return false;
    };
    try {
      action();
      return true;
    } catch (const Unsuitable&) {
      throw;
    } catch (const Failure& failure) {
      return note(failure);
    } catch (const std::exception& error) {
      return note({"an exception", error.what()});
    }
  }

  void define() {
    try {
      add_random_steps(pipeline_, recipe_);
    } catch (const Error& error) {
      throw Failure("a refused definition", error.what());
    }
  }

  // The first that builds is the one that runs.
  std::vector<Attempt> attempts() {
    std::vector<Attempt> all;
    const int tenth = recipe_.dice("style").between(0, 9);
    for (int number = 0; tenth >= 6 && number < kDirectiveDraws; ++number)
      all.push_back({Style::directives, number < kDirectiveDraws / 2, number});
    const Style last = tenth == 0 ? Style::plain : Style::knobs;
    all.insert(all.end(), {{last, true}, {last, false}});
    return all;
  }

  Schedule scheduled(const Attempt& attempt, const Signature& signature) {
    if (attempt.style == Style::plain) return plain_default(signature, listing_);
    if (attempt.style == Style::knobs) return with_random_knobs(signature, recipe_, listing_);
    return with_random_directives(pipeline_, signature, recipe_, attempt.number, listing_);
  }

  static std::string code_of(const Target& target) {
    if (target.kind == Target::Kind::cpu) return "Target::cpu()";
    return cat("Target::", target.kind == Target::Kind::sim ? "sim(" : "cuda(", target.arch, ")");
  }

  Module built_for(const Target& target, const Schedule& schedule, const Signature& signature) {
    // A call on the GPU compiles the variant that it takes.
    const Target lowered = target.kind == Target::Kind::cuda ? Target::sim(target.arch) : target;
    const auto once = [&] { return build(schedule, signature.arguments(), lowered); };
    const auto [entry, is_new] = builds_.try_emplace(listing_.text() + code_of(target));
    if (is_new) entry->second = std::async(std::launch::deferred, once);
    return entry->second.get();
  }

  bool builds_for(const Target& target, const Schedule& schedule, const Signature& signature) {
    try {
      built_for(target, schedule, signature);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  // Nothing, if it is refused with good cause.
  std::optional<Module> built(const Attempt& attempt) {
    const Signature signature(pipeline_, recipe_, attempt.may_overwrite);
    const bool is_default = attempt.style != Style::directives;
    const bool is_cpu = target_.kind == Target::Kind::cpu;
    std::optional<Schedule> schedule;
    listing_ = pipeline_.listing;
    try {
      schedule = scheduled(attempt, signature);
      listing_.add(cat("const Module m = build(s, ", signature.arguments().code, ", ",
                       code_of(target_), ")"));
      Module module = built_for(target_, *schedule, signature);
      if (is_cpu || !recipe_.dice("offsets").one_in(4)) return module;
      listing_.add("// Only its variants with 64-bit offsets ran");
      return without_narrow_variants(module);
    } catch (const Error& error) {
      const bool is_race = std::regex_search(error.what(), std::regex("in place|overwrit"));
      if (is_default && !(signature.may_race && is_race))
        throw Failure("a refusal by the default schedule", error.what());
      // `cpu` has no use for most directives, so it may take those that a GPU cannot.
      const Target other = is_cpu ? Target::sim() : Target::cpu();
      if (schedule && (is_cpu || is_default) && builds_for(other, *schedule, signature))
        throw Failure("a refusal of what builds on " + other.name(), error.what());
      check_refusal(error);
      return std::nullopt;
    }
  }

  // False if the call is refused with good cause.
  bool call(const Module& module, const Attempt& attempt, int number, const Case& data) {
    const Signature signature(pipeline_, recipe_, attempt.may_overwrite);
    const Call call(pipeline_, signature, data, recipe_, number);
    try {
      call.check(module, target_.kind);
      return true;
    } catch (const Error& error) {
      // Only a user's schedule may refuse sizes that the reference takes.
      if (attempt.style == Style::directives &&
          std::strstr(error.what(), "needs that") != nullptr) {
        check_refusal(error);
        return false;
      }
      call.write(listing_);
      throw Failure("a failed call", error.what());
    } catch (const std::logic_error& error) {
      call.write(listing_);
      throw Failure("a wrong result", error.what());
    }
  }

  Recipe& recipe_;
  Target target_;
  Builds& builds_;
  Pipeline pipeline_;
  Listing listing_;  // of the pipeline, and of the latest attempt and call
  std::vector<Failure> failures_;
};

}  // namespace

std::vector<std::string> run_trial(uint64_t seed, const Target& target,
                                   std::chrono::seconds patience, Counts& counts) {
  for (std::mt19937_64 seeds(seed);;) {
    Recipe recipe(seeds());
    Builds builds;
    std::vector<Failure> failures;
    try {
      failures = Trial(recipe, target, builds).run(counts);
    } catch (const Unsuitable&) {
      continue;
    }
    std::vector<std::string> reports;
    for (Failure& failure : failures) {
      const auto still_fails = [&](Recipe& simpler) {
        const std::optional<Failure> again = Trial(simpler, target, builds).replay(failure);
        if (again) failure = *again;
        return again.has_value();
      };
      Recipe(recipe).shrink(still_fails, patience);
      reports.push_back(
          cat(failure.kind, ": ", failure.message, "\n\n", kPreamble, failure.listing, "}\n"));
    }
    return reports;
  }
}

}  // namespace heddle::test::pipelines
