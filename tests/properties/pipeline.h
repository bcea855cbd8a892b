// A random chain of operators, and the same chain as plain loops.
#pragma once

#include <heddle/heddle.h>

#include "tests/properties/dice.h"
#include "tests/properties/exact.h"

namespace heddle::test {

/// The inputs of one call, in the order of the signature, and the result that they must give.
struct Case {
  /// Adds an input of integers from `least` to `most`.
  Exact input(const Sizes& shape, int64_t least = -8, int64_t most = 8);
  /// The value of a constant, or a random one for a Size.
  int64_t size(const Expr& extent);

  Dice& dice;
  std::vector<Exact> inputs = {};
  Exact want{{}};
};

class Pipeline {
 public:
  explicit Pipeline(Dice& dice);

  /// Throws Unsuitable if it drew sizes or values that the chain cannot take.
  Case draw_case(Dice& dice) const;

  const Tensor& output() const { return stages.back(); }
  /// In place, the output overwrites the first input.
  std::vector<Argument> arguments(bool is_in_place = false) const;
  bool keeps_shape_and_type() const;

  std::vector<Tensor> inputs;
  /// Each tensor that an operator was given or gave, the output last.
  std::vector<Tensor> stages;
  std::string text;

 private:
  using Reference = std::function<Exact(const Exact& x, Case& call)>;

  Tensor input(const Shape& shape, Type type);
  Expr random_extent(const char* name);
  void then(const Tensor& result, const std::string& what, const Reference& reference);

  // Each adds an operator after `x`, whose `axis` it works along if it needs one.
  void add_arithmetic(const Tensor& x, int axis);
  void add_difference(const Tensor& x, int axis);
  void add_pad(const Tensor& x, int axis);
  void add_rearrangement(const Tensor& x, int axis);
  void add_mask(const Tensor& x, int axis);
  void add_scan(const Tensor& x, int axis);
  void add_reduction(const Tensor& x, int axis);
  void add_selection(const Tensor& x, int axis);
  void add_scatter(const Tensor& x, int axis);

  Dice& dice_;
  bool is_symbolic_;
  std::vector<Reference> references_;
};

}  // namespace heddle::test
