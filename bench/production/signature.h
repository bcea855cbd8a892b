// From a function of tensors to the arguments of a module.
#pragma once

#include <heddle/heddle.h>

namespace heddle::production {

struct Signature {
  std::vector<Argument> arguments;
  Knobs knobs;

  /// An output that has the name of an input overwrites it.
  void add_output(const std::string& name, const Tensor& output) {
    for (Argument& argument : arguments) {
      if (argument.name != name) continue;
      argument = in_place(argument.input.value(), output);
      return;
    }
    arguments.emplace_back(name, output);
  }

  Schedule schedule() const {
    std::vector<Tensor> outputs;
    for (const Argument& argument : arguments) {
      if (argument.output) outputs.push_back(*argument.output);
    }
    return default_schedule(outputs, knobs);
  }
};

/// The placeholders and Scalars among `inputs`, and then the results of `function`, under `names`.
template <typename Function, typename... Inputs>
Signature signature_of(Function function, const std::vector<std::string>& names,
                       const Inputs&... inputs) {
  Signature signature;
  const auto add_input = [&](const auto& input) {
    if constexpr (std::is_constructible_v<Argument, decltype(input)>)
      signature.arguments.emplace_back(input);
  };
  (add_input(inputs), ...);
  const std::vector<Tensor> results{function(inputs...)};
  for (size_t i = 0; i < results.size(); ++i) signature.add_output(names.at(i), results[i]);
  return signature;
}

}  // namespace heddle::production
