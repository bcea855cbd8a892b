#include <heddle/scan.h>

#include <algorithm>

#include "dsl/graph/definitions.h"
#include "dsl/ir/host_values.h"
#include "dsl/ir/intrinsics.h"

namespace heddle {

using namespace graph;

namespace {

Tensor scan_over(const std::string& name, const Tensor& x, const Reducer& reducer,
                 const ScannedAxes& axes) {
  const auto node = start_node(make_output(name, x.shape(), x.layout()), x.shape());
  define_body(*node, [&](const Index& i) { return x(i); });
  define_scan(*node, reducer, axes);
  return tensor_of(node);
}

// A reduction would reorder the terms.
Tensor last_of_scan(const std::string& name, const Tensor& scanned, const Shape& shape) {
  const Node& node = scanned.node();
  const auto [first, end, is_exclusive] = node.scanned();
  const Tensor running =
      is_exclusive ? scan_over(name, node.reads[0], node.reducer()->as_reducer(), {first, end})
                   : scanned;
  return compute(name, shape, [&, first = first, end = end](Index i) {
    for (int axis = first; axis < end; ++axis) i.insert(i.begin() + axis, node.shape()[axis] - 1);
    return running.read_or(i, node.reducer()->result(identity_state(node)));
  });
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
  const Node& node = scanned.node();
  if (!node.is<Scan>()) refuse(name, ": ", scanned.name(), " is not a scan");
  const int first = node.scanned().first;
  Shape shape = node.shape();
  Shape over(shape.begin() + first, shape.begin() + node.scanned().end);
  shape.erase(shape.begin() + first, shape.begin() + node.scanned().end);
  if (!node.reducer()->is_commutative()) return last_of_scan(name, scanned, shape);
  if (over.empty()) over.emplace_back(1);
  const auto term = [&](const Index& i) {
    const auto terms = i.begin() + static_cast<ptrdiff_t>(shape.size());
    Index source(i.begin(), terms);
    source.insert(source.begin() + first, terms, terms + node.scanned().end - first);
    return node.reads[0](source);
  };
  Shape domain = shape;
  domain.insert(domain.end(), over.begin(), over.end());
  const auto total = start_node(make_output(name, shape, {}), domain);
  define_body(*total, term);
  define_reduction(*total, node.reducer()->as_reducer(), node.id());
  return tensor_of(total);
}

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
  return ir::call_to(ir::Intrinsic::check, boolean, args, {Expr(message)});
}

}  // namespace heddle
