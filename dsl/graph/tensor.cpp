#include <heddle/tensor.h>

#include <algorithm>

#include "dsl/graph/node.h"
#include "dsl/graph/reads.h"
#include "dsl/graph/size_facts.h"
#include "dsl/ir/narrow_floats.h"

namespace heddle {

using namespace graph;

namespace {

bool is_integer(const Expr& e) {
  return e.defined() && e.type().is_int_or_uint() && !e.type().is_bool();
}

Expr scalar_variable(const std::string& name, Type type) {
  check_name(name);
  // Unlike a tensor's name, this one reaches Halide as it is.
  if (name.rfind("__", 0) == 0) refuse(name, ": names that start with __ are Halide's own");
  check_element_type(type, name);
  if (type.bits() < 32 && !type.is_bool()) {
    refuse(name, ": a scalar is bool or has 32 or 64 bits, not ", type_name(type),
           "; pass a wider one and cast it");
  }
  return Halide::Param<>(type, name);
}

}  // namespace

Size::Size(const std::string& name) : Expr(scalar_variable(name, i32)) {
  mark_as_size(*this);
}

Scalar::Scalar(const std::string& name, Type type)
    : Expr(scalar_variable(name, type)), name_(name) {}

const std::string& Tensor::name() const {
  return output_of(*this).name;
}

Type Tensor::type() const {
  return output_of(*this).type;
}

const Shape& Tensor::shape() const {
  return output_of(*this).shape;
}

int Tensor::rank() const {
  return static_cast<int>(shape().size());
}

Expr Tensor::size(int axis) const {
  return shape()[checked_axis(axis, rank(), name())];
}

const Layout& Tensor::layout() const {
  return output_of(*this).layout;
}

Expr Tensor::operator()(const Index& index) const {
  if (index.size() != shape().size()) {
    refuse(name(), " has rank ", rank(), ", but is read with ", index.size(), " coordinates");
  }
  Index narrow;
  for (const Expr& coordinate : index) {
    if (!is_integer(coordinate) || !Type(i32).can_represent(coordinate.type())) {
      refuse(name(), ": coordinate ", narrow.size(),
             " must be an int32; cast it, or use read_or for one that comes from the data");
    }
    narrow.push_back(Halide::cast(i32, coordinate));
  }
  return ir::from_stored(type(), read_of(*this, narrow));
}

Expr Tensor::read_or(const Index& index, const Expr& otherwise) const {
  Expr inside = Halide::cast(boolean, 1);
  Index promised = index;
  for (size_t axis = 0; axis < std::min(index.size(), shape().size()); ++axis) {
    if (!is_integer(index[axis])) refuse(name(), ": coordinate ", axis, " must be an integer");
    const Type type = Type(i32).can_represent(index[axis].type()) ? i32 : i64;
    const Expr coordinate = Halide::cast(type, index[axis]);
    inside = inside && coordinate >= 0 && coordinate < Halide::cast(type, shape()[axis]);
    promised[axis] =
        Halide::unsafe_promise_clamped(Halide::cast(i32, coordinate), 0, shape()[axis] - 1);
  }
  return if_then_else(inside, (*this)(promised), heddle::cast(type(), otherwise));
}

Tensor placeholder(const std::string& name, const Shape& shape, Type type, const Layout& layout) {
  check_element_type(type, name);
  const auto node = start_node(make_output(name, shape, layout, requirements_of_sizes(shape)), {});
  node->outputs[0].type = type;
  return tensor_of(node);
}

Tensor compute(const std::string& name, const Shape& shape, const IndexFunction<Expr>& element,
               const Layout& layout, const std::vector<Requirement>& requirements) {
  Output output = make_output(name, shape, layout, requirements);
  return compute_all(std::move(output), shape, as_list(element, shape.size(), name))[0];
}

Tensor materialize(const std::string& name, const Shape& shape,
                   const IndexFunction<Expr>& element) {
  Output output = make_output(name, shape, {});
  return compute_all(std::move(output), shape, as_list(element, shape.size(), name), Map{true})[0];
}

Tensor detail::unnamed(Tensor tensor) {
  output_of(tensor).is_unnamed = true;
  return tensor;
}

std::vector<Tensor> detail::unnamed(std::vector<Tensor> tensors) {
  for (const Tensor& tensor : tensors) unnamed(tensor);
  return tensors;
}

Expr if_then_else(const Expr& condition, const Expr& then_value, const Expr& else_value) {
  return rethrowing_halide_errors("if_then_else", [&] {
    // Halide's select checks the types, and gives a literal the type of the other side.
    const Expr choice = Halide::select(condition, then_value, else_value);
    return ir::Call::make(choice.type(), ir::Call::if_then_else, ir::operands_of(choice),
                          ir::Call::PureIntrinsic);
  });
}

}  // namespace heddle
