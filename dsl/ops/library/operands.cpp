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

}  // namespace heddle::ops
