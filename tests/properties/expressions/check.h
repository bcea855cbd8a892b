// Builds a batch, makes its calls, and compares them with the interpreter.
#pragma once

#include "tests/properties/expressions/batch.h"

namespace heddle::test::expressions {

struct Failure {
  enum class Symptom { wrong, refused, printed, crashed };
  struct Place {
    int call = 0, output = 0, tree = 0, i = 0, j = 0;
  };

  Symptom symptom;
  std::string message;
  Place place = {};  // of a wrong element
};

std::optional<Failure> check(const Batch& batch, const Target& target);

}  // namespace heddle::test::expressions
