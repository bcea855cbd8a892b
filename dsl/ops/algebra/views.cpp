// Tensors that take their elements from other places of one tensor, or from nowhere.
#include <heddle/algebra.h>
#include <heddle/ops.h>

#include "dsl/ir/host_values.h"
#include "dsl/ir/ir.h"
#include "dsl/ops/algebra/axes.h"
#include "dsl/ops/algebra/operands.h"

namespace heddle {

using namespace algebra;
using Halide::select;
using ir::folded;

namespace {

Expr checked_integer(const char* name, const char* what, const Expr& e) {
  if (!e.defined() || e.type().is_float() || !ir::depends_on_parameters_only(e))
    refuse(name, ": ", what, " must be an integer made of constants, Sizes and Scalars");
  return e.type() == i32 ? folded(e) : ir::wide(e);
}

// `x` with another size along one axis, where `source` gives each coordinate's place in `x`.
Tensor along(const char* name, const Tensor& x, int axis, const Expr& size,
             const std::function<Expr(const Expr&)>& source,
             const std::vector<Requirement>& fits = {}) {
  Shape shape = x.shape();
  shape[axis] = size;
  const auto element = [&](Index i) {
    i[axis] =
        Halide::unsafe_promise_clamped(heddle::cast(i32, source(i[axis])), 0, x.size(axis) - 1);
    return x(i);
  };
  return detail::unnamed(compute(name, shape, element, x.layout(), fits));
}

// A bound of a slice, counted from the start and inside the axis.
Expr bound_in(const Expr& size, const Expr& bound) {
  const std::optional<int64_t> known = known_value(bound);
  if (known == 0) return 0;
  if (known >= INT32_MAX) return size;
  const Expr from_start = min(bound, size), from_end = max(size + bound, 0);
  if (known) return folded(heddle::cast(i32, *known < 0 ? from_end : from_start));
  return heddle::cast(i32, select(bound < 0, from_end, from_start));
}

}  // namespace

Tensor Tensor::full(const Shape& shape, const Operand& value, Type type, const Layout& layout) {
  check_element_type(type, "full");
  if (value.tensor && value.tensor->rank() > 0)
    refuse("full: ", value.tensor->name(), " is no single value; use expand");
  const Expr& given = value.number;
  if (!value.tensor && !type.is_float() && !type.is_bool() && ir::is_const(given) &&
      !given.type().is_float() && !ir::lossless_cast(type, given).defined())
    refuse("full: ", known_value(given).value_or(0), " does not fit ", type_name(type));
  const Expr number = value.tensor ? (*value.tensor)() : value.number;
  return detail::unnamed(
      compute("full", shape, [&](const Index&) { return heddle::cast(type, number); }, layout));
}

Tensor Tensor::arange(const Expr& end, Type type) {
  check_element_type(type, "arange");
  const Shape shape{checked_integer("arange", "the end", end)};
  return detail::unnamed(
      compute("arange", shape, [&](const Expr& i) { return heddle::cast(type, i); }));
}

Tensor Tensor::arange(const Expr& start, const Expr& end, int step, Type type) {
  check_element_type(type, "arange");
  if (step == 0) refuse("arange: the step must not be 0");
  const Expr first = ir::wide(checked_integer("arange", "the start", start));
  const Expr distance = ir::wide(checked_integer("arange", "the end", end)) - first;
  const Expr count = ir::ceil_div(step > 0 ? distance : -distance, Expr(std::abs(int64_t{step})));
  return detail::unnamed(compute("arange", {count}, [&](const Expr& i) {
    return heddle::cast(type, first + cast(i64, i) * step);
  }));
}

Tensor Tensor::uniform(const Shape& shape, const detail::Written& seed) {
  return detail::unnamed(compute("uniform", shape, [&](const Index& i) {
    return random_uniform(seed, row_major_position(i, shape));
  }));
}

Tensor Tensor::stack(const std::vector<Tensor>& parts, int axis) {
  const std::vector<Requirement> fits = have_one_shape("stack", parts);
  axis = checked_axis(axis, parts[0].rank() + 1, "stack");
  Elements samples;
  for (const Tensor& part : parts) samples.push_back({constant(part.type(), 0)});
  const Type type = common_type("stack", samples);
  std::vector<Tensor> slabs;
  for (const Tensor& part : parts) {
    const Tensor slab = part.to(type).unsqueeze(axis);
    slabs.push_back(
        slabs.empty() ? along("stack", slab, axis, 1, [](const Expr&) { return 0; }, fits) : slab);
  }
  return concat(slabs, axis);
}

Tensor Tensor::slice(int axis, const Expr& start, const Expr& end, int step) const {
  axis = checked_axis(axis, rank(), "slice");
  if (step < 1) refuse("slice: the step must be positive, not ", step, "; use flip to reverse");
  const Expr first = bound_in(size(axis), checked_integer("slice", "the start", start));
  const Expr last = bound_in(size(axis), checked_integer("slice", "the end", end));
  // With its coordinates in plain sight, a reduction that it reads still fuses.
  if (step == 1 && known_value(first) == 0 && last.same_as(size(axis)))
    return detail::unnamed(
        compute("slice", shape(), [&](const Index& i) { return (*this)(i); }, layout()));
  const Expr span = known_value(first) == 0 ? last : folded(Halide::max(last - first, 0));
  // A start past the end leaves no element to read.
  const Expr offset = known_value(start) >= 0 ? start : first;
  return along("slice", *this, axis, step == 1 ? span : ir::ceil_div(span, step),
               [&](const Expr& i) { return i * step + offset; });
}

std::vector<Tensor> Tensor::split(const Shape& sizes, int axis) const {
  axis = checked_axis(axis, rank(), "split");
  std::vector<Expr> starts{ir::wide(0)};
  for (const Expr& each : sizes)
    starts.push_back(folded(starts.back() + checked_integer("split", "a size", each)));
  std::vector<Requirement> fits{
      {starts.back() == size(axis),
       cat("split: the sizes add up to {}, but axis ", axis, " of ", name(), " has {} elements"),
       {starts.back(), size(axis)}}};
  for (const Expr& each : sizes) fits.push_back({each >= 0, "split: a size is {}", {each}});
  check_now(fits[0]);
  std::vector<Tensor> parts;
  for (const Expr& each : sizes) {
    const Expr start = folded(heddle::cast(i32, starts[parts.size()]));
    parts.push_back(
        along("split", *this, axis, each, [&](const Expr& i) { return i + start; }, fits));
  }
  return parts;
}

std::vector<Tensor> Tensor::split(int size, int axis) const {
  const std::optional<int64_t> whole = known_value(this->size(checked_axis(axis, rank(), "split")));
  if (size < 1) refuse("split: the size must be positive, not ", size);
  if (!whole)
    refuse("split: axis ", axis, " of ", name(), " has no constant size; list the parts' sizes");
  Shape sizes(*whole / size, size);
  if (*whole % size != 0 || sizes.empty()) sizes.emplace_back(static_cast<int>(*whole % size));
  return split(sizes, axis);
}

Tensor Tensor::flip(const Axes& axes) const {
  const std::vector<int> flipped = checked_axes("flip", *this, axes);
  const auto element = [&](Index i) {
    for (const int axis : flipped) i[axis] = folded(size(axis) - 1) - i[axis];
    return (*this)(i);
  };
  return detail::unnamed(compute("flip", shape(), element, layout()));
}

Tensor Tensor::roll(const Expr& shift, int axis) const {
  axis = checked_axis(axis, rank(), "roll");
  if (!shift.defined() || shift.type().is_float()) refuse("roll: the shift must be an integer");
  const Expr length = size(axis);
  const Expr by = folded(heddle::cast(i32, shift % folded(Halide::max(length, 1))));
  return along("roll", *this, axis, length,
               [&](const Expr& i) { return select(i < by, i + folded(length - by), i - by); });
}

Tensor Tensor::expand(const Shape& shape) const {
  if (shape.size() < this->shape().size())
    refuse("expand: ", name(), " has rank ", rank(), ", but the shape has ", shape.size());
  Shape sizes = shape;
  std::vector<Requirement> fits;
  for (int axis = -rank(); axis < 0; ++axis) {
    Expr& wanted = sizes.end()[axis];
    if (known_value(checked_integer("expand", "a size", wanted)) == -1) wanted = size(axis);
    if (known_value(size(axis)) == 1) continue;
    fits.push_back(
        {size(axis) == wanted,
         cat("expand: ", name(), " has size {} on axis ", axis, ", which cannot become {}"),
         {size(axis), wanted}});
  }
  const auto element = [&](const Index& i) { return element_at(*this, i); };
  return detail::unnamed(compute("expand", sizes, element, {}, fits));
}

Tensor Tensor::unsqueeze(int axis) const {
  axis = checked_axis(axis, rank() + 1, "unsqueeze");
  Shape sizes = shape();
  sizes.insert(sizes.begin() + axis, 1);
  Layout order = layout();
  for (int& other : order) other += other >= axis ? 1 : 0;
  order.insert(std::find(order.begin(), order.end(), axis + 1), axis);
  const auto element = [&](Index i) {
    i.erase(i.begin() + axis);
    return (*this)(i);
  };
  return detail::unnamed(compute("unsqueeze", sizes, element, order));
}

}  // namespace heddle
