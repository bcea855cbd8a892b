// The forward pass is listed as steps, each after those that it reads. Going back through them, the
// shares of a step's outputs are summed, and its rule gives shares to the tensors that it reads.
#include <heddle/gradients.h>

#include <algorithm>

#include "dsl/graph/definitions.h"
#include "dsl/ops/gradients/custom_gradient.h"
#include "dsl/ops/gradients/dependence.h"
#include "dsl/ops/gradients/tape.h"

namespace heddle {

using namespace autodiff;
using graph::id_of;

namespace {

void check_float(const char* function, const Tensor& tensor) {
  if (!tensor.type().is_float()) {
    refuse(function, ": ", tensor.name(), " is ", type_name(tensor.type()),
           ", but only floats have gradients");
  }
}

bool are_same(const Values& a, const Values& b) {
  return graph::same_expr(ir::bundle_of(a), ir::bundle_of(b));
}

// `gradient` in the shape of `x`, which it must have.
Tensor fitted(const char* function, const Tensor& gradient, const Tensor& x,
              std::vector<Requirement> requirements = {}) {
  check_float(function, gradient);
  for (const Requirement& fits : have_one_shape(function, {x, gradient}))
    requirements.push_back(fits);
  return compute(
      "grad_" + x.name(), x.shape(), [&](const Index& i) { return gradient(i); }, x.layout(),
      requirements);
}

Tensor copy_of(const Tensor& x) {
  return detail::unnamed(
      compute(x.name(), x.shape(), [&](const Index& i) { return x(i); }, x.layout()));
}

// What `y` is a copy or a cast of, if anything.
std::optional<Tensor> original_of(const Tensor& y) {
  const graph::Node& node = y.node();
  if (!node.is<graph::Map>() || graph::output_of(y).made_by) return std::nullopt;
  const auto* conversion = node.body.as<ir::Cast>();
  const auto read = graph::as_read(conversion != nullptr ? conversion->value : node.body);
  if (!read || !are_same(read->index, node.coordinates()) ||
      !are_same(read->tensor.shape(), y.shape()))
    return std::nullopt;
  return read->tensor;
}

class Sweep {
 public:
  Sweep(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs) {
    for (const Tensor& input : inputs) {
      tape_.activate(input);
      wanted_.emplace(id_of(input), std::vector<Share>());
    }
    for (const Tensor& output : outputs) visit(output);
  }

  void seed(const Tensor& output, const Tensor& gradient) {
    tape_.add(output, {fitted("gradients", gradient, output, requirements_)});
  }

  void run() {
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
      Outcomes outcomes;
      for (const std::string& id : step->outputs) outcomes.push_back(outcome_of(id, *step));
      const auto has_gradient = [](const Outcome& each) { return each.gradient.has_value(); };
      if (std::any_of(outcomes.begin(), outcomes.end(), has_gradient))
        step->backward(outcomes, tape_);
    }
  }

  bool is_active(const Tensor& tensor) const { return tape_.is_active(tensor); }

  Tensor gradient_of(const Tensor& input) const {
    return total_of(input, wanted_.at(id_of(input)), true, forward_).tensor;
  }

 private:
  bool reads_active(const Step& step) const {
    return std::any_of(step.reads.begin(), step.reads.end(),
                       [&](const Tensor& read) { return tape_.is_active(read); });
  }

  void visit(const Tensor& tensor) {
    if (!seen_.emplace(id_of(tensor), tensor).second) return;
    forward_.push_back(tensor);
    if (step_of_.count(id_of(tensor)) == 0) {
      std::optional<Step> step = step_of_operator(tensor);
      if (!step) step = step_of_node(tensor.node());
      for (const Tensor& read : step->reads) visit(read);
      for (const std::string& id : step->outputs) step_of_[id] = steps_.size();
      steps_.push_back(std::move(*step));
    }
    Step& step = steps_[step_of_.at(id_of(tensor))];
    if (!tensor.type().is_float() || !reads_active(step)) return;
    tape_.activate(tensor);
    // The backward pass may leave this step out, but relies on its sizes as the forward pass does.
    if (const auto of_step = std::exchange(step.requirements, {})) {
      for (const Requirement& each : of_step()) requirements_.push_back(each);
    }
  }

  Outcome outcome_of(const std::string& id, const Step& step) {
    const auto found = seen_.find(id);
    if (found == seen_.end()) return {};
    const Tensor& y = found->second;
    const std::vector<Share> shares = tape_.take_shares(y);
    if (wanted_.count(id) > 0) wanted_[id] = shares;
    if (shares.empty() || !reads_active(step)) return {y, {}};
    // A copy passes its shares on unsummed, so that a scatter into it can round its own sums.
    if (const std::optional<Tensor> original = original_of(y)) {
      for (const Share& share : shares) tape_.add(*original, share);
      return {y, {}};
    }
    return {y, total_of(y, shares, false, forward_)};
  }

  Tape tape_;
  std::vector<Step> steps_;
  std::map<std::string, size_t> step_of_;
  std::map<std::string, Tensor> seen_;
  std::vector<Tensor> forward_;
  std::map<std::string, std::vector<Share>> wanted_;
  std::vector<Requirement> requirements_;
};

}  // namespace

std::vector<Tensor> detail::derived(const std::vector<Tensor>& outputs,
                                    const std::vector<Tensor>& output_gradients,
                                    const std::vector<Tensor>& inputs) {
  if (outputs.size() != output_gradients.size()) {
    refuse("gradients: there are ", outputs.size(), " outputs, but ", output_gradients.size(),
           " output gradients");
  }
  for (const auto* tensors : {&outputs, &inputs}) {
    for (const Tensor& tensor : *tensors) check_float("gradients", tensor);
  }
  return rethrowing_halide_errors("gradients", [&] {
    Sweep sweep(outputs, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) sweep.seed(outputs[i], output_gradients[i]);
    sweep.run();
    std::vector<Tensor> results;
    for (const Tensor& input : inputs) {
      const Tensor result = sweep.gradient_of(input);
      const bool is_taken = std::count(results.begin(), results.end(), result) > 0;
      results.push_back(is_taken ? copy_of(result) : detail::unnamed(result));
    }
    return results;
  });
}

bool ops::passes_gradient(const Tensor& output, const std::vector<Tensor>& inputs) {
  return rethrowing_halide_errors("gradients",
                                  [&] { return Sweep({output}, inputs).is_active(output); });
}

Tensor detail::without_gradient(const Tensor& x) {
  const Tensor y = copy_of(x);
  graph::record(std::make_shared<ops::CustomGradient>(), {y});
  return y;
}

Tensor custom_gradient(const Tensor& y, const std::vector<Tensor>& inputs,
                       const GradientRule& rule) {
  const char* function = "custom_gradient";
  check_float(function, y);
  if (!rule) refuse(function, ": the rule of ", y.name(), " is empty");
  const auto op = std::make_shared<ops::CustomGradient>();
  op->inputs = inputs;
  op->given = placeholder("grad_" + y.name(), y.shape(), gradient_type(y.type()), y.layout());
  op->gradients = rule(*op->given);
  if (op->gradients.size() != inputs.size()) {
    refuse(function, ": the rule of ", y.name(), " gives ", op->gradients.size(), " gradients for ",
           inputs.size(), " inputs");
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    check_float(function, inputs[i]);
    Tensor& gradient = op->gradients[i];
    check_float(function, gradient);
    if (!are_same(gradient.shape(), inputs[i].shape()))
      gradient = fitted(function, gradient, inputs[i]);
  }
  const Tensor result = copy_of(y);
  graph::record(op, {result});
  return result;
}

}  // namespace heddle
