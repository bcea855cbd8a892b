#include "cli/commands.h"

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "cli/compile_ticker.h"
#include "cli/operands.h"
#include "cli/operators.h"
#include "cli/output.h"
#include "cli/record_files.h"
#include "dsl/support/embed_notice.h"
#include "runtime/files.h"

namespace heddle::cli {
namespace {

using Results = StoredArrays;

// Knobs that are given take the place of any record.
Module built(const Request& request, const Tunable& op, const std::vector<Tensor>& placeholders,
             const Target& target) {
  std::string origin = request.knobs.empty() ? "the default schedule" : "the knobs that were given";
  const Records records = load_records(request.records);
  Module module = [&] {
    const CompileTicker ticker(op.name);
    if (request.knobs.empty() && !request.takes_default)
      return build(op, placeholders, target, records, &origin);
    const Definition definition = op.define(placeholders);
    return build(definition.scheduled(knobs_of(request.knobs)), definition.arguments, target);
  }();
  if (!request.explains) return module;
  std::cerr << "took " << origin << "\n";
  if (target.kind != Target::Kind::cpu) std::cerr << module.explain();
  return module;
}

struct Choice {
  Target target;
  std::string reason = {};  // for leaving the GPU
};

Choice chosen_target(const Request& request) {
  if (request.target == "cuda") return {Target::gpu()};
  if (request.target == "cpu") return {Target::cpu()};
  if (request.target == "sim") return {Target::sim()};
  try {
    return {Target::gpu()};
  } catch (const Error& error) {
    return {Target::cpu(), cat(", since ", error.what())};
  }
}

Results results_of(const Request& request, const Module& module, const std::vector<Value>& inputs) {
  if (request.explains && module.target().kind != Target::Kind::cpu)
    std::cerr << module.describe_call(inputs);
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

Results run_bundle(const Request& request) {
  if (request.is_gradient)
    refuse_value("a bundle has no definition to differentiate; give --gradient to heddle compile");
  const Module module = Module::load(request.subject);
  if (request.target != "auto" && request.target != "cuda") {
    refuse_value("a bundle runs on cuda only, not on --target ", request.target);
  }
  if (!request.knobs.empty() || !request.records.empty())
    refuse_value("a bundle is already scheduled, so it takes no --knob or --records");
  const TensorFile file(request.inputs.at(0));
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
    inputs.push_back(
        scalar_value(parameter.dtype.code == kDLFloat ? f64 : i64, name, options.text(name)));
  }
  options.allow_only(scalars, request.subject);
  return results_of(request, module, inputs);
}

Results run_operator(const Request& request, const Target& target) {
  const Operands operands(requested_operator(request), request, request.inputs.at(0));
  Results results = results_of(
      request, built(request, operands.tunable, operands.placeholders, target), operands.inputs);
  for (auto& [name, result] : results) {
    if (!operands.stored.empty() && result.array.type() == operands.stored[0].array.type())
      result.dtype = operands.stored[0].dtype;
  }
  return results;
}

std::string emitted(const Module& module, const Request& request) {
  const std::string& form = request.emit;
  if (form == "ir") return module.ir(request.after);
  if (form == "bundle") return module.bundle();
  if (form == "loops") return module.loops();
  return form == "cuda" ? module.cuda_source(true) : module.ptx();
}

void print_operator(const Entry& op) {
  std::cout << op.name << "\n";
  if (!op.summary.empty()) std::cout << "  " << op.summary << "\n";
  std::cout << "  tensors: " << join(op.tensors, ", ", [&](const std::string& name) {
    return op.needs(name) ? name : name + " (optional)";
  }) << "\n";
  for (const registry::Option& option : op.options)
    std::cout << "  " << option.name << ": " << option.help << "\n";
}

void write_results(const Request& request, const Results& results) {
  const std::string& input = request.inputs.at(0);
  std::optional<TensorFile> base;
  if (overwrites(request.output, input)) base.emplace(input);
  const FileParts parts = TensorFile::encode(results, base ? &*base : nullptr);
  std::vector<std::string_view> pieces;
  for (const MappedFile::Part& part : parts) pieces.push_back(part.bytes);
  write_output(request.output, pieces);
}

// The user names only the folder, and may have a source of the same name in it.
void refuse_to_replace_a_source(const std::string& path) {
  if (!std::filesystem::exists(path)) return;
  const std::string start = rt::read_file(path, [](std::string_view) { return false; });
  if (!start.empty() && start.find(kEmbedNotice) == std::string::npos)
    fail(HEDDLE_ERROR_FILE, path, " was not generated by Heddle; take another --name or folder");
}

}  // namespace

void list_operators(const Request& request) {
  if (!request.subject.empty()) return print_operator(find_operator(request.subject));
  for (const Entry& op : program_operators()) print_operator(op);
}

void run(const Request& request) {
  const bool is_bundle = request.subject.find_first_of("./") != std::string::npos;
  const auto [target, reason] = is_bundle ? Choice{Target::cuda()} : chosen_target(request);
  refuse_to_overwrite(request.output, is_bundle ? std::vector{request.subject} : request.records);
  write_results(request, is_bundle ? run_bundle(request) : run_operator(request, target));
  if (request.target != "auto") return;
  std::cerr << "ran on " << (is_bundle ? "cuda" : target.name()) << reason << "\n";
}

void compile(const Request& request) {
  const Entry op = requested_operator(request);
  const bool needs_ptx = request.emit == "bundle" || request.emit == "ptx";
  refuse_to_overwrite(request.output, request.records);
  const int arch = parse_architecture(request.arch);
  Target target = needs_ptx ? Target::cuda(arch) : Target::sim(arch);
  for (const std::string& each : request.cubins) target.cubins.push_back(parse_architecture(each));
  Options options(request.options);
  options.fixes_scalars = true;
  const Module module =
      built(request, tunable(op, options), declared_placeholders(op, request), target);
  write_output(request.output, {emitted(module, request)});
}

void inspect(const Request& request) {
  const Module module = Module::load(request.subject);
  std::cout << (request.shows_all ? module.describe() : module.summary());
  if (!request.shows_all)
    std::cout << "\n--all shows each variant's guards and kernels, and the schedule.\n";
}

void embed(const Request& request) {
  const Embedded files = Module::load(request.subject).embedded(request.name);
  const std::string stem = cat(request.output, "/", request.name);
  if (!std::filesystem::is_directory(request.output))
    fail(HEDDLE_ERROR_FILE, "there is no folder ", request.output);
  for (const char* suffix : {".h", ".c"}) {
    refuse_to_overwrite(stem + suffix, {request.subject});
    refuse_to_replace_a_source(stem + suffix);
  }
  write_output(stem + ".h", {files.header});
  write_output(stem + ".c", {files.source});
}

}  // namespace heddle::cli
