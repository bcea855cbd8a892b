// Every operator: how it is written, which types it takes, and what it means.
#pragma once

#include <heddle/heddle.h>

#include "tests/properties/expressions/numbers.h"

namespace heddle::test::expressions {

/// The names that an operator is written in.
struct Terms {
  Expr a, b, c;
  halide_type_t type;           // of the result
  std::optional<Tensor> table;  // of that type, with m elements
  Expr m, j;                    // j is the last coordinate
  // The literal, of which an operator has at most one, as each type that C++ may give it.
  double k_f64;
  float k_f32;
  int32_t k_i32;
  int64_t k_i64;
  uint64_t k_u64;
};

/// The same for one element.
struct Values {
  Number a, b, c;
  Kind type, from;  // of the result, and of `a`
  const std::vector<Number>* table;
  int j;
  Number k;
};

/// Empty where the language leaves the value open, as it does the bits of a NaN.
using Result = std::optional<Number>;

struct Spelling {
  std::string text;
  Expr (*write)(const Terms&);
};

struct Signature {
  Kind result;
  Kinds operands;
};

/// How far a function may be from the true value.
struct Tolerance {
  int steps = 0;
  int steps_per_unit = 0;    // of the operand's magnitude
  int least_normals = 0;     // of f32 or f64, where it flushes small results
  int steps_per_square = 0;  // of a negative operand
  /// Whether the steps are those of f32 for a 16-bit result too, as they always are for fp8.
  bool rounds_once = false;
};

struct Operator {
  Spelling spelling;
  std::vector<Signature> signatures;
  /// With a tolerance it is not rounded.
  Result (*meaning)(const Values&);
  int weight = 1;
  Tolerance tolerance = {};

  bool is_exact() const { return tolerance.steps == 0; }
  bool reads_table() const { return spelling.text.find("table") != std::string::npos; }
  std::optional<Kind> literal_kind() const;
};

const std::vector<Operator>& all_operators();
const Operator& operator_written(const std::string& text);

}  // namespace heddle::test::expressions
