// The expressions of one module, and the calls that try it.
#pragma once

#include <map>

#include "tests/properties/expressions/operators.h"

namespace heddle::test::expressions {

struct Node;
using Tree = std::shared_ptr<const Node>;

struct Node {
  enum class Form {
    load,
    scalar,
    size,        // "rows" or "n"
    coordinate,  // "i" or "j"
    literal,     // Halide's
    constant,    // Heddle's
    operation,
    inlined_stage,
    stored_stage,
  };

  Form form;
  Kind kind;
  std::string name = {};
  Number value = 0;  // of a constant, or of the literal in an operation
  const Operator* op = nullptr;
  std::vector<Tree> operands = {};

  bool is_stage() const { return form == Form::inlined_stage || form == Form::stored_stage; }
};

inline Tree tree_of(Node node) {
  return std::make_shared<const Node>(std::move(node));
}

inline std::string table_name(const Kind& kind) {
  return std::string(kind.name) + "_table";
}

/// The i32 scalar that may shape the outputs.
constexpr const char* kLimit = "limit";

struct Call {
  int rows = 1, n = 1, m = 1;
  /// For each input and scalar. Those of a tensor of {rows, n} repeat until it is full.
  std::map<std::string, std::vector<Number>> values;
};

/// Expressions of one type in one kernel. If there are several, a first axis chooses among them.
using Output = std::vector<Tree>;

struct Batch {
  enum class Strides { dense, misaligned, with_gaps, backwards };

  bool has_rows = false;
  bool is_symbolic = false;
  bool is_limited = false;  // the outputs have min(n, limit) columns, not n
  Strides strides = Strides::dense;
  std::vector<Output> outputs;
  std::vector<Call> calls;

  int columns(const Call& call) const;
};

struct Input {
  enum class Role { data, table, scalar };

  Role role;
  Kind kind;
};

/// Those that the module takes, by name.
std::map<std::string, Input> inputs_of(const Batch& batch);
/// Each node once, operands before their readers.
std::vector<Tree> nodes_of(const std::vector<Output>& outputs);
int count_expressions(const Batch& batch);

}  // namespace heddle::test::expressions
