#include "dsl/graph/node.h"

#include <atomic>

#include "dsl/graph/bounds/overflow.h"
#include "dsl/graph/definitions.h"
#include "dsl/ir/host_values.h"
#include "dsl/ir/intrinsics.h"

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
      checked.push_back(exact(Halide::cast(i32, size)));
      requirements.push_back(fits);
      for (const Expr& part : parts_near_the_limit(checked.back()))
        requirements.push_back(fits_int32(cat("a size of ", name), ir::wide(part), ir::wide(part)));
    }
  }
  return checked;
}

// A part of the node's own sizes has one value, in its shape and in its body.
Expr with_exact_sizes(const Expr& body, const Shape& written) {
  std::set<Expr, ir::IRDeepCompare> parts;
  const auto add = [&](const Expr& part) { parts.insert(part); };
  for (const Expr& size : written) {
    if (!exact(size).same_as(size)) ir::walk(size, add, [](const ir::Stmt&) {});
  }
  if (parts.empty()) return body;
  return ir::replace(body, [&](const Expr& e) { return parts.count(e) > 0 ? exact(e) : Expr(); });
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
  node->written_domain = domain;
  node->domain = checked_sizes(node->name(), domain, node->requirements);
  for (size_t axis = 0; axis < domain.size(); ++axis)
    node->axes.emplace_back(cat(node->id(), "_", axis));
  return node;
}

std::vector<Type> define_body(Node& node, const IndexFunction<Values>& body) {
  check_arity(body.arity(), node.axes.size(), node.name());
  return rethrowing_halide_errors(node.name(), [&] {
    const Values values = body(node.coordinates());
    std::vector<Type> types = checked_types(values, node.name());
    set_body(node, with_exact_sizes(ir::as_one(values), node.written_domain));
    return types;
  });
}

void define_outputs(Node& node, const std::vector<Type>& types) {
  node.outputs.resize(types.size(), Output(node.outputs[0]));
  for (size_t i = 0; i < types.size(); ++i) {
    Output& output = node.outputs[i];
    output.type = types[i];
    if (i == 0) continue;
    output.name = cat(node.name(), "_", i);
    output.id = fresh_id(output.name);
  }
}

void define_combination(Node& node, decltype(Node::payload) payload) {
  node.payload = std::move(payload);
  define_outputs(node, node.reducer()->result_types());
  set_body(node, node.body);
}

std::vector<Tensor> tensors_of(const std::shared_ptr<const Node>& node) {
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < node->outputs.size(); ++i) tensors.push_back(tensor_of(node, i));
  return tensors;
}

IndexFunction<Values> as_list(const IndexFunction<Expr>& function, size_t axes,
                              const std::string& subject) {
  check_arity(function.arity(), axes, subject);
  return [=](const Index& i) { return Values{function(i)}; };
}

std::vector<Tensor> compute_all(Output first, const Shape& shape,
                                const IndexFunction<Values>& elements, const Map& payload) {
  const auto node = start_node(std::move(first), shape);
  define_outputs(*node, define_body(*node, elements));
  node->payload = payload;
  return tensors_of(node);
}

Values elements_at(const std::vector<Tensor>& tensors, const Index& index) {
  Values elements;
  for (const Tensor& tensor : tensors) elements.push_back(tensor(index));
  return elements;
}

void record(const std::shared_ptr<Operator>& op, const std::vector<Tensor>& outputs) {
  for (const Tensor& output : outputs) {
    op->outputs.push_back(id_of(output));
    output_of(output).made_by = op;
  }
}

}  // namespace heddle::graph
