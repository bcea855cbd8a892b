#include "tests/properties/expressions/interpreter.h"

#include <array>
#include <cmath>

namespace heddle::test::expressions {
namespace {

Result apply(const Node& node, const Call& call, int i, int j) {
  std::array<Number, 3> operands{};
  for (size_t which = 0; which < node.operands.size(); ++which) {
    const Result operand = interpret(*node.operands[which], call, i, j);
    if (!operand) return std::nullopt;
    operands[which] = *operand;
  }
  const auto* table = node.op->reads_table() ? &call.values.at(table_name(node.kind)) : nullptr;
  return node.op->meaning({operands[0], operands[1], operands[2], node.kind, node.operands[0]->kind,
                           table, j, node.value});
}

}  // namespace

Result interpret(const Node& node, const Call& call, int i, int j) {
  switch (node.form) {
    case Node::Form::load:
    case Node::Form::scalar: {
      const std::vector<Number>& values = call.values.at(node.name);
      return values[(i * call.n + j) % values.size()];
    }
    case Node::Form::size: return node.name == "n" ? call.n : call.rows;
    case Node::Form::coordinate: return node.name == "j" ? j : i;
    case Node::Form::literal:
    case Node::Form::constant: return node.value;
    case Node::Form::operation: return apply(node, call, i, j);
    default: return interpret(*node.operands[0], call, i, j);
  }
}

bool allows(const Node& root, const Call& call, int i, int j, Number got) {
  const Result want = interpret(root, call, i, j);
  if (!want || is_same(got, *want)) return true;
  if (root.op == nullptr || root.op->is_exact()) return false;
  if (*want == 0 || !std::isfinite(*want)) return is_same(got, rounded(root.kind, *want));
  const auto& [steps, steps_per_unit, least_normals, steps_per_square, rounds_once] =
      root.op->tolerance;
  const Number operand = *interpret(*root.operands[0], call, i, j);
  // A 16-bit result is rounded from an f32, which hides the function's own error.
  const bool is_coarse = root.kind.bits == 16 && !rounds_once;
  const Kind wide = wide_float(root.kind);
  Number allowed_steps = is_coarse ? 1 : steps;
  if (steps_per_square > 0 && operand < 0) allowed_steps += steps_per_square * operand * operand;
  if (steps_per_unit > 0) allowed_steps += steps_per_unit * std::abs(operand);
  const Number slack = allowed_steps * (is_coarse ? root.kind : wide).step_at(*want) +
                       least_normals * wide.least_normal();
  return std::signbit(got) == std::signbit(*want) && got >= rounded(root.kind, *want - slack) &&
         got <= rounded(root.kind, *want + slack);
}

}  // namespace heddle::test::expressions
