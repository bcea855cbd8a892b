#include "tests/dsl/ops/gradients/differences.h"

#include <cmath>
#include <random>

#include "dsl/ir/ir.h"

namespace heddle::test {
namespace {

struct Product {
  void add(const Array& a, const Array& b) {
    for (int64_t at = 0; at < a.count(); ++at) {
      value += static_cast<long double>(a.get(at)) * b.get(at);
      magnitude += std::abs(a.get(at) * b.get(at));
    }
  }

  long double value = 0, magnitude = 0;
};

}  // namespace

Expr Point::size(int value) {
  const std::string name = cat("n", numbers_.size());
  numbers_[name] = value;
  // Every module can then read it off a shape.
  given({Size(name)}, u8, std::vector<double>(value));
  return Size(name);
}

Expr Point::scalar(int value) {
  const std::string name = cat("s", numbers_.size());
  numbers_[name] = value;
  return scalars_.emplace_back(name, i32);
}

int Point::value_of(const Expr& size) const {
  ir::Substitution values;
  for (const auto& [name, value] : numbers_) values[name] = value;
  return static_cast<int>(known_value(ir::simplify(ir::with_values(size, values))).value());
}

Sizes Point::sizes_of(const Shape& shape) const {
  Sizes sizes;
  for (const Expr& size : shape) sizes.push_back(value_of(size));
  return sizes;
}

Array Point::random_array(const Sizes& sizes, double least, double most) {
  std::mt19937_64 engine(seed_ = seed_ * 6364136223846793005U + 1);
  return tabulate(f64, sizes, [&](const Sizes&) {
    return least + (most - least) * std::ldexp(static_cast<double>(engine() >> 11), -53);
  });
}

Tensor Point::input(const Shape& shape, double least, double most, const Layout& layout) {
  arrays_.push_back(random_array(sizes_of(shape), least, most).copy(layout));
  placeholders_.push_back(placeholder(cat("x", placeholders_.size()), shape, f64, layout));
  return inputs_.emplace_back(placeholders_.back());
}

Tensor Point::given(const Shape& shape, Type type, const std::vector<double>& values) {
  arrays_.push_back(Array::of(type, sizes_of(shape), values));
  return placeholders_.emplace_back(placeholder(cat("x", placeholders_.size()), shape, type));
}

std::vector<Argument> Point::signature(const std::vector<Tensor>& outputs) const {
  std::vector<Argument> all(placeholders_.begin(), placeholders_.end());
  all.insert(all.end(), scalars_.begin(), scalars_.end());
  for (const Tensor& output : outputs) all.emplace_back(cat("y", all.size()), output);
  return all;
}

std::vector<Value> Point::arguments() const {
  std::vector<Value> all(arrays_.begin(), arrays_.end());
  for (const Scalar& scalar : scalars_) all.emplace_back(numbers_.at(scalar.name()));
  return all;
}

::testing::AssertionResult Point::has_right_gradients(const std::vector<Tensor>& outputs,
                                                      const Builder& builder, int order) const {
  const Module forward = build(Schedule(outputs), signature(outputs), Target::cpu());
  Point next = *this;
  std::vector<Tensor> weights;
  for (const Tensor& output : outputs) weights.push_back(next.input(output.shape(), -1, 1));
  const std::vector<Tensor> derived = gradients(outputs, weights, inputs_);
  const Arrays got =
      builder(default_schedule(derived), next.signature(derived)).run(next.arguments());

  for (size_t which = 0; which < inputs_.size(); ++which) {
    const size_t place = std::find(placeholders_.begin(), placeholders_.end(), inputs_[which]) -
                         placeholders_.begin();
    const Array& x = arrays_[place];
    const Array direction = next.random_array(x.shape(), -1, 1);
    const auto loss_at = [&](double step) {
      std::vector<Value> moved = arguments();
      const Array near = x.copy();
      for (int64_t at = 0; at < x.count(); ++at) near.set(at, x.get(at) + step * direction.get(at));
      moved[place] = near;
      Product loss;
      const Arrays results = forward.run(moved);
      for (size_t k = 0; k < results.size(); ++k)
        loss.add(results[k], next.arrays_[arrays_.size() + k]);
      return loss;
    };
    Product slope;
    slope.add(got[which], direction);
    // A long step may cross a kink, and a short one is lost in the rounding.
    long double difference = 0;
    const auto agrees = [&](double step) {
      const Product after = loss_at(step), before = loss_at(-step);
      difference = (after.value - before.value) / (2 * step);
      return std::abs(difference - slope.value) <=
             1e-7 * (slope.magnitude + 1e-3) + 1e-15 * after.magnitude / step;
    };
    if (!std::isfinite(slope.value) || (!agrees(1e-5) && !agrees(1e-8) && !agrees(3e-7))) {
      return ::testing::AssertionFailure()
             << "with " << order - 1 << " orders to go, the gradient of " << inputs_[which].name()
             << " gives a slope of " << slope.value << ", but differences give " << difference;
    }
  }
  return order > 1 ? next.has_right_gradients(derived, builder, order - 1)
                   : ::testing::AssertionSuccess();
}

}  // namespace heddle::test
