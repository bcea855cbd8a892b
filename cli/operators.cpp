#include "cli/operators.h"

#include <algorithm>

#include "cli/operator_families.h"

namespace heddle::cli {

bool Operator::needs(const std::string& tensor) const {
  return std::count(optional.begin(), optional.end(), tensor) == 0;
}

std::optional<Tensor> find_named(const std::vector<Tensor>& tensors, const std::string& name) {
  const auto found = std::find_if(tensors.begin(), tensors.end(),
                                  [&](const Tensor& tensor) { return tensor.name() == name; });
  return found == tensors.end() ? std::nullopt : std::optional(*found);
}

Argument out_or_in_place(const Tensor& x, const Tensor& result, const Options& options) {
  return options.flag("in_place", false) ? in_place(x, result) : Argument("out", result);
}

std::vector<Operator>& operators() {
  static std::vector<Operator> all = [] {
    std::vector<Operator> library;
    for (const auto family : {pad_and_mask_operators, index_operators, embedding_operators}) {
      for (Operator& op : family()) library.push_back(std::move(op));
    }
    return library;
  }();
  return all;
}

const Operator& find_operator(const std::string& name) {
  for (const Operator& op : operators()) {
    if (op.name == name) return op;
  }
  refuse_value("there is no operator ", name, "; the choices are ",
               join(operators(), ", ", [](const Operator& op) { return op.name; }));
}

Instance instance_of(const Operator& op, const std::vector<Tensor>& tensors,
                     const Options& options) {
  std::vector<std::string> known;
  known.reserve(op.options.size());
  for (const Operator::Option& option : op.options) known.push_back(option.name);
  options.allow_only(known, op.name);
  return op.define(tensors, options);
}

std::vector<Argument> signature_of(const std::vector<Tensor>& tensors, const Instance& instance) {
  std::vector<Argument> arguments(tensors.begin(), tensors.end());
  arguments.insert(arguments.end(), instance.scalars.begin(), instance.scalars.end());
  for (const Argument& output : instance.outputs) {
    const auto is_overwritten = [&](const Argument& other) {
      return output.input && other.input == output.input;
    };
    const auto place = std::find_if(arguments.begin(), arguments.end(), is_overwritten);
    if (place != arguments.end()) {
      *place = output;
    } else {
      arguments.push_back(output);
    }
  }
  return arguments;
}

}  // namespace heddle::cli
