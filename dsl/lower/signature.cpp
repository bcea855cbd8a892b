#include "dsl/lower/signature.h"

#include <algorithm>

#include "dsl/graph/bounds/read_bounds.h"
#include "dsl/ir/intrinsics.h"
#include "dsl/ir/ir.h"

namespace heddle::lower {
namespace {

using rt::Opcode;

const Tensor& named_by(const Argument& argument) {
  return argument.input ? *argument.input : *argument.output;
}

void check_arguments(const StageGraph& graph, const std::vector<Argument>& arguments) {
  if (arguments.size() > rt::kMaxParameters) {
    refuse("a module takes at most ", rt::kMaxParameters, " arguments, not ", arguments.size());
  }
  std::set<std::string> names;
  std::set<std::string> ids;
  for (const Argument& argument : arguments) {
    if (!names.insert(argument.name).second) {
      refuse("two arguments are named ", argument.name, "; rename one, as in {\"other\", tensor}");
    }
    for (const auto& tensor : {argument.input, argument.output}) {
      if (tensor && !ids.insert(id_of(*tensor)).second) {
        refuse(tensor->name(), " is among the arguments twice");
      }
    }
    if (argument.output && !graph.is_output(*argument.output)) {
      refuse(argument.name,
             " is an argument, but neither a placeholder nor an output of the schedule");
    }
  }
  for (const auto* tensors : {&graph.inputs, &graph.outputs}) {
    for (const Tensor& tensor : *tensors) {
      if (ids.count(id_of(tensor)) > 0) continue;
      refuse(tensor.name(), " is missing from the arguments; it is ", type_name(tensor.type()), "[",
             join(tensor.shape(), ",", host_text), "]");
    }
  }
}

void add_tensor(Signature& signature, const Argument& argument, uint32_t index) {
  const Tensor& tensor = named_by(argument);
  const Storage storage{argument.name, stored_type(tensor.type()), tensor.shape(), tensor.layout(),
                        true,          argument.output.has_value()};
  for (const auto& named : {argument.input, argument.output}) {
    if (named) signature.storage[id_of(*named)] = storage;
  }
  HostValues& host = signature.host;
  host.define(storage.buffer(), rt::Op{Opcode::address, index});
  host.define(storage.is_dense().as<Variable>()->name, rt::Op{Opcode::is_dense, index});
  host.define(storage.reach().as<Variable>()->name, rt::Op{Opcode::reach, index});
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const auto at = static_cast<uint32_t>(axis);
    host.define(storage.stride(axis).as<Variable>()->name, rt::Op{Opcode::stride, index, at});
    const auto* size = tensor.shape()[axis].as<Variable>();
    if (argument.input && size != nullptr && host.find(size->name) == nullptr) {
      host.define(size->name, rt::Op{Opcode::extent, index, at});
    }
    if (argument.input && argument.output) {
      const Expr written = argument.output->size(axis);
      signature.requirements.push_back(
          {tensor.size(axis) == written,
           cat(argument.name, " has size {} on axis ", axis, ", but its in-place result has {}"),
           {tensor.size(axis), written}});
    }
  }
  const std::vector<Requirement>& own = output_of(tensor).requirements;
  if (argument.input)
    signature.requirements.insert(signature.requirements.end(), own.begin(), own.end());
}

void add_scalar_read(Signature& signature, const Scalar& scalar, uint32_t index) {
  const std::string& name = scalar.name();
  const Type type = scalar.type();
  signature.host.define(name + ".value", rt::Op{Opcode::scalar, index});
  signature.host.define(name + ".data", rt::Op{Opcode::address, index});
  signature.host.define(name + ".on_device", variable(name + ".data", i64) != 0);
  const Expr on_device = variable(name + ".on_device", boolean);
  signature.scalar_reads[name] = select(on_device, load_call(type, name + ".data", 0, on_device),
                                        variable(name + ".value", type));
}

void check_variables(const Signature& signature, const Expr& e, const std::string& user) {
  for_each<Variable>(e, [&](const Variable* var) {
    if (!var->param.defined()) return;
    const auto declared = std::find_if(
        signature.arguments.begin(), signature.arguments.end(),
        [&](const Argument& argument) { return argument.scalar && argument.name == var->name; });
    const bool is_scalar = declared != signature.arguments.end();
    if (!is_scalar && signature.host.find(var->name) == nullptr) {
      refuse(user, " uses ", var->name,
             ", which is neither the size of an input's axis nor a Scalar among the arguments");
    }
    const Type type = is_scalar ? declared->scalar->type() : Type(i32);
    if (var->type != type) {
      refuse(var->name, " is used as both ", type_name(type), " and ", type_name(var->type));
    }
  });
}

// Threads combine their states with no load of their own, so a reducer's scalars come from the
// host.
void add_reducer(Signature& signature, const Node& node, std::vector<Expr>& on_host) {
  const TracedReducer& reducer = *node.reducer();
  for (const Expr& value : reducer.combining()) on_host.push_back(value);
  for (const Expr& value : reducer.entering()) check_variables(signature, value, node.name());
  if (!reducer.takes_positions()) return;
  const bool is_scan = node.is<Scan>();
  const auto first = node.domain.begin() + (is_scan ? node.scanned().first : node.rank());
  const Expr terms =
      product({first, is_scan ? node.domain.begin() + node.scanned().end : node.domain.end()});
  signature.requirements.push_back(
      {terms <= INT32_MAX,
       cat(node.name(), " has {} terms, but its reducer takes their positions, which are int32"),
       {terms}});
}

}  // namespace

