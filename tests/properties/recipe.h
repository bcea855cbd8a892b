// All the random choices of a trial, as data that can be simplified and played again.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <string>

#include "tests/properties/dice.h"

namespace heddle::test::pipelines {

/// Each part, such as one step or the strides of one tensor, has dice of its own, so the others
/// stay as they are when it changes. A part whose rolls are all 0 is absent, or at its simplest.
class Recipe {
 public:
  explicit Recipe(uint64_t seed) : seed_(seed) {}

  Dice dice(const std::string& part);

  /// Lowers rolls for as long as `still_fails` holds of the result, or until the time is up.
  void shrink(const std::function<bool(Recipe&)>& still_fails, std::chrono::seconds patience);

 private:
  std::optional<uint64_t> seed_;
  std::map<std::string, Rolls> parts_;
  std::vector<std::string> used_;  // in the order of their first use
};

}  // namespace heddle::test::pipelines
