#include <heddle/argument.h>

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

}  // namespace heddle
