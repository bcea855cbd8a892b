#pragma once

#include <algorithm>

#include "dsl/graph/checks.h"

namespace heddle::algebra {

/// In rising order, and all of them if none is given. A tensor of rank 0 takes 0 and -1, for none.
inline std::vector<int> checked_axes(const char* name, const Tensor& x, const Tensor::Axes& axes) {
  std::vector<int> all = axes.list.empty() ? checked_layout({}, x.rank(), name) : axes.list;
  for (int& axis : all) axis = checked_axis(axis, std::max(x.rank(), 1), name);
  std::sort(all.begin(), all.end());
  if (const auto twice = std::adjacent_find(all.begin(), all.end()); twice != all.end())
    refuse(name, ": axis ", *twice, " is given twice");
  return x.rank() == 0 ? std::vector<int>() : all;
}

}  // namespace heddle::algebra
