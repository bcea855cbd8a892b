// One seed: a pipeline, a schedule and several calls.
#pragma once

#include <heddle/heddle.h>

#include <chrono>

namespace heddle::test::pipelines {

struct Counts {
  int pipelines = 0, right_calls = 0;
  int refused_calls = 0, refused_schedules = 0;
};

/// What went wrong, each with a C++ program that shows it. Each is shrunk for up to `patience`.
std::vector<std::string> run_trial(uint64_t seed, const Target& target,
                                   std::chrono::seconds patience, Counts& counts);

}  // namespace heddle::test::pipelines
