// The two shapes are cut into runs of axes with equal products. Each run then has a position of its
// own, so an axis that stays as it is keeps its coordinate, and a schedule still sees the rows.
#include <heddle/scan.h>

#include <numeric>

#include "dsl/graph/definitions.h"
#include "dsl/ir/host_values.h"
#include "dsl/ir/ir.h"
#include "dsl/support/picked.h"

namespace heddle {
namespace {

// A product of sizes, as a constant times the factors that are not.
struct Product {
  explicit Product(const Shape& sizes) {
    for (const Expr& size : sizes) multiply(size);
  }

  void multiply(const Expr& size) {
    const std::vector<Expr> v = ir::operands_of(size);
    if (const auto known = known_value(size)) {
      constant = rt::saturating_mul(constant, *known);
    } else if (size.as<ir::Mul>() != nullptr || size.as<ir::Cast>() != nullptr) {
      for (const Expr& factor : v) multiply(factor);
    } else {
      factors.push_back(size);
    }
  }

  /// Takes out what it has in common with `other`.
  void cancel(Product& other) {
    const int64_t common = std::max<int64_t>(std::gcd(constant, other.constant), 1);
    constant /= common;
    other.constant /= common;
    for (size_t i = factors.size(); i-- > 0;) {
      const auto is_it = [&](const Expr& e) { return graph::same_expr(e, factors[i]); };
      const auto twin = std::find_if(other.factors.begin(), other.factors.end(), is_it);
      if (twin == other.factors.end()) continue;
      other.factors.erase(twin);
      factors.erase(factors.begin() + static_cast<ptrdiff_t>(i));
    }
  }

  bool is_one() const { return constant == 1 && factors.empty(); }

  Expr value() const {
    if (constant == 1 && factors.size() == 1) return factors[0];
    Shape all = factors;
    all.emplace_back(constant);
    return ir::product(all);
  }

  int64_t constant = 1;
  Shape factors;
};

using AxisList = std::vector<int>;

struct Run {
  AxisList from, to;
};

AxisList long_axes(const Shape& shape) {
  AxisList axes;
  for (int axis = 0; axis < static_cast<int>(shape.size()); ++axis) {
    if (known_value(shape[axis]) != 1) axes.push_back(axis);
  }
  return axes;
}

// Removes the shortest run at the front, or at the back, of what is left.
std::optional<Run> take_run(Run& left, const Shape& from, const Shape& to, bool at_back) {
  const auto part = [&](const AxisList& axes, size_t count) {
    const auto first = axes.begin() + static_cast<ptrdiff_t>(at_back ? axes.size() - count : 0);
    return AxisList(first, first + static_cast<ptrdiff_t>(count));
  };
  for (size_t a = 1; a <= left.from.size(); ++a) {
    for (size_t b = 1; b <= left.to.size(); ++b) {
      Run run{part(left.from, a), part(left.to, b)};
      Product old_sizes(picked(from, run.from));
      Product new_sizes(picked(to, run.to));
      old_sizes.cancel(new_sizes);
      if (!old_sizes.is_one() || !new_sizes.is_one()) continue;
      at_back = !at_back;
      left = {part(left.from, left.from.size() - a), part(left.to, left.to.size() - b)};
      return run;
    }
  }
  return std::nullopt;
}

Shape with_free_size(const Tensor& x, Shape shape) {
  const auto is_free = [](const Expr& size) { return known_value(size) == -1; };
  const auto free = std::find_if(shape.begin(), shape.end(), is_free);
  if (free == shape.end()) return shape;
  *free = 1;
  if (std::any_of(shape.begin(), shape.end(), is_free)) refuse("reshape: only one size may be -1");
  Product whole(x.shape());
  Product others(shape);
  if (others.constant == 0) refuse("reshape: beside a size of 0, a -1 could be anything");
  whole.cancel(others);
  *free = others.is_one() ? whole.value() : ir::folded(whole.value() / others.value());
  return shape;
}

}  // namespace

Tensor Tensor::reshape(const Shape& shape) const {
  for (const Expr& size : shape) {
    if (!size.defined() || !ir::depends_on_parameters_only(size))
      refuse("reshape: a size must be an integer made of constants, Sizes and Scalars");
  }
  const Shape& from = this->shape();
  const Shape to = with_free_size(*this, shape);
  const Requirement fits{ir::product(from) == ir::product(to),
                         cat("reshape: ", name(), " has {} elements, which do not fill the shape [",
                             join(shape, ", ", ir::host_text), "]"),
                         {ir::product(from)}};
  Run left{long_axes(from), long_axes(to)};
  std::vector<Run> runs;
  for (const bool at_back : {false, true}) {
    while (const auto run = take_run(left, from, to, at_back)) runs.push_back(*run);
  }
  runs.push_back(left);
  const auto element = [&](const Index& i) {
    Index source(from.size(), 0);
    for (const Run& run : runs) {
      const bool is_same = run.from.size() == 1 && run.to.size() == 1;
      const Index own = picked(i, run.to);
      const Index part =
          is_same ? own
                  : unravel(row_major_position(own, picked(to, run.to)), picked(from, run.from));
      for (size_t k = 0; k < part.size(); ++k) source[run.from[k]] = part[k];
    }
    return (*this)(source);
  };
  return detail::unnamed(compute("reshape", to, element, {}, {fits}));
}

}  // namespace heddle
