// The two modules that train an operator of the gallery, as split_gradients derives them.
#pragma once

#include <stdexcept>

#include "bench/gradients/by_hand.h"
#include "bench/production/full_size.h"

namespace heddle::production {

/// Each input of `backward` is an argument of `forward` of the same name, or grad_OUTPUT. Its
/// outputs are grad_INPUT.
struct Passes {
  Signature forward, backward;
};

/// For every float input but the one named `fixed`.
inline Passes passes_of(const Signature& whole, const std::string& fixed = "") {
  Passes passes{whole, {{}, whole.knobs}};
  std::vector<Argument>&forward = passes.forward.arguments, &backward = passes.backward.arguments;
  std::vector<Tensor> inputs, outputs, given;
  for (const Argument& each : whole.arguments) {
    if (each.scalar) backward.push_back(each);
    if (each.input) backward.emplace_back(*each.input);
    if (each.input && each.input->type().is_float() && each.name != fixed)
      inputs.push_back(*each.input);
    if (!each.output || !each.output->type().is_float()) continue;
    const Tensor& y = outputs.emplace_back(*each.output);
    given.push_back(placeholder("grad_" + each.name + (each.input ? "_out" : ""), y.shape(),
                                y.type(), y.layout()));
    backward.emplace_back(given.back());
  }
  const SplitGradients split = split_gradients(outputs, given, inputs);
  for (size_t i = 0; i < split.saved.size(); ++i) {
    const auto is_it = [&](const Argument& each) { return each.output == split.saved[i]; };
    if (std::none_of(forward.begin(), forward.end(), is_it))
      forward.emplace_back("saved_" + std::to_string(i), split.saved[i]);
    backward.emplace_back(std::find_if(forward.begin(), forward.end(), is_it)->name,
                          split.restored[i]);
  }
  for (size_t i = 0; i < inputs.size(); ++i)
    backward.emplace_back("grad_" + inputs[i].name(), split.gradients[i]);
  return passes;
}

/// OPERATOR, OPERATOR.forward, OPERATOR.backward or OPERATOR.by_hand.
inline Signature signature_named(const std::string& name) {
  static const std::map<std::string, Signature> gallery = full_size_operators();
  static const std::map<std::string, WithBackward> compared = operators_with_a_backward();
  const std::string op = name.substr(0, name.find('.')), pass = name.substr(op.size());
  const bool is_compared = compared.count(op) > 0;
  if (is_compared && pass == ".by_hand") return compared.at(op).by_hand;
  if (is_compared || gallery.count(op) > 0) {
    const Signature& whole = is_compared ? compared.at(op).forward : gallery.at(op);
    // RoPE's angles are not learned.
    const std::string fixed = op.rfind("rope", 0) == 0 ? "table" : "";
    if (pass.empty()) return whole;
    if (pass == ".forward") return passes_of(whole, fixed).forward;
    if (pass == ".backward") return passes_of(whole, fixed).backward;
  }
  throw std::invalid_argument("the gallery has no operator " + name);
}

}  // namespace heddle::production
