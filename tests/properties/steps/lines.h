// A tensor as lines of terms along some of its axes.
#pragma once

#include "tests/properties/steps/reducers.h"

namespace heddle::test::pipelines {

/// From `first` up to, but not including, `end`.
std::vector<int> axes_between(int first, int end);

class Lines {
 public:
  /// `axes` rise. `second` has the shape of `x`.
  Lines(const Exact& x, const Exact& second, std::vector<int> axes);
  Lines(const Exact& x, std::vector<int> axes) : Lines(x, x, std::move(axes)) {}

  /// A value for each line, with or without a 1 for each of its axes.
  Exact reduce(bool keepdim,
               const std::function<Number(const Terms&, const Sizes& line)>& value) const;
  /// A value for each term.
  Exact map(
      const std::function<std::vector<Number>(const Terms&, const Sizes& line)>& values) const;

 private:
  Sizes shape_;
  std::vector<int> axes_;
  Exact kept_;
  std::vector<Terms> lines_;
};

/// The reference for a reduction of one or two tensors of terms.
Pipeline::Reference reduced(const std::vector<Node>& terms, const std::vector<int>& axes,
                            const Running& running);

}  // namespace heddle::test::pipelines
