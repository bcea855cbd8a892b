#include "dsl/ops/library/operands.h"

namespace heddle::ops {

int checked_dim(const std::string& name, int dim, const Tensor& x) {
  const int rank = std::max(x.rank(), 1);
  if (dim < -rank || dim >= rank)
    refuse(name, ": dim ", dim, " is out of range for rank ", x.rank());
  return dim < 0 ? dim + rank : dim;
}

void check_index_type(const std::string& name, const Tensor& index) {
  if (index.type() != i32 && index.type() != i64)
    refuse(name, ": ", index.name(), " must have dtype i32 or i64, not ", type_name(index.type()));
}

void check_same_type(const std::string& name, const Tensor& x, const Tensor& other) {
  if (other.type() != x.type()) {
    refuse(name, ": ", other.name(), " has dtype ", type_name(other.type()), ", but ", x.name(),
           " has ", type_name(x.type()));
  }
}

Tensor requiring(const Tensor& x, const Shape& shape,
                 const std::vector<Requirement>& requirements) {
  return compute(x.name(), shape, [&](const Index& i) { return x(i); }, x.layout(), requirements);
}

Tensor with_shape(const std::string& name, const Tensor& x, const Shape& shape) {
  if (x.shape().size() != shape.size())
    refuse(name, ": ", x.name(), " must have rank ", shape.size(), ", not ", x.rank());
  std::vector<Requirement> requirements;
  requirements.reserve(shape.size());
  for (int axis = 0; axis < x.rank(); ++axis) {
    requirements.push_back(
        {x.size(axis) == shape[axis],
         cat(name, ": ", x.name(), " must have size {} on axis ", axis, ", not {}"),
         {shape[axis], x.size(axis)}});
  }
  return requiring(x, shape, requirements);
}

std::optional<Grouping> checked_grouping(const std::string& name,
                                         const std::optional<Grouping>& given, const Expr& entries,
                                         const Expr& key_count) {
  if (!given) return std::nullopt;
  for (const auto& [part, rank] :
       {std::pair{given->keys, 1}, {given->order, 1}, {given->starts, 1}, {given->count, 0}}) {
    if (part.type() != i32 || part.rank() != rank)
      refuse(name, ": ", part.name(), " must be i32 of rank ", rank, ", not ",
             type_name(part.type()), " of rank ", part.rank());
  }
  const auto is = [](const Expr& a, const Expr& b) {
    return Halide::cast(i64, a) == Halide::cast(i64, b);
  };
  const Expr positions = given->keys.size(0);
  const Expr boundaries = Halide::min(positions, given->key_count) + 1;
  const std::vector<Requirement> requirements{
      {is(positions, entries) && is(given->key_count, key_count),
       cat(name,
           ": the grouping is of {} entries by {} keys, but there are {} entries and {} keys"),
       {positions, given->key_count, entries, key_count}},
      {is(given->order.size(0), positions) && is(given->starts.size(0), boundaries),
       cat(name, ": ", given->order.name(), " and ", given->starts.name(),
           " must have sizes {} and {}, not {} and {}"),
       {positions, boundaries, given->order.size(0), given->starts.size(0)}}};
  // In the operator's own sizes, of which more may be known.
  const Shape shape{Halide::cast(i32, entries)};
  Grouping own{Halide::cast(i32, key_count), requiring(given->keys, shape, requirements),
               requiring(given->order, shape, requirements), given->starts, given->count};
  own.starts = requiring(given->starts, {own.segments().size + 1}, requirements);
  return own;
}

}  // namespace heddle::ops
