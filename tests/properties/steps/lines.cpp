#include "tests/properties/steps/lines.h"

#include <numeric>

namespace heddle::test::pipelines {
namespace {

Sizes with_ones(Sizes shape, const std::vector<int>& axes) {
  for (const int axis : axes) shape[axis] = 1;
  return shape;
}

}  // namespace

std::vector<int> axes_between(int first, int end) {
  std::vector<int> axes(end - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Lines::Lines(const Exact& x, const Exact& second, std::vector<int> axes)
    : shape_(x.shape),
      axes_(std::move(axes)),
      kept_(with_ones(shape_, axes_)),
      lines_(kept_.count()) {
  x.for_each([&](const Sizes& i) {
    Terms& line = lines_[kept_.position(i)];
    line.push_back({x[i], static_cast<int64_t>(line.size()), second[i]});
  });
}

Exact Lines::reduce(bool keepdim,
                    const std::function<Number(const Terms&, const Sizes&)>& value) const {
  Exact y(kept_.shape, [&](const Sizes& i) { return value(lines_[kept_.position(i)], i); });
  for (auto axis = axes_.rbegin(); !keepdim && axis != axes_.rend(); ++axis)
    y.shape = without(y.shape, *axis);
  return y;
}

Exact Lines::map(
    const std::function<std::vector<Number>(const Terms&, const Sizes&)>& values) const {
  std::vector<std::vector<Number>> results;
  kept_.for_each([&](const Sizes& i) { results.push_back(values(lines_[results.size()], i)); });
  std::vector<size_t> taken(results.size());
  return {shape_, [&](const Sizes& i) {
            const size_t line = kept_.position(i);
            return results[line][taken[line]++];
          }};
}

Pipeline::Reference reduced(const std::vector<Node>& terms, const std::vector<int>& axes,
                            const Running& running) {
  return [=](const Case& call) {
    return Lines(call[terms.front()], call[terms.back()], axes)
        .reduce(false, [&](const Terms& line, const Sizes&) { return running(call, line).back(); });
  };
}

}  // namespace heddle::test::pipelines
