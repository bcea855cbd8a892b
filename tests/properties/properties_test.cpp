// Every schedule gives the right answer or a clear refusal. A seed makes one pipeline, one schedule
// and several calls. HEDDLE_SEEDS=FIRST-LAST takes other seeds than the few that CI runs. With
// one seed alone, a failure prints the kernels too.
#include <cstring>
#include <iostream>

#include "dsl/module_state.h"
#include "runtime/link.h"
#include "runtime/text.h"
#include "tests/properties/guarded.h"
#include "tests/properties/random_schedule.h"
#include "tests/support/fenced.h"
#include "tests/support/targets.h"

namespace heddle::test {
namespace {

constexpr int kCalls = 8, kTries = 40;

// Halide's assertions and NVRTC's complaints are no refusals that a user could act on.
bool is_clear(const Error& error) {
  const std::string message = error.what();
  return (error.code() == HEDDLE_ERROR_BUILD || error.code() == HEDDLE_ERROR_ARGUMENT) &&
         message.find("rror") == std::string::npos;
}

std::vector<Case> cases_for(const Pipeline& pipeline, Dice& dice) {
  std::vector<Case> cases;
  for (int tries = 0; tries < kTries && cases.size() < kCalls; ++tries) {
    try {
      cases.push_back(pipeline.draw_case(dice));
    } catch (const Unsuitable&) {
      continue;
    }
  }
  return cases;
}

bool same_bytes(const Array& a, const Array& b) {
  return std::memcmp(a.data(), b.data(), a.count() * a.type().bytes()) == 0;
}

// Small tensors take the variants with 64-bit offsets only if the others are gone.
Module without_narrow_variants(const Module& module) {
  auto state = std::make_shared<ModuleState>();
  const ModuleState& whole = module.state();
  state->target = whole.target;
  state->plan = whole.plan;
  state->plan.variants.clear();
  for (size_t i = 0; i < whole.sources.size(); ++i) {
    const std::string& name = whole.plan.variants[i].name;
    if (name.find("dense") != std::string::npos && name.find("large") == std::string::npos)
      continue;
    state->plan.variants.push_back(whole.plan.variants[i]);
    state->sources.push_back(whole.sources[i]);
  }
  rt::link(state->plan);
  state->backend = execute::make_sim_backend(state->sources);  // a GPU gets only the bundle
  return Module(state);
}

class Trial {
 public:
  Trial(uint64_t seed, Target target) : dice_(seed), target_(std::move(target)) {}

  /// What went wrong, or nothing.
  std::string run() {
    try {
      const std::vector<Case> cases = draw_pipeline();
      Module module = draw_module();
      if (target_.kind != Target::Kind::cpu) {
        if (dice_.one_in(4)) module = without_narrow_variants(module);
        source = module.cuda_source();
      }
      // Each variant that a call takes must be compiled, so most calls keep to the fast ones.
      const bool strays = dice_.one_in(2);
      for (const Case& call : cases) try_call(module, call, !strays || dice_.one_in(2));
      return "";
    } catch (const std::exception& error) {
      return cat(pipeline_ ? pipeline_->text : "", "\n", loops_, call_, "\n", error.what());
    }
  }

  int right = 0, refused_calls = 0, refused_schedules = 0;
  std::string source;

 private:
  std::vector<Case> draw_pipeline() {
    for (;;) {
      try {
        std::vector<Case> cases = cases_for(pipeline_.emplace(dice_), dice_);
        if (!cases.empty()) return cases;
      } catch (const Error& error) {
        if (!is_clear(error)) throw std::logic_error(error.what());
      }
    }
  }

  Module draw_module() {
    for (;; ++refused_schedules) {
      // The default schedule must take every pipeline.
      const bool is_last = refused_schedules == kTries;
      try {
        const Schedule schedule =
            is_last ? default_schedule(pipeline_->output()) : random_schedule(*pipeline_, dice_);
        loops_ = schedule.loops();
        is_in_place_ = !is_last && pipeline_->keeps_shape_and_type() && dice_.one_in(2);
        return build(schedule, pipeline_->arguments(is_in_place_), target_);
      } catch (const Error& error) {
        if (is_last || !is_clear(error)) throw;
      }
    }
  }

