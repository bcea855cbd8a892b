#include "dsl/module/ir_text.h"

#include <iomanip>

#include "dsl/ir/printer.h"
#include "dsl/ir/steps.h"
#include "dsl/lower/generate.h"

namespace heddle {
namespace {

using namespace graph;

constexpr const char* kDefinitions = "definitions";

std::string kind_text(const Node& node) {
  constexpr std::array kKinds{"input", "map",          "reduction", "scan",    "placement",
                              "sort",  "hand-written", "row sort",  "bin sums"};
  static_assert(kKinds.size() == std::variant_size_v<decltype(node.payload)>);
  return cat(kKinds[node.payload.index()],
             node.reducer() != nullptr ? cat("[", node.reducer()->name(), "]") : "");
}

std::string tensor_text(const Tensor& tensor, const std::string& name) {
  return cat(name, ": ", type_name(tensor.type()), "[", join(tensor.shape(), ", ", ir::host_text),
             "]");
}

std::string definitions_text(const stages::StageGraph& graph) {
  std::string text = cat("// ", kDefinitions, "\n");
  ir::Hints names;
  for (const Tensor& input : graph.inputs) text += tensor_text(input, input.name()) + " = input\n";
  for (const stages::Stage& stage : graph.stages) {
    const Node& node = *stage.definition;
    for (const stages::Result& result : stage.results) names[id_of(result.tensor)] = result.name;
    for (size_t axis = 0; axis < node.axes.size(); ++axis)
      names[node.axes[axis].name()] = cat("i", axis);
    text += join(stage.results, ", ",
                 [](const stages::Result& each) { return tensor_text(each.tensor, each.name); });
    text += " = " + kind_text(node);
    if (const auto& op = output_of(stage.tensor).made_by)
      text +=
          cat(", from ", op->text(), " of ", join(op->inputs, ", ", std::mem_fn(&Tensor::name)));
    text += '\n';
    if (!node.body.defined()) continue;
    ir::Steps steps;
    const Expr body = ir::with_shared_named(
        node.body, [&](const Expr& part) { return steps.let(cat("t#", steps.list.size()), part); });
    steps.let("value#", body);
    text += ir::text_of(steps.nested(), names, "  ");
  }
  return text;
}

}  // namespace

std::string ir_text(const stages::StageGraph& graph, const std::vector<lower::Kernel>& kernels,
                    const std::string& after) {
  std::vector<std::string> steps = lower::lowering_steps();
  steps.insert(steps.begin(), kDefinitions);
  if (!after.empty() && std::count(steps.begin(), steps.end(), after) == 0)
    refuse("there is no pass ", after, "; the passes are ", join(steps, ", "));
  std::vector<std::string> parts;
  if (after.empty() || after == kDefinitions) parts.push_back(definitions_text(graph));
  for (const lower::Kernel& kernel : kernels) {
    ir::Hints loops;
    for (const auto& [name, tag] : kernel.loops) {
      if (!tag.name.empty()) loops[name] = tag.name;
    }
    ir::Stmt shown;
    for (const auto& [pass, milliseconds, body] : kernel.history) {
      if (!after.empty() && after != pass) continue;
      const bool is_same = shown.defined() && ir::graph_equal(shown, body);
      parts.push_back(cat("// kernel ", kernel.name, " after ", pass, " (", std::fixed,
                          std::setprecision(2), milliseconds, " ms)",
                          is_same ? ": no change\n" : "\n" + ir::text_of(body, loops)));
      shown = body;
    }
  }
  return join(parts, "\n");
}

}  // namespace heddle