Expr Storage::stride(int axis) const {
  return variable(cat(name, ".stride", axis), i64);
}

Expr Storage::is_dense() const {
  return variable(name + ".is_dense", boolean);
}

Expr Storage::reach() const {
  return variable(name + ".reach", i64);
}

Signature::Signature(const std::vector<Specialization>& graphs, std::vector<Argument> given)
    : arguments(std::move(given)) {
  const StageGraph& graph = graphs.back().graph;
  check_arguments(graph, arguments);
  size_facts = graph::SizeFacts(graph.inputs);
  for (uint32_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].scalar) host.define(arguments[i].name, rt::Op{Opcode::scalar, i});
  }
  for (uint32_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].scalar) add_tensor(*this, arguments[i], i);
  }
  host.define(kStatusAddress, rt::Op{Opcode::status});
  host.define("workspace.start", rt::Op{Opcode::workspace});

  // What the user defined is checked, not what directives made of it.
  std::vector<Expr> on_host;
  const StageGraph defined(graph.outputs);
  for (const Stage& stage : defined.stages) {
    const Node& node = *stage.definition;
    for (const Result& result : stage.results) {
      const std::vector<Requirement>& own = output_of(result.tensor).requirements;
      requirements.insert(requirements.end(), own.begin(), own.end());
    }
    requirements.insert(requirements.end(), node.requirements.begin(), node.requirements.end());
    if (const auto* sort = node.as<Sort>()) on_host.push_back(sort->key_count);
    if (!node.body.defined()) continue;
    check_variables(*this, node.body, stage.name);
    if (node.reducer() != nullptr) add_reducer(*this, node, on_host);
    for_each<Call>(node.body, [&](const Call* call) {
      if (intrinsic_of(call) == Intrinsic::check) fault_messages.insert(text_of(call));
    });
    for (const Requirement& inside : read_requirements(node)) requirements.push_back(inside);
  }
  for (const Requirement& requirement : requirements) {
    check_now(requirement);
    on_host.push_back(requirement.condition);
    on_host.insert(on_host.end(), requirement.details.begin(), requirement.details.end());
  }
  for (const Specialization& specialization : graphs) {
    on_host.push_back(specialization.condition);
    for (const Stage& stage : specialization.graph.stages) {
      for (const LoopData& loop : stage.loops) on_host.push_back(loop.extent);
    }
  }
  for (const Expr& e : on_host) check_variables(*this, e, "a shape or condition");

  for (uint32_t i = 0; i < arguments.size(); ++i) {
    const auto shapes_something = [&](const Expr& e) { return uses(e, arguments[i].name); };
    // Halide may use any scalar of a hand-written pipeline on the host.
    if (arguments[i].scalar && std::none_of(on_host.begin(), on_host.end(), shapes_something) &&
        std::none_of(graph.stages.begin(), graph.stages.end(),
                     std::mem_fn(&Stage::is_hand_written))) {
      add_scalar_read(*this, *arguments[i].scalar, i);
    }
  }
}

rt::Plan Signature::start_plan(const Expr& workspace_bytes) const {
  rt::Plan plan;
  ProgramBuilder program(host, plan.program);
  for (const Argument& argument : arguments) {
    rt::Parameter& parameter = plan.parameters.emplace_back();
    parameter.name = argument.name;
    if (argument.scalar) {
      parameter.role = HEDDLE_SCALAR;
      parameter.dtype = dl_type(argument.scalar->type());
      parameter.type_text = type_name(argument.scalar->type());
      parameter.read_by_host = scalar_reads.count(argument.name) == 0;
      continue;
    }
    const Tensor& tensor = named_by(argument);
    parameter.role = !argument.output ? HEDDLE_INPUT
                     : argument.input ? HEDDLE_IN_PLACE
                                      : HEDDLE_OUTPUT;
    parameter.dtype = dl_type(tensor.type());
    parameter.type_text =
        cat(type_name(tensor.type()), "[", join(tensor.shape(), ",", host_text), "]");
    parameter.layout.assign(tensor.layout().begin(), tensor.layout().end());
    if (!std::is_sorted(tensor.layout().begin(), tensor.layout().end())) {
      parameter.type_text += ":" + join(tensor.layout(), ",");
    }
    for (const Expr& size : tensor.shape()) parameter.shape.push_back(program.add(size));
    if (argument.output && plan.name.empty()) plan.name = argument.output->name();
  }
  std::set<rt::ValueId> checked;
  for (const Requirement& requirement : requirements) {
    if (constant_value(requirement.condition)) continue;
    rt::Check check = program.add(requirement);
    if (checked.insert(check.holds).second) plan.checks.push_back(std::move(check));
  }
  for (const std::string& message : fault_messages)
    plan.faults.push_back({fault_code(message), message});
  plan.workspace_bytes = program.add(workspace_bytes);
  return plan;
}

}  // namespace heddle::lower
