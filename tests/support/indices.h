// Indices, and values whose sums are exact in any order.
#pragma once

#include <random>

#include "tests/support/arrays.h"

namespace heddle::test {

inline int64_t random_below(int64_t end) {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): failures must repeat
  static std::mt19937_64 random(7);
  return static_cast<int64_t>(random() % end);
}

/// `hot_percent` of them are one position, which makes a long run.
inline Array random_index(Type type, const Sizes& shape, int64_t end, int hot_percent = 0) {
  return tabulate(type, shape, [&](const Sizes&) {
    return static_cast<double>(random_below(100) < hot_percent ? end / 2 : random_below(end));
  });
}

/// Eighths between -2 and 2.
inline Array eighths(Type type, const Sizes& shape) {
  return tabulate(type, shape,
                  [](const Sizes&) { return static_cast<double>(random_below(33) - 16) / 8; });
}

inline Tensor like(const std::string& name, const Array& array) {
  return placeholder(name, shape_of(array.shape()), array.type());
}

inline Tensor symbolic_like(const std::string& name, const Array& array) {
  Shape shape;
  for (size_t axis = 0; axis < array.shape().size(); ++axis)
    shape.push_back(Size(name + std::to_string(axis)));
  return placeholder(name, shape, array.type());
}

}  // namespace heddle::test
