#include "schedules/tuner/builder.h"

#include <atomic>
#include <cmath>
#include <cstring>
#include <future>
#include <thread>

#include "dsl/module/compile.h"
#include "runtime/bundle.h"
#include "runtime/files.h"
#include "schedules/runner/job.h"

namespace heddle::tuner {
namespace {

using runner::Job;

std::string_view bytes_of(const Array& dense) {
  return {static_cast<const char*>(dense.data()),
          static_cast<size_t>(dense.count()) * dense.type().bytes()};
}

// Another order of additions moves a last bit or two, unless each of them rounds.
double usual_tolerance(Type type, const stages::StageGraph& graph) {
  const auto rounds_each_add = [](const stages::Stage& stage) {
    return stage.definition->adds_atomically() && stage.tensor.type().bits() == 16;
  };
  if (std::any_of(graph.stages.begin(), graph.stages.end(), rounds_each_add)) return 0.5;
  if (is_fp8(type)) return std::ldexp(1.0, -fraction_bits(type));
  return std::ldexp(1.0, type == bf16 ? -6 : type == f16 ? -9 : type == f32 ? -12 : -36);
}

Record built(const Tunable& op, const std::vector<Tensor>& placeholders, Record candidate,
             const std::string& folder) {
  try {
    const Definition definition = op.define(placeholders);
    Target target = Target::cuda(candidate.arch);
    target.cubins = {candidate.arch};  // so that assembling is done side by side too
    const Module module = compile(Probe(definition, candidate.knobs).graphs, definition.arguments,
                                  target, Variants::for_dense_tensors);
    rt::write_file(runner::bundle_path(folder, candidate.schedule), {module.bundle()},
                   rt::Durability::none);
    candidate.loops = module.loops();
  } catch (const Error& error) {
    if (error.code() == HEDDLE_ERROR_FILE) throw;
    candidate.status = "failed";
    candidate.message = error.what();
  }
  return candidate;
}

}  // namespace

void write_job(const std::string& folder, const Definition& definition,
               const std::vector<Value>& inputs, double tolerance) {
  const Probe probe(definition, {});
  const Module reference = build(probe.schedule, definition.arguments, Target::cpu());
  std::vector<Value> values = with_outputs(reference, inputs);
  Job job;
  for (size_t i = 0; i < values.size(); ++i) {
    const Argument& declared = definition.arguments[i];
    Job::Argument& argument = job.arguments.emplace_back();
    if (!values[i].array) {
      argument.kind = values[i].integer ? HEDDLE_ARG_INT : HEDDLE_ARG_FLOAT;
      argument.integer = values[i].integer.value_or(0);
      argument.real = values[i].real;
      continue;
    }
    argument.is_written = declared.output.has_value();
    argument.is_read = declared.input || declared.scalar;
    // A copy, so that the caller's in-place arrays stay as they are.
    const Array array =
        argument.is_read
            ? values[i].array->copy(declared.input ? declared.input->layout() : Layout())
            : *values[i].array;
    values[i] = array;
    argument.dtype = dl_type(array.type());
    argument.shape = array.shape();
    argument.strides = array.strides();
    argument.tolerance =
        tolerance >= 0 ? tolerance : usual_tolerance(array.type(), probe.graphs.back().graph);
    if (argument.is_read) {
      rt::write_file(runner::input_path(folder, i), {bytes_of(array)}, rt::Durability::none);
    } else {
      std::memset(array.data(), Job::kPoison, bytes_of(array).size());
    }
  }
  reference.call(values);
  for (size_t i = 0; i < values.size(); ++i) {
    if (job.arguments[i].is_written)
      rt::write_file(runner::expected_path(folder, i), {bytes_of(*values[i].array)},
                     rt::Durability::none);
  }
  job.save(folder);
}

std::vector<Record> build_candidates(const Tunable& op, const std::vector<Tensor>& placeholders,
                                     std::vector<Record> candidates, const std::string& folder) {
  std::atomic<size_t> next{0};
  std::vector<std::future<void>> workers(std::max(std::thread::hardware_concurrency(), 1U));
  for (std::future<void>& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (size_t i = next++; i < candidates.size(); i = next++)
        candidates[i] = built(op, placeholders, candidates[i], folder);
    });
  }
  for (std::future<void>& worker : workers) worker.get();
  return candidates;
}

}  // namespace heddle::tuner
