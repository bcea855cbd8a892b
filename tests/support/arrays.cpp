#include "tests/support/arrays.h"

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "runtime/text.h"

namespace heddle::test {
namespace {

std::mt19937_64& generator() {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): failures must repeat
  static std::mt19937_64 bits(2026);
  return bits;
}

Array filled_from(const Array& source, Array target) {
  for (int64_t i = 0; i < source.count(); ++i) {
    std::memcpy(target.address(i), source.address(i), source.type().bytes());
  }
  return target;
}

::testing::AssertionResult each_element(const Array& got, const Array& want,
                                        const std::function<bool(int64_t)>& matches) {
  if (got.shape() != want.shape()) {
    return ::testing::AssertionFailure() << "the shape is [" << join(got.shape(), ",") << "], not ["
                                         << join(want.shape(), ",") << "]";
  }
  for (int64_t i = 0; i < want.count(); ++i) {
    if (matches(i)) continue;
    return ::testing::AssertionFailure()
           << "element [" << join(coordinates_of(i, want.shape()), ",") << "] of ["
           << join(want.shape(), ",") << "] is " << got.get(i) << ", not " << want.get(i);
  }
  return ::testing::AssertionSuccess();
}

bool same_element(const Array& a, const Array& b, int64_t i) {
  return a.type() == b.type() && std::memcmp(a.address(i), b.address(i), a.type().bytes()) == 0;
}

}  // namespace

Array random_values(Type type, const Sizes& shape, const Layout& layout) {
  Array array(type, shape, layout);
  std::normal_distribution<double> normal;
  std::uniform_int_distribution<int> small(type.is_int() ? -9 : 0, type.is_bool() ? 1 : 9);
  for (int64_t i = 0; i < array.count(); ++i) {
    array.set(i, type.is_float() ? normal(generator()) : small(generator()));
  }
  return array;
}

Array random_bits(Type type, const Sizes& shape, const Layout& layout) {
  Array array(type, shape, layout);
  std::generate_n(static_cast<uint8_t*>(array.data()), array.count() * type.bytes(),
                  [&] { return generator()() & (type.is_bool() ? 1 : 255); });
  return array;
}

Array poisoned(Type type, const Sizes& shape, const Layout& layout) {
  Array array(type, shape, layout);
  std::memset(array.data(), 0x7B, array.count() * type.bytes());
  return array;
}

Array misaligned(const Array& array) {
  const Array dense(array.type(), array.shape());
  return filled_from(
      array, poisoned(array.type(), {array.count() + 1}).view(array.shape(), dense.strides(), 1));
}

Array with_gaps(const Array& array) {
  Sizes roomy = array.shape();
  for (int64_t& size : roomy) size = 2 * size + 1;
  const Array room = poisoned(array.type(), roomy);
  Sizes strides = room.strides();
  for (int64_t& stride : strides) stride *= 2;
  return filled_from(array, room.view(array.shape(), strides));
}

Array backwards(const Array& array) {
  const Array dense(array.type(), array.shape());
  Sizes strides = dense.strides();
  for (int64_t& stride : strides) stride = -stride;
  return filled_from(array,
                     dense.view(array.shape(), strides, std::max<int64_t>(array.count() - 1, 0)));
}

Array column_major(const Array& array) {
  Layout layout(array.shape().size());
  std::iota(layout.rbegin(), layout.rend(), 0);
  return array.copy(layout);
}

Shape shape_of(const Sizes& sizes) {
  return {sizes.begin(), sizes.end()};
}

Sizes coordinates_of(int64_t position, const Sizes& shape) {
  Sizes coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis])
    coordinates[axis] = position % shape[axis];
  return coordinates;
}

int64_t position_of(const Sizes& coordinates, const Sizes& shape) {
  int64_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    position = position * shape[axis] + coordinates[axis];
  return position;
}

Array tabulate(Type type, const Sizes& shape, const std::function<double(const Sizes&)>& element) {
  Array array(type, shape);
  for (int64_t i = 0; i < array.count(); ++i) array.set(i, element(coordinates_of(i, shape)));
  return array;
}

::testing::AssertionResult same_bits(const Array& got, const Array& want) {
  return each_element(got, want, [&](int64_t i) { return same_element(got, want, i); });
}

::testing::AssertionResult same_values(const Array& got, const Array& want) {
  return each_element(got, want, [&](int64_t i) {
    return same_element(got, want, i) || (std::isnan(got.get(i)) && std::isnan(want.get(i)));
  });
}

::testing::AssertionResult close_to(const Array& got, const Array& want, double rtol, double atol) {
  return each_element(got, want, [&](int64_t i) {
    const double a = got.get(i);
    const double b = want.get(i);
    if (!std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
    return std::abs(a - b) <= atol + rtol * std::abs(b);
  });
}

}  // namespace heddle::test
