#include <heddle/scan.h>

#include <algorithm>

#include "dsl/lower/definitions.h"
#include "dsl/lower/host_values.h"

namespace heddle {
namespace {

Tensor scan_over(const std::string& name, const Tensor& x, const Reducer& reducer,
                 const ScannedAxes& axes) {
  auto node = start_node(TensorNode::Kind::scan, name, x.shape(), x.shape(), x.layout());
  define_body(*node, [&](const Index& i) { return x(i); });
  node->reducer = reducer;
  node->scanned = axes;
  node->type = lower::checked_result_type(*node);
  return finish_node(std::move(node));
}

}  // namespace

Tensor scan(const std::string& name, const Tensor& x, int axis, const Reducer& reducer,
            ScanKind kind) {
  axis = checked_axis(axis, x.rank(), name);
  return scan_over(name, x, reducer, {axis, axis + 1, kind == ScanKind::exclusive});
}

Tensor scan_all(const std::string& name, const Tensor& x, const Reducer& reducer, ScanKind kind) {
  return scan_over(name, x, reducer, {0, x.rank(), kind == ScanKind::exclusive});
}

Tensor scan_total(const std::string& name, const Tensor& scanned) {
  const TensorNode& node = scanned.node();
  if (node.kind != TensorNode::Kind::scan) refuse(name, ": ", scanned.name(), " is not a scan");
  const int first = node.scanned.first;
  Shape shape = node.shape;
  Shape over(shape.begin() + first, shape.begin() + node.scanned.end);
  shape.erase(shape.begin() + first, shape.begin() + node.scanned.end);
  if (over.empty()) over.emplace_back(1);
  const auto term = [&](const Index& i) {
    const auto terms = i.begin() + static_cast<ptrdiff_t>(shape.size());
    Index source(i.begin(), terms);
    source.insert(source.begin() + first, terms, terms + node.scanned.end - first);
    return node.reads[0](source);
  };
  auto total = std::make_shared<TensorNode>(reduce(name, shape, over, *node.reducer, term).node());
  total->total_of = node.id;
  return finish_node(std::move(total));
}

Expr element_count(const Shape& shape) {
  const Expr count = lower::product(shape);
  const auto is_long = [](const Expr& size) { return known_value(size) != 1; };
  const bool is_small = std::count_if(shape.begin(), shape.end(), is_long) <= 1 ||
                        known_value(count).value_or(INT64_MAX) <= INT32_MAX;
  return is_small ? lower::folded(Halide::cast(i32, count)) : count;
}

Index unravel(const Expr& position, const Shape& shape) {
  Index index(shape.size());
  Expr rest = position;
  for (size_t axis = shape.size(); axis-- > 0;) {
    const Expr size = lower::folded(Halide::cast(position.type(), shape[axis]));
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
    position = axis == 0 ? coordinate : position * shape[axis] + coordinate;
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
  return lower::make_check(message, args);
}

}  // namespace heddle
