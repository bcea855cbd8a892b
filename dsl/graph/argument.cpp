#include <heddle/argument.h>

#include <set>

#include "dsl/graph/node.h"

namespace heddle {

using namespace graph;

Argument::Argument(const Tensor& tensor) : Argument(tensor.name(), tensor) {}

Argument::Argument(const Scalar& scalar) : name(scalar.name()), scalar(scalar) {}

Argument::Argument(std::string name, const Tensor& tensor) : name(std::move(name)) {
  check_name(this->name);
  (tensor.node().is<Input>() ? input : output) = tensor;
}

Argument in_place(const Tensor& input, const Tensor& output) {
  Argument argument(input);
  argument.output = Argument(output).output;
  if (!argument.input || !argument.output) {
    refuse("in_place takes a placeholder and then a computed tensor, not ", input.name(), " and ",
           output.name());
  }
  if (input.type() != output.type() || input.rank() != output.rank()) {
    refuse(output.name(), " cannot overwrite ", input.name(), ": their types or ranks differ");
  }
  return argument;
}

std::vector<Argument> graph::with_distinct_names(std::vector<Argument> arguments) {
  const auto is_unnamed = [](const Argument& argument) {
    const std::optional<Tensor>& tensor = argument.input ? argument.input : argument.output;
    return tensor && output_of(*tensor).is_unnamed && argument.name == tensor->name();
  };
  std::set<std::string> taken;
  for (const Argument& argument : arguments) {
    if (!is_unnamed(argument)) taken.insert(argument.name);
  }
  for (Argument& argument : arguments) {
    if (!is_unnamed(argument)) continue;
    const std::string stem = argument.name;
    for (int number = 2; !taken.insert(argument.name).second; ++number)
      argument.name = cat(stem, "_", number);
  }
  return arguments;
}

}  // namespace heddle
