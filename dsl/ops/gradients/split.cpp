// Which tensors pass from the forward module to the backward one.
#include <heddle/gradients.h>

#include <algorithm>

#include "dsl/graph/definitions.h"
#include "dsl/ops/composites/operators.h"
#include "dsl/ops/gradients/substitute.h"

namespace heddle {

using namespace autodiff;
using graph::id_of;

namespace {

bool is_among(const std::vector<Tensor>& tensors, const Tensor& tensor) {
  return std::count(tensors.begin(), tensors.end(), tensor) > 0;
}

// Whether computing it again would take a kernel that is dearer than loading it.
bool is_worth_saving(const Tensor& tensor) {
  const graph::Node& node = tensor.node();
  const graph::Operator* op = graph::output_of(tensor).made_by.get();
  if (dynamic_cast<const ops::GroupBy*>(op) != nullptr ||
      dynamic_cast<const ops::ReduceSegments*>(op) != nullptr ||
      dynamic_cast<const ops::Accumulate*>(op) != nullptr ||
      dynamic_cast<const ops::CombineInto*>(op) != nullptr)
    return true;
  // The sum of a few taps is as large as what it reads, and is written out where it is used.
  constexpr int kFewestTerms = 32;
  if (const auto* reduction = node.as<graph::Reduction>())
    return reduction->total_of.empty() && few_terms(node).value_or(kFewestTerms) >= kFewestTerms;
  return node.is<graph::RowSort>() || node.is<graph::HandWritten>();
}

// A symbolic size counts as large.
double likely_bytes_of(const Tensor& tensor) {
  double bytes = tensor.type().bytes();
  for (const Expr& size : tensor.shape())
    bytes *= static_cast<double>(known_value(size).value_or(1024));
  return bytes;
}

class Chooser {
 public:
  Chooser(const std::vector<Tensor>& outputs, const Saving& saving)
      : outputs_(outputs), saving_(saving) {
    for (const Tensor& output : outputs) add_to_forward(output);
    for (const auto* named : {&saving.saved, &saving.recomputed}) {
      for (const Tensor& tensor : *named) {
        if (tensor.node().is<graph::Input>() || !is_forward(tensor))
          refuse("split_gradients: ", tensor.name(), " is not computed by the forward pass");
        if (is_among(saving.saved, tensor) && is_among(saving.recomputed, tensor))
          refuse("split_gradients: ", tensor.name(), " is to be both saved and recomputed");
      }
    }
  }

  /// An output is stored anyway, so it is saved where that leaves the gradients less to read.
  std::vector<Tensor> saved_for(const std::vector<Tensor>& gradients) {
    Needs least = needs_of(gradients);
    for (const Tensor& output : outputs_) {
      if (saving_.is_complete || is_among(saving_.recomputed, output)) continue;
      saving_.saved.push_back(output);
      Needs other = needs_of(gradients);
      if (other.bytes < least.bytes) {
        least = std::move(other);
      } else {
        saving_.saved.pop_back();
      }
    }
    return least.saved;
  }

 private:
  struct Needs {
    std::vector<Tensor> saved;
    double bytes = 0;  // of those and the placeholders
    std::set<std::string> seen;
  };

  Needs needs_of(const std::vector<Tensor>& gradients) const {
    Needs needs;
    for (const Tensor& gradient : gradients) {
      for (const Tensor& source : sources_of(gradient)) visit(source, needs);
    }
    return needs;
  }

  void visit(const Tensor& tensor, Needs& needs) const {
    if (!needs.seen.insert(id_of(tensor)).second) return;
    const bool is_kept = is_saved(tensor);
    if (is_kept) needs.saved.push_back(tensor);
    if (is_kept || tensor.node().is<graph::Input>()) {
      needs.bytes += likely_bytes_of(tensor);
      return;
    }
    for (const Tensor& source : sources_of(tensor)) visit(source, needs);
  }

  bool is_forward(const Tensor& tensor) const { return forward_.count(id_of(tensor)) > 0; }

  // With the other outputs of the same operator or node.
  void add_to_forward(const Tensor& tensor) {
    if (is_forward(tensor)) return;
    for (const graph::Output& output : tensor.node().outputs) forward_.insert(output.id);
    if (const auto& op = graph::output_of(tensor).made_by)
      forward_.insert(op->outputs.begin(), op->outputs.end());
    for (const Tensor& source : sources_of(tensor)) add_to_forward(source);
  }

  bool is_saved(const Tensor& tensor) const {
    if (is_among(saving_.saved, tensor)) return true;
    if (saving_.is_complete || is_among(saving_.recomputed, tensor)) return false;
    if (is_among(outputs_, tensor) && tensor.node().is<graph::Reduction>()) return true;
    if (!is_worth_saving(tensor)) return false;
    // A statistic that only the gradient needs can share the forward pass over the same terms.
    const std::vector<Tensor> sources = sources_of(tensor);
    return is_forward(tensor) ||
           (tensor.node().is<graph::Reduction>() && !sources.empty() &&
            std::all_of(sources.begin(), sources.end(),
                        [&](const Tensor& source) { return is_forward(source); }));
  }

  const std::vector<Tensor>& outputs_;
  Saving saving_;
  std::set<std::string> forward_;
};

}  // namespace

SplitGradients split_gradients(const std::vector<Tensor>& outputs,
                               const std::vector<Tensor>& output_gradients,
                               const std::vector<Tensor>& inputs, const Saving& saving) {
  Chooser chooser(outputs, saving);
  const std::vector<Tensor> whole = gradients(outputs, output_gradients, inputs);
  SplitGradients split{outputs, chooser.saved_for(whole), {}, {}};
  std::vector<std::pair<Tensor, Tensor>> changes;
  for (const Tensor& tensor : split.saved) {
    if (!is_among(outputs, tensor)) split.forward.push_back(tensor);
    split.restored.push_back(detail::unnamed(
        placeholder("saved_" + tensor.name(), tensor.shape(), tensor.type(), tensor.layout())));
    changes.emplace_back(tensor, split.restored.back());
  }
  split.gradients = substituted(whole, changes);
  return split;
}

}  // namespace heddle
