// Gradients, checked against central differences of the forward pass in f64.
#pragma once

#include "tests/support/targets.h"

namespace heddle::test {

/// Placeholders with their values, and the values of the Sizes and Scalars.
class Point {
 public:
  explicit Point(uint64_t seed = 1) : seed_(seed) {}

  Expr size(int value);
  Expr scalar(int value);
  /// An f64 with random values in (least, most), whose gradient is checked.
  Tensor input(const Shape& shape, double least = -2, double most = 2, const Layout& layout = {});
  /// One with these values, whose gradient is not.
  Tensor given(const Shape& shape, Type type, const std::vector<double>& values);
  int value_of(const Expr& size) const;
  Sizes sizes_of(const Shape& shape) const;

  /// A module with the default schedule that takes every placeholder and Scalar.
  std::vector<Argument> signature(const std::vector<Tensor>& outputs) const;
  std::vector<Value> arguments() const;

  using Builder = std::function<Module(const Schedule&, const std::vector<Argument>&)>;
  /// Derivatives up to this order, each against differences of the one before, which run on `cpu`.
  ::testing::AssertionResult has_right_gradients(const std::vector<Tensor>& outputs,
                                                 const Builder& builder, int order = 1) const;

 private:
  Array random_array(const Sizes& sizes, double least, double most);

  uint64_t seed_;
  std::vector<Tensor> placeholders_, inputs_;
  std::vector<Array> arrays_;
  std::vector<Scalar> scalars_;
  std::map<std::string, int> numbers_;
};

}  // namespace heddle::test
