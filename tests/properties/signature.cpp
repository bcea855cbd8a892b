#include "tests/properties/signature.h"

#include <bitset>

#include "dsl/graph/node.h"

namespace heddle::test::pipelines {
namespace {

// The axes along which a kernel may read an input at other coordinates than its own, if it takes in
// all the stages that it can. Empty if it does not read it at all.
using Reach = std::optional<std::bitset<HEDDLE_MAX_RANK>>;

bool places(Kind kind) {
  return kind == Kind::placement || kind == Kind::atomic || kind == Kind::update;
}

Reach reach_of(const Pipeline& pipeline, const Operation& operation, const Tensor& input) {
  Reach most;
  for (size_t at = 0; at < operation.operands.size(); ++at) {
    const Operation* source = pipeline.source_of(operation.operands[at]);
    Reach reach = operation.operands[at] == input ? Reach(0) : std::nullopt;
    if (source != nullptr && source->kind != Kind::stored)
      reach = reach_of(pipeline, *source, input);
    if (!reach) continue;
    const bool is_own = operation.kind == Kind::pointwise || operation.kind == Kind::stored ||
                        (places(operation.kind) && at == 0);
    if (!is_own && !operation.moves_along) reach->set();
    for (const int axis : operation.moves_along.value_or(std::vector<int>())) reach->set(axis);
    most = *reach | most.value_or(0);
  }
  return most;
}

// Whether `tensor` needs `needed` by a way that does not pass through `but`.
bool needs(const Pipeline& pipeline, const Tensor& tensor, const Tensor& needed,
           const std::optional<Tensor>& but = {}) {
  if (tensor == needed) return true;
  const Operation* source = pipeline.source_of(tensor);
  if (source == nullptr || tensor == but) return false;
  return std::any_of(source->operands.begin(), source->operands.end(),
                     [&](const Node& operand) { return needs(pipeline, operand, needed, but); });
}

bool could_race(const Pipeline& pipeline, const Operation& writer, const Tensor& input) {
  if (const Reach reach = reach_of(pipeline, writer, input); reach && reach->any()) {
    // An elementwise stage may move elements within the rows of its outermost axis in memory.
    const bool is_map = writer.kind == Kind::pointwise || writer.kind == Kind::gather ||
                        writer.kind == Kind::stored;
    if (!is_map || reach->test(writer.result.layout()[0])) return true;
  }
  if (places(writer.kind) && writer.operands[0] != input) return true;
  // No order of kernels suits a stage that reads both the old values and the new.
  return std::any_of(pipeline.operations.begin(), pipeline.operations.end(),
                     [&](const Operation& other) {
                       return needs(pipeline, other.result, writer.result) &&
                              needs(pipeline, other.result, input, writer.result);
                     });
}

// The input that an output could overwrite.
std::optional<Node> partner_of(const Pipeline& pipeline, const Operation& output) {
  if (places(output.kind) && pipeline.source_of(output.operands[0]) == nullptr &&
      have_one_shape_and_type(output.operands[0], output.result)) {
    return output.operands[0];
  }
  // A placement may overwrite only the tensor that it places into.
  if (output.result.node().is<graph::Placement>()) return std::nullopt;
  if (have_one_shape_and_type(pipeline.inputs[0], output.result)) return pipeline.inputs[0];
  return std::nullopt;
}

bool is_read(const Pipeline& pipeline, const Tensor& tensor) {
  return std::any_of(
      pipeline.operations.begin(), pipeline.operations.end(), [&](const Operation& reader) {
        return std::count(reader.operands.begin(), reader.operands.end(), tensor) > 0;
      });
}

}  // namespace

Signature::Signature(const Pipeline& pipeline, Recipe& recipe, bool may_overwrite)
    : scalars(pipeline.scalars) {
  for (const Node& input : pipeline.inputs) slots.push_back({input, {}});
  for (const Operation& operation : pipeline.operations) {
    Dice dice = recipe.dice("output " + operation.part);
    const bool is_kept = dice.one_in(8), wants_to_overwrite = dice.all_but_one_in(3);
    const int back = dice.between(0, 3) % static_cast<int>(outputs.size() + 1);
    if (is_read(pipeline, operation.result) && !is_kept) continue;
    outputs.insert(outputs.end() - back, operation.result);

    const std::optional<Node> partner = partner_of(pipeline, operation);
    const auto slot = std::find_if(slots.begin(), slots.end(), [&](const Slot& each) {
      return partner && each.input == partner && !each.output;
    });
    if (operation.kind == Kind::update) {
      slot->output = operation.result;
    } else if (slot != slots.end() && may_overwrite && wants_to_overwrite && !overwrites) {
      slot->output = operation.result;
      overwrites = true;
      may_race = could_race(pipeline, operation, *partner);
    } else {
      slots.push_back({{}, operation.result});
    }
  }
}

Named<std::vector<Argument>> Signature::arguments() const {
  std::vector<Named<Argument>> all;
  for (const auto& [input, output] : slots) {
    if (input && output) {
      all.emplace_back(in_place(*input, *output),
                       cat("in_place(", input->code, ", ", output->code, ")"));
    } else if (input) {
      all.emplace_back(Argument(*input), input->code);
    } else {
      // The library's operators give their results names that may repeat.
      all.emplace_back(Argument(output->code, *output),
                       cat("{", spelling(output->code), ", ", output->code, "}"));
    }
  }
  for (const Named<Scalar>& scalar : scalars) all.emplace_back(Argument(scalar), scalar.code);
  return listed<Argument>(all);
}

bool Signature::has_output_of(const Tensor& tensor) const {
  return std::any_of(outputs.begin(), outputs.end(),
                     [&](const Node& output) { return &output.node() == &tensor.node(); });
}

}  // namespace heddle::test::pipelines
