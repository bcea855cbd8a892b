// The names in a kernel's source.
#pragma once

#include "dsl/ir/ir.h"

namespace heddle::codegen {

/// Gives each of a kernel's names a C++ identifier, numbered in the order of first use.
class Identifiers {
 public:
  const std::string& operator[](const std::string& name);
  /// The same for a let. One with no name to speak of is called after what it computes.
  const std::string& of_let(const std::string& name, const Expr& value);
  std::string fresh_for(const Expr& value);

 private:
  std::string fresh(std::string stem);

  std::map<std::string, std::string> given_;
  std::map<std::string, int> taken_;  // with the last number that was added to each
};

/// Whether the prelude has a function of this name for every float type, on scalars and vectors.
bool is_math_function(const std::string& name);
/// Whether it has one of Halide's intrinsics on integers under the same name.
bool is_integer_function(const std::string& name);

}  // namespace heddle::codegen
