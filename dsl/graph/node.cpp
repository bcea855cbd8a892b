#include "dsl/graph/node.h"

#include <atomic>

#include "dsl/graph/definitions.h"
#include "dsl/ir/host_values.h"

namespace heddle::graph {
namespace {

Shape checked_sizes(const std::string& name, const Shape& sizes,
                    std::vector<Requirement>& requirements) {
  Shape checked;
  for (const Expr& size : sizes) {
    if (!size.defined() || size.type().is_bool() || !ir::depends_on_parameters_only(size)) {
      refuse(name, ": the size of axis ", checked.size(),
             " must be an integer made of constants, Sizes and Scalars");
    }
    const Requirement fits{Halide::cast(i64, size) >= 0 && Halide::cast(i64, size) <= INT32_MAX,
                           cat(name, " would have size {} on axis ", checked.size(),
                               "; an axis holds 0 to ", INT32_MAX, " elements"),
                           {size}};
    check_now(fits);
    if (const auto constant = ir::constant_value(size)) {
      checked.emplace_back(static_cast<int>(*constant));
    } else {
      checked.push_back(Halide::cast(i32, size));
      requirements.push_back(fits);
    }
  }
  return checked;
}

void finish_reducer(Node& node) {
  node.outputs[0].type = node.reducer()->result(node.reducer()->identity()).type();
  set_body(node, node.body);
}

}  // namespace

const TracedReducer* Node::reducer() const {
  if (const auto* reduction = as<Reduction>()) return &reduction->reducer;
  return is<Scan>() ? &as<Scan>()->reducer : nullptr;
}

Placement::Start start_of(const Tensor& tensor) {
  const auto* placement = tensor.node().as<Placement>();
  return placement != nullptr ? placement->starts[tensor.output()] : Placement::Start();
}

std::string fresh_id(const std::string& name) {
  static std::atomic<uint64_t> next{0};
  return cat(name, "$t", next++);
}

void check_element_type(Type type, const std::string& subject) {
  const int bits = type.bits();
  const bool sized = bits == 8 || bits == 16 || bits == 32 || bits == 64;
  const bool known = type.is_bfloat() ? bits == 16 : !type.is_float() || bits > 8;
  if (!type.is_scalar() || type.is_handle() || !known || (!sized && !type.is_bool())) {
    refuse(subject, ": ", type, " is not an element type");
  }
}

Output make_output(const std::string& name, const Shape& shape, const Layout& layout,
                   const std::vector<Requirement>& requirements) {
  check_name(name);
  if (shape.size() > HEDDLE_MAX_RANK) {
    refuse(name, " has rank ", shape.size(), "; the most is ", HEDDLE_MAX_RANK);
  }
  for (const Requirement& requirement : requirements) check_now(requirement);
  Output output{name, fresh_id(name), {}, {}, {}, requirements};
  output.shape = checked_sizes(name, shape, output.requirements);
  output.layout = checked_layout(layout, shape.size(), name);
  return output;
}

std::shared_ptr<Node> start_node(Output first, const Shape& domain) {
  auto node = std::make_shared<Node>();
  node->outputs.push_back(std::move(first));
  node->domain = checked_sizes(node->name(), domain, node->requirements);
  for (size_t axis = 0; axis < domain.size(); ++axis)
    node->axes.emplace_back(cat(node->id(), "_", axis));
  return node;
}

void define_body(Node& node, const IndexFunction<Expr>& body) {
  check_arity(body.arity(), node.axes.size(), node.name());
  rethrowing_halide_errors(node.name(), [&] {
    const Expr value = body(node.coordinates());
    if (!value.defined()) refuse(node.name(), ": its function returned an undefined Expr");
    check_element_type(value.type(), node.name());
    set_body(node, value);
  });
  node.outputs[0].type = node.body.type();
}

void define_reduction(Node& node, const Reducer& reducer, const std::string& total_of) {
  node.payload = Reduction{TracedReducer(node.name(), reducer, node.body.type()), total_of};
  finish_reducer(node);
}

void define_scan(Node& node, const Reducer& reducer, const ScannedAxes& axes) {
  node.payload = Scan{TracedReducer(node.name(), reducer, node.body.type()), axes};
  finish_reducer(node);
}

void record(const std::shared_ptr<Operator>& op, const std::vector<Tensor>& outputs) {
  for (const Tensor& output : outputs) {
    op->outputs.push_back(id_of(output));
    output_of(output).made_by = op;
  }
}

}  // namespace heddle::graph
