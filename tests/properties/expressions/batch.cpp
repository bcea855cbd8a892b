#include "tests/properties/expressions/batch.h"

#include <algorithm>
#include <set>

namespace heddle::test::expressions {
namespace {

void collect(const Tree& tree, std::set<Tree>& seen, std::vector<Tree>& nodes) {
  if (!seen.insert(tree).second) return;
  for (const Tree& operand : tree->operands) collect(operand, seen, nodes);
  nodes.push_back(tree);
}

}  // namespace

int Batch::columns(const Call& call) const {
  return is_limited ? std::min(call.n, static_cast<int>(call.values.at(kLimit)[0])) : call.n;
}

std::map<std::string, Input> inputs_of(const Batch& batch) {
  std::map<std::string, Input> inputs;
  const auto add = [&](const std::string& name, Input::Role role, const Kind& kind) {
    inputs.emplace(name, Input{role, kind});
  };
  bool has_data = false;
  for (const Tree& node : nodes_of(batch.outputs)) {
    has_data |= node->form == Node::Form::load;
    if (node->form == Node::Form::load) add(node->name, Input::Role::data, node->kind);
    if (node->form == Node::Form::scalar) add(node->name, Input::Role::scalar, node->kind);
    if (node->op != nullptr && node->op->reads_table())
      add(table_name(node->kind), Input::Role::table, node->kind);
  }
  // A call reads the sizes off an input.
  if (batch.is_symbolic && !has_data) add("i32_x", Input::Role::data, kI32);
  if (batch.is_limited) add(kLimit, Input::Role::scalar, kI32);
  return inputs;
}

std::vector<Tree> nodes_of(const std::vector<Output>& outputs) {
  std::set<Tree> seen;
  std::vector<Tree> nodes;
  for (const Output& output : outputs) {
    for (const Tree& tree : output) collect(tree, seen, nodes);
  }
  return nodes;
}

int count_expressions(const Batch& batch) {
  size_t count = 0;
  for (const Output& output : batch.outputs) count += output.size();
  return static_cast<int>(count);
}

}  // namespace heddle::test::expressions
