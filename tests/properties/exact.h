// The reference's arrays, for plain loops.
#pragma once

#include <functional>
#include <vector>

#include "tests/properties/number.h"
#include "tests/support/arrays.h"

namespace heddle::test::pipelines {

struct Exact {
  /// Zeros. Throws Unsuitable if there would be too many for a quick test.
  explicit Exact(Sizes shape);
  /// It takes the elements in row-major order.
  Exact(const Sizes& shape, const std::function<Number(const Sizes&)>& element);

  void for_each(const std::function<void(const Sizes&)>& visit) const;
  /// An axis of size 1 broadcasts.
  Number& operator[](const Sizes& index) { return values[position(index)]; }
  const Number& operator[](const Sizes& index) const { return values[position(index)]; }
  size_t position(const Sizes& index) const;
  int64_t count() const { return static_cast<int64_t>(values.size()); }

  Sizes shape;
  std::vector<Number> values;
};

template <typename T, typename U>
std::vector<T> with(std::vector<T> all, int axis, const U& value) {
  all[axis] = value;
  return all;
}

template <typename T>
std::vector<T> without(std::vector<T> all, int axis, int count = 1) {
  all.erase(all.begin() + axis, all.begin() + axis + count);
  return all;
}

}  // namespace heddle::test::pipelines
