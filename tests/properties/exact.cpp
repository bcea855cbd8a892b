#include "tests/properties/exact.h"

namespace heddle::test::pipelines {

Exact::Exact(Sizes sizes) : shape(std::move(sizes)) {
  constexpr int64_t kMostElements = 40'000, kMostOfManyEntries = 108'000;
  const bool has_many_entries = !shape.empty() && shape[0] > kMostElements;
  int64_t count = 1;
  for (const int64_t size : shape) {
    count *= size;
    if (size < 0 || count > (has_many_entries ? kMostOfManyEntries : kMostElements))
      throw Unsuitable();
  }
  values.resize(count);
}

Exact::Exact(const Sizes& shape, const std::function<Number(const Sizes&)>& element)
    : Exact(shape) {
  size_t at = 0;
  for_each([&](const Sizes& index) { values[at++] = element(index); });
}

void Exact::for_each(const std::function<void(const Sizes&)>& visit) const {
  Sizes index(shape.size());
  for (size_t at = 0; at < values.size(); ++at) {
    visit(index);
    for (size_t axis = shape.size(); axis-- > 0;) {
      index[axis] = (index[axis] + 1) % shape[axis];
      if (index[axis] > 0) break;
    }
  }
}

size_t Exact::position(const Sizes& index) const {
  size_t at = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    at = at * shape[axis] + (shape[axis] == 1 ? 0 : index[axis]);
  return at;
}

}  // namespace heddle::test::pipelines
