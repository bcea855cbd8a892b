// Positions in a tensor, and checks of those that come from the data.
#include <heddle/scan.h>

#include <algorithm>

#include "dsl/ir/host_values.h"
#include "dsl/ir/intrinsics.h"

namespace heddle {

Expr element_count(const Shape& shape) {
  const Expr count = ir::product(shape);
  const auto is_long = [](const Expr& size) { return known_value(size) != 1; };
  const bool is_small = std::count_if(shape.begin(), shape.end(), is_long) <= 1 ||
                        known_value(count).value_or(INT64_MAX) <= INT32_MAX;
  return is_small ? ir::folded(Halide::cast(i32, count)) : count;
}

Index unravel(const Expr& position, const Shape& shape) {
  Index index(shape.size());
  Expr rest = position;
  for (size_t axis = shape.size(); axis-- > 0;) {
    const Expr size = ir::folded(Halide::cast(position.type(), shape[axis]));
    const Expr coordinate = Halide::cast(i32, axis == 0 ? rest : rest % size);
    index[axis] = Halide::unsafe_promise_clamped(coordinate, 0, shape[axis] - 1);
    rest = rest / size;
  }
  return index;
}

Expr row_major_position(const Index& index, const Shape& shape) {
  const Type type = element_count(shape).type();
  Expr position = Halide::cast(type, 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr coordinate = Halide::cast(type, index.at(axis));
    position = axis == 0 ? coordinate
                         : position * ir::folded(Halide::cast(type, shape[axis])) + coordinate;
  }
  return position;
}

Expr check_index(const std::string& subject, const Expr& value, const Expr& position,
                 const Expr& size) {
  if (!value.defined() || (value.type() != i32 && value.type() != i64))
    refuse(subject, " must have dtype i32 or i64");
  return check_data(value >= 0 && value < size,
                    subject + " holds {} at position {}, outside [0, {})", {value, position, size});
}

Expr check_data(const Expr& condition, const std::string& message,
                const std::vector<Expr>& details) {
  constexpr size_t kDetails = std::extent_v<decltype(heddle_status::details)>;
  if (!condition.defined() || !condition.type().is_bool() || details.size() > kDetails) {
    refuse("check_data takes a bool and at most ", kDetails, " details");
  }
  std::vector<Expr> args{condition};
  for (size_t i = 0; i < kDetails; ++i)
    args.push_back(Halide::cast(i64, i < details.size() ? details[i] : 0));
  return ir::call_to(ir::Intrinsic::check, boolean, args, {Expr(message)});
}

}  // namespace heddle
