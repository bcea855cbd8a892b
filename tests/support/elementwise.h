// Runs several elementwise functions in one kernel, so that a test pays for one build.
#pragma once

#include "tests/support/targets.h"

namespace heddle::test {

class Elementwise : public OnEachTarget {
 protected:
  /// An array for each value that `function` gives of the inputs' elements. They have rank 1.
  static Arrays applied(const std::vector<Array>& inputs,
                        const std::function<Values(const Values&)>& function) {
    std::vector<Argument> arguments;
    Values sample;
    for (const Array& input : inputs) {
      arguments.emplace_back(placeholder(shape_of(input.shape()), input.type()));
      sample.push_back((*arguments.back().input)(0));
    }
    const Shape shape = arguments[0].input->shape();
    std::vector<Tensor> bases;
    for (const Expr& value : function(sample)) bases.push_back(placeholder(shape, value.type()));
    const std::vector<Tensor> results = place_into(bases, shape, [&](const Expr& i) {
      Values elements;
      for (const Argument& argument : arguments) elements.push_back((*argument.input)(i));
      std::vector<Placed> entries;
      for (const Expr& value : function(elements)) entries.push_back({i >= 0, {i}, value});
      return entries;
    });
    std::vector<Value> values(inputs.begin(), inputs.end());
    for (size_t k = 0; k < bases.size(); ++k) {
      arguments.push_back(in_place(bases[k], results[k]));
      values.emplace_back(poisoned(bases[k].type(), inputs[0].shape()));
    }
    return built(default_schedule(results), arguments).run(values);
  }
};

// NOLINTBEGIN(bugprone-macro-parentheses): it takes a name
#define HEDDLE_TEST_ELEMENTWISE(Suite)                                                      \
  class Suite : public test::Elementwise {};                                                \
  INSTANTIATE_TEST_SUITE_P(                                                                 \
      , Suite, ::testing::Values(Target::Kind::cpu, Target::Kind::sim, Target::Kind::cuda), \
      test::target_label)
// NOLINTEND(bugprone-macro-parentheses)

/// Each bit pattern of a type of 8 or 16 bits, in order.
inline Array every_pattern(Type type) {
  Array array(type, {int64_t{1} << type.bits()});
  for (int64_t bits = 0; bits < array.count(); ++bits)
    std::memcpy(array.address(bits), &bits, type.bytes());
  return array;
}

}  // namespace heddle::test