  void try_call(const Module& module, const Case& call, bool is_plain) {
    std::vector<Guarded> tensors;
    const size_t written = is_in_place_ ? 0 : call.inputs.size();
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      Guarded& input =
          tensors.emplace_back(pipeline_->inputs[i], call.inputs[i].shape, is_plain, dice_);
      if (!is_plain && i != written) input.share_repeats(call.inputs[i]);
      input.fill(call.inputs[i], dice_);
    }
    if (!is_in_place_)
      tensors.emplace_back(pipeline_->output(), call.want.shape, is_plain || dice_.one_in(2),
                           dice_);
    std::vector<Array> before;
    std::vector<Value> values;
    std::vector<Fenced> fenced;
    for (const auto& [block, view] : tensors) {
      before.emplace_back(block.type(), block.shape());
      std::memcpy(before.back().data(), block.data(), block.count() * block.type().bytes());
      const bool is_fenced = target_.kind == Target::Kind::cpu && values.size() != written;
      values.emplace_back(is_fenced ? fenced.emplace_back(view).view() : view);
    }
    std::memset(before[written].data(), Guarded::kPoison,
                before[written].count() * before[written].type().bytes());
    call_ = (is_in_place_ ? "in place " : "") + join(tensors, " ", [](const Guarded& tensor) {
              return cat("[", join(tensor.view.shape(), ","), "]/[",
                         join(tensor.view.strides(), ","), "]");
            });
    try {
      if (target_.kind == Target::Kind::cuda) {
        call_on_gpu(module, tensors);
      } else {
        call_ += " in " + module.call(values);
      }
    } catch (const Error& error) {
      // Only a schedule may refuse sizes that the reference takes.
      if (!is_clear(error) || std::string(error.what()).find("needs that") == std::string::npos)
        throw;
      ++refused_calls;
      return;
    }
    compare(tensors[written].view, call.want);
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!same_bytes(tensors[i].block, before[i]))
        throw std::logic_error(
            cat("the call changed the input or the guard bytes of argument ", i));
    }
    ++right;
  }

  // It poisons each element again, so that the block is then as it was.
  static void compare(const Array& got, const Exact& want) {
    for (int64_t at = 0; at < got.count(); ++at) {
      const double value = got.get(at);
      if (value != want.values[at] && !(std::isnan(value) && std::isnan(want.values[at])))
        throw std::logic_error(cat("element ", at, " is ", value, ", not ", want.values[at]));
      std::memset(got.address(at), Guarded::kPoison, got.type().bytes());
    }
  }

  Dice dice_;
  Target target_;
  std::optional<Pipeline> pipeline_;
  bool is_in_place_ = false;
  std::string loops_, call_;
};

HEDDLE_TEST_ON_EACH_TARGET(Properties);

TEST_P(Properties, EveryScheduleGivesTheRightAnswerOrAClearRefusal) {
  const char* given = std::getenv("HEDDLE_SEEDS");  // NOLINT(concurrency-mt-unsafe): only read
  const std::string range = given != nullptr ? given : "1-12";
  const uint64_t last = std::stoull(range.substr(range.find('-') + 1));
  int right = 0, refused_calls = 0, refused_schedules = 0;
  for (uint64_t seed = std::stoull(range); seed <= last; ++seed) {
    std::cout << "seed " << seed << "\n" << std::flush;  // before, in case it crashes
    const bool is_gpu = GetParam() == Target::Kind::cuda;
    // Odd seeds take the paths for sm_80.
    Trial trial(seed, {GetParam(), seed % 2 == 1 ? 80 : is_gpu ? Target::gpu().arch : 90});
    const std::string failure = trial.run();
    if (!failure.empty()) ADD_FAILURE() << "HEDDLE_SEEDS=" << seed << ": " << failure;
    if (!failure.empty() && range == std::to_string(seed)) std::cout << trial.source;
    right += trial.right;
    refused_calls += trial.refused_calls;
    refused_schedules += trial.refused_schedules;
  }
  std::cout << right << " calls were right; " << refused_calls << " calls and " << refused_schedules
            << " schedules were refused\n";
  EXPECT_TRUE(right > refused_calls || given != nullptr);
}

}  // namespace
}  // namespace heddle::test
