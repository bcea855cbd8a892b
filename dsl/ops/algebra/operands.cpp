#include "dsl/ops/algebra/operands.h"

#include "dsl/graph/definitions.h"

namespace heddle::algebra {
namespace {

int kind_of(Type type) {
  return type.is_float() ? 2 : type.is_bool() ? 0 : 1;
}

Type promoted(const char* name, Type a, Type b) {
  if (a == b) return a;
  if (kind_of(a) != kind_of(b)) return kind_of(a) > kind_of(b) ? a : b;
  if (a.is_float() && a.bits() == b.bits()) return f32;
  if (a.is_float() || a.code() == b.code()) return a.bits() > b.bits() ? a : b;
  if (a.is_uint()) std::swap(a, b);
  if (b == u64)
    refuse(name, ": no type holds both u64 and ", type_name(a), "; convert one with to");
  return a.bits() > b.bits() ? a : Halide::Int(2 * b.bits());
}

}  // namespace

Type common_type(const char* name, const Elements& elements) {
  std::array<std::optional<Type>, 3> by_weight;
  for (const auto& [value, weight] : elements) {
    const std::array<Type, 3> of_numbers{boolean, i64, f32};
    const Type type =
        weight == Element::of_number ? of_numbers[kind_of(value.type())] : value.type();
    std::optional<Type>& so_far = by_weight[weight];
    so_far = so_far ? promoted(name, *so_far, type) : type;
  }
  std::optional<Type> common;
  for (const std::optional<Type>& type : by_weight) {
    if (type && (!common || kind_of(*type) > kind_of(*common))) common = type;
  }
  return common.value();
}

Elements elements_of(const Operands& operands, const Values& values) {
  Elements elements;
  for (size_t i = 0; i < operands.size(); ++i) {
    const std::optional<Tensor>& x = operands[i].tensor;
    elements.push_back({values[i], !x               ? Element::of_number
                                   : x->rank() == 0 ? Element::of_rank_0
                                                    : Element::of_tensor});
  }
  return elements;
}

Type wide_float(Type type) {
  return type == f64 ? f64 : f32;
}

Type as_float(Type type) {
  return type.is_float() ? type : Type(f32);
}

Expr element_at(const Tensor& x, const Index& index) {
  Index own(index.end() - x.rank(), index.end());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (known_value(x.size(axis)) == 1) own[axis] = 0;
  }
  return x(own);
}

Tensor broadcast_map(const char* name, const Operands& operands,
                     const std::function<Expr(const Values&)>& element) {
  int rank = 0;
  for (const auto& [x, number] : operands) {
    if (!x && !number.defined()) refuse(name, " was given an undefined Expr");
    rank = std::max(rank, x ? x->rank() : 0);
  }
  Shape shape(rank, 1);
  std::vector<Requirement> fits;
  // The layout is that of the operand which is broadcast along the fewest axes.
  Layout layout;
  int most_axes = -1;
  for (const auto& [x, number] : operands) {
    int axes = 0;
    for (int axis = x ? -x->rank() : 0; axis < 0; ++axis) {
      const Expr own = x->size(axis);
      Expr& size = shape[rank + axis];
      if (known_value(own) == 1) continue;
      ++axes;
      if (known_value(size) != 1 && !graph::same_expr(own, size)) {
        fits.push_back({own == size,
                        cat(name, ": ", x->name(), " has size {} on axis ", axis,
                            ", which does not broadcast with {}"),
                        {own, size}});
      }
      if (known_value(size) == 1 || known_value(own)) size = own;
    }
    if (x && axes > most_axes) {
      layout = x->rank() == rank ? x->layout() : Layout();
      most_axes = axes;
    }
  }
  const auto at = [&](const Index& i) {
    Values values;
    for (const auto& [x, number] : operands) values.push_back(x ? element_at(*x, i) : number);
    return element(values);
  };
  return detail::unnamed(compute(name, shape, at, layout, fits));
}

}  // namespace heddle::algebra
