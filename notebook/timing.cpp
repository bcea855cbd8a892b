#include <heddle/notebook.h>

#include <filesystem>

#include "dsl/support/hash.h"
#include "dsl/support/refuse.h"
#include "runtime/measure.h"

namespace heddle {
namespace {

Array::Sizes constant_shape(const Tensor& tensor) {
  Array::Sizes shape;
  for (const Expr& size : tensor.shape()) {
    if (!known_value(size))
      refuse("time_on_gpu needs constant shapes, but ", tensor.name(), " has a Size");
    shape.push_back(*known_value(size));
  }
  return shape;
}

double bytes_of(const Tensor& tensor) {
  double bytes = tensor.type().bytes();
  for (const int64_t size : constant_shape(tensor)) bytes *= static_cast<double>(size);
  return bytes;
}

}  // namespace

Timing time_on_gpu(const std::string& label, const Schedule& schedule,
                   const std::vector<Argument>& arguments, const std::string& stored) {
  Record record;
  record.name = label;
  double bytes = 0;
  for (const Argument& argument : arguments) {
    if (argument.scalar || (argument.input && !argument.input->type().is_float()))
      refuse("time_on_gpu makes up its inputs, so ", argument.name, " must be a tensor of floats");
    if (argument.input) {
      const Tensor& input = *argument.input;
      record.inputs.push_back({input.name(), type_name(input.type()), constant_shape(input),
                               std::vector<std::string>(input.rank()), input.layout()});
      bytes += bytes_of(*argument.input);
    }
    if (argument.output) bytes += bytes_of(*argument.output);
  }
  record.definition = record.schedule = short_hash(label + record.inputs_text() + schedule.loops());
  std::optional<Record> known;
  for (const Record& each :
       std::filesystem::exists(stored) ? Records::load(stored).all : std::vector<Record>()) {
    if (each.schedule == record.schedule) known = each;
  }

  const Target target = Target::automatic();
  if (target.kind != Target::Kind::cuda)
    return known ? Timing{label, known->gpu, known->microseconds, known->floor, true}
                 : Timing{label, ""};
  std::vector<Value> inputs;
  for (const Argument& argument : arguments) {
    if (!argument.input) continue;
    const Array values = random_normal(argument.input->type(), constant_shape(*argument.input));
    const Layout& layout = argument.input->layout();
    inputs.emplace_back(std::is_sorted(layout.begin(), layout.end()) ? values
                                                                     : values.copy(layout));
  }
  record.microseconds = build(schedule, arguments, target).time(inputs);
  const rt::ContextScope context(-1);
  record.floor = bytes / rt::Stopwatch().copy_bytes_per_microsecond();
  record.gpu = target.gpu_name;
  record.arch = target.arch;
  record.status = "ok";
  if (!known) Records::append(stored, record);
  return {label, record.gpu, record.microseconds, record.floor};
}

}  // namespace heddle
