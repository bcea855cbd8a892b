// A read is a call that holds the tensor's Func, and that Func holds the tensor's node. So an
// expression keeps what it reads alive. No node holds its own Func, which would make a cycle.
#include "dsl/graph/reads.h"

#include "dsl/graph/halide_funcs.h"
#include "dsl/ir/ir.h"

namespace heddle::graph {

using namespace ir;

namespace {

// A Func has room for one Expr that Halide looks at only in an extern stage. This goes there.
struct Anchor : IntImm {
  std::shared_ptr<const Node> node;
  size_t output = 0;
};

std::optional<Tensor> anchored_in(const Function& function) {
  const Expr& held = function.extern_definition_proxy_expr();
  if (!held.defined() || function.has_extern_definition()) return std::nullopt;
  const auto* anchor = static_cast<const Anchor*>(held.get());
  return Tensor(anchor->node, anchor->output, Halide::Func(function));
}

class FindPlaceholders : public IRGraphVisitor {
 public:
  void add(const Function& function) {
    const std::optional<Tensor> tensor = anchored_in(function);
    if (tensor && tensor->node().is<Input>()) found.push_back(*tensor);
  }

  std::vector<Tensor> found;

 private:
  using IRGraphVisitor::visit;

  void visit(const Call* op) override {
    if (op->func.defined()) add(Function(op->func));
    IRGraphVisitor::visit(op);
  }
};

}  // namespace

Tensor tensor_of(const std::shared_ptr<const Node>& node, size_t output) {
  const Halide::Func func =
      rethrowing_halide_errors(node->outputs[output].name, [&] { return func_for(*node, output); });
  auto* anchor = new Anchor();
  anchor->type = i32;
  anchor->node = node;
  anchor->output = output;
  func.function().extern_definition_proxy_expr() = anchor;
  return {node, output, func};
}

Expr read_of(const Tensor& tensor, const Index& index) {
  const Index reversed(index.rbegin(), index.rend());
  const Function function = tensor.func().function();
  if (!tensor.node().is<Input>()) return Call::make(function, reversed);
  // A placeholder's Func only wraps its ImageParam, which is read directly.
  const Halide::Parameter& image = function.values()[0].as<Call>()->param;
  return Call::make(image.type(), image.name(), reversed, Call::Image, function.get_contents(), 0,
                    {}, image);
}

bool is_halide_read(const Expr& e) {
  const auto* call = e.as<Call>();
  return call != nullptr && (call->call_type == Call::Halide || call->call_type == Call::Image);
}

std::optional<Read> as_read(const Expr& e) {
  const auto* call = e.as<Call>();
  if (call == nullptr || !call->func.defined()) return std::nullopt;
  std::optional<Tensor> tensor = anchored_in(Function(call->func));
  if (!tensor) return std::nullopt;
  return Read{std::move(*tensor), {call->args.rbegin(), call->args.rend()}};
}

std::vector<Read> reads_in(const Expr& e) {
  std::vector<Read> reads;
  for_each<Call>(e, [&](const Call* call) {
    if (auto read = as_read(call)) reads.push_back(std::move(*read));
  });
  return reads;
}

std::vector<Tensor> tensors_in(const std::vector<Expr>& expressions) {
  std::vector<Tensor> tensors;
  std::set<std::string> seen;
  for (const Expr& e : expressions) {
    for (const Read& read : reads_in(e)) {
      if (seen.insert(id_of(read.tensor)).second) tensors.push_back(read.tensor);
    }
  }
  return tensors;
}

std::vector<Tensor> placeholders_in(const Halide::Func& pipeline) {
  FindPlaceholders find;
  for (const auto& [name, function] : build_environment({pipeline.function()})) {
    find.add(function);
    function.accept(&find);
  }
  return find.found;
}

}  // namespace heddle::graph
