#pragma once

#include <vector>

namespace heddle {

/// The items at these positions, in their order.
template <typename T>
std::vector<T> picked(const std::vector<T>& all, const std::vector<int>& positions) {
  std::vector<T> some;
  some.reserve(positions.size());
  for (const int position : positions) some.push_back(all[position]);
  return some;
}

}  // namespace heddle
