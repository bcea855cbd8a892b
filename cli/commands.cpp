#include "cli/commands.h"

#include <algorithm>
#include <iostream>

#include "cli/operators.h"
#include "cli/safetensors.h"
#include "runtime/files.h"

namespace heddle::cli {
namespace {

using Results = std::map<std::string, StoredArray>;

Knobs knobs_of(const Request& request) {
  const Options given(request.knobs);
  Knobs knobs;
  for (const auto& [name, value] : given.all()) knobs[name] = given.integer(name);
  return knobs;
}

Target target_of(const Request& request) {
  if (request.target == "cuda") return Target::gpu();
  if (request.target == "cpu") return Target::cpu();
  return request.target == "sim" ? Target::sim() : Target::automatic();
}

Results results_of(const Module& module, const std::vector<Value>& inputs) {
  const std::vector<Array> arrays = module.run(inputs);
  Results results;
  for (const heddle_parameter& parameter : module.parameters()) {
    if (parameter.role != HEDDLE_OUTPUT && parameter.role != HEDDLE_IN_PLACE) continue;
    const Array& array = arrays[results.size()];
    results.emplace(parameter.name, StoredArray{array, dtype_in_file(array.type())});
  }
  // A selection fills only the first `count` elements of its buffer.
  if (results.count("count") > 0 && results.count("out") > 0 &&
      results.at("out").array.shape().size() == 1 && results.at("count").array.shape().empty()) {
    Array& out = results.at("out").array;
    out = out.view({static_cast<int64_t>(results.at("count").array.get(0))}, {1});
    results.erase("count");
  }
  return results;
}

Value scalar_value(const heddle_parameter& parameter, const std::string& text) {
  return parameter.dtype.code == kDLFloat ? Value(parse_real(text, parameter.name))
                                          : Value(parse_integer(text, parameter.name));
}

Results run_bundle(const Request& request) {
  const Module module = Module::load(request.subject);
  if (request.target != "auto" && request.target != "cuda") {
    refuse_value("a bundle runs on cuda only, not on --target ", request.target);
  }
  if (!request.knobs.empty()) refuse_value("a bundle is already scheduled, so it takes no --knob");
  const TensorFile file(request.input);
  const Options options(request.options);
  std::vector<std::string> scalars;
  std::vector<Value> inputs;
  for (const heddle_parameter& parameter : module.parameters()) {
    const std::string name = parameter.name;
    if (parameter.role == HEDDLE_OUTPUT) continue;
    if (parameter.role != HEDDLE_SCALAR) {
      const StoredArray stored = file.get(name);
      if (stored.is_opaque())
        refuse_value(name, " must be ", parameter.type_text, ", but has dtype ", stored.dtype);
      inputs.emplace_back(stored.array);
      continue;
    }
    scalars.push_back(name);
    inputs.push_back(scalar_value(parameter, options.text(name)));
  }
  options.allow_only(scalars, request.subject);
  return results_of(module, inputs);
}

Results run_operator(const Request& request, const Target& target) {
  const Operator& op = find_operator(request.subject);
  const TensorFile file(request.input);
  const Options options(request.options);
  std::vector<StoredArray> stored;
  std::vector<Tensor> tensors;
  std::vector<Value> inputs;
  for (const std::string& name : op.tensors) {
    if (!op.needs(name) && !file.has(name)) continue;
    const StoredArray& given = stored.emplace_back(file.get(name));
    const bool is_data = name != "mask" && name != "index";
    if (given.is_opaque() && (!op.only_moves_data || !is_data || options.real("value", 0) != 0)) {
      refuse_value(name, " has dtype ", given.dtype,
                   ", which Heddle can only move, or fill with the value 0");
    }
    if (given.dtype != stored[0].dtype && given.array.type() == stored[0].array.type() && is_data) {
      refuse_value(name, " has dtype ", given.dtype, ", but ", op.tensors[0], " has ",
                   stored[0].dtype);
    }
    Shape shape;
    for (const int64_t size : given.array.shape()) shape.emplace_back(size);
    tensors.push_back(placeholder(name, shape, given.array.type()));
    inputs.emplace_back(given.array);
  }
  const Defined defined = define_operator(op, tensors, options);
  const Module module =
      build(default_schedule(defined.outputs, knobs_of(request)), defined.arguments, target);
  for (const heddle_parameter& parameter : module.parameters()) {
    if (parameter.role != HEDDLE_SCALAR) continue;
    if (defined.values.count(parameter.name) == 0)
      refuse_value("'", parameter.name, "' is not a",
                   parameter.dtype.code == kDLFloat ? " number" : "n integer",
                   "; only compile takes names");
    inputs.push_back(scalar_value(parameter, defined.values.at(parameter.name)));
  }
  Results results = results_of(module, inputs);
  for (auto& [name, result] : results) {
    if (result.array.type() == stored[0].array.type()) result.dtype = stored[0].dtype;
  }
  return results;
}

std::vector<Tensor> placeholders_of(const Request& request, const Operator& op) {
  std::vector<Tensor> given;
  for (const std::string& text : request.placeholders) {
    given.push_back(parse_placeholder(text));
    if (std::count(op.tensors.begin(), op.tensors.end(), given.back().name()) == 0) {
      refuse_value(op.name, " has no tensor ", given.back().name(), "; it has ",
                   join(op.tensors, ", "));
    }
  }
  std::vector<Tensor> in_order;
  for (const std::string& name : op.tensors) {
    const auto is_it = [&](const Tensor& tensor) { return tensor.name() == name; };
    if (!op.needs(name) && !find_named(given, name)) continue;
    if (std::count_if(given.begin(), given.end(), is_it) != 1) {
      refuse_value(op.name, " needs one --arg for ", name, ", such as '", name, "=bf16[n,64]'");
    }
    in_order.push_back(*std::find_if(given.begin(), given.end(), is_it));
  }
  return in_order;
}

std::string emitted(const Module& module, const std::string& form) {
  if (form == "bundle") return module.bundle();
  if (form == "loops") return module.loops();
  return form == "cuda" ? module.cuda_source(true) : module.ptx();
}

}  // namespace

void list_operators() {
  for (const Operator& op : operators()) {
    std::cout << op.name << "\n  tensors: " << join(op.tensors, ", ", [&](const std::string& name) {
      return op.needs(name) ? name : name + " (optional)";
    }) << "\n";
    for (const Operator::Option& option : op.options)
      std::cout << "  " << option.name << ": " << option.help << "\n";
  }
}

void run(const Request& request) {
  const bool is_bundle = request.subject.find_first_of("./") != std::string::npos;
  const Target target = is_bundle ? Target::cuda() : target_of(request);
  write_tensor_file(request.output,
                    is_bundle ? run_bundle(request) : run_operator(request, target));
  if (request.target == "auto")
    std::cerr << "ran on " << (is_bundle ? "cuda" : target.name()) << "\n";
}

void compile(const Request& request) {
  const Operator& op = find_operator(request.subject);
  const std::string number = request.arch.substr(request.arch.rfind("sm_", 0) == 0 ? 3 : 0);
  const auto arch = static_cast<int>(parse_integer(number, "--arch " + request.arch, 0, 999));
  const bool needs_ptx = request.emit == "bundle" || request.emit == "ptx";
  Options options(request.options);
  options.fixes_scalars = true;
  const Defined defined = define_operator(op, placeholders_of(request, op), options);
  const Module module =
      build(default_schedule(defined.outputs, knobs_of(request)), defined.arguments,
            needs_ptx ? Target::cuda(arch) : Target::sim(arch));
  const std::string bytes = emitted(module, request.emit);
  if (request.output == "-") {
    std::cout << bytes;
  } else {
    rt::write_file(request.output, {bytes});
  }
}

void inspect(const Request& request) {
  std::cout << Module::load(request.subject).describe();
}

}  // namespace heddle::cli
