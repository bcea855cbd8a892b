// Building, and calling what was built.
#include <heddle/notebook.h>

#include "python/extension/values.h"
#include "runtime/driver.h"
#include "runtime/plan.h"
#include "schedules/on_demand.h"

namespace heddle::python {

HEDDLE_HANDLE(Module, "a Compiled");
HEDDLE_HANDLE(OnDemand, "an OnDemand");

template <>
struct Convert<View> {
  static Owned to_python(const View& shown) { return pack(shown.html, shown.text); }
};

template <>
struct Convert<MissingOutput> {
  static Owned to_python(const MissingOutput& o) { return pack(o.parameter, o.shape, o.strides); }
};

template <>
struct Convert<KernelInfo> {
  static Owned to_python(const KernelInfo& k) {
    return pack(k.name, k.variant, k.threads, k.block_shape, k.shared_bytes, k.registers,
                k.spilled_bytes);
  }
};

template <>
struct Convert<heddle_parameter> {
  static Owned to_python(const heddle_parameter& p) {
    return pack(std::string(p.name), p.role, std::string(p.type_text), p.dtype.code, p.dtype.bits);
  }
};

namespace {

// The arguments of a call: numbers, views of tensors, and None for outputs that are yet to be made.
struct Call {
  struct Tensors {
    std::vector<Foreign> given;
    std::vector<DLTensor> views;
  };

  std::shared_ptr<Tensors> tensors = std::make_shared<Tensors>();
  CallArguments arguments;
};

}  // namespace

template <>
struct Convert<Call> {
  static Call from_python(PyObject* list) {
    const Py_ssize_t count = PyList_Size(list);
    if (count < 0) throw Raised();
    Call call;
    auto& [given, views] = *call.tensors;
    given.reserve(count);
    views.reserve(count);
    for (Py_ssize_t i = 0; i < count; ++i) {
      PyObject* value = PyList_GetItem(list, i);
      Bundle::Arg argument;
      if (PyLong_Check(value) || PyFloat_Check(value)) {
        const Value number = from<Value>(value);
        argument = number.integer ? Bundle::Arg(*number.integer) : Bundle::Arg(number.real);
      } else if (value != Py_None) {
        argument = views.emplace_back(given.emplace_back(from<Foreign>(value)).dl_tensor());
      }
      call.arguments.push_back(argument);
    }
    return call;
  }
};

namespace {

using Text = const std::string&;
using Arguments = const std::vector<Argument>&;
using Inputs = const std::vector<Value>&;

// As heddle.operators.shapes evaluates it.
Owned formula(const rt::Program& program, rt::ValueId id) {
  const rt::Op& op = program[id];
  const auto code = static_cast<int>(op.code);
  if (op.code == rt::Opcode::constant) return to(op.constant);
  if (op.code < rt::Opcode::add) return pack(code, op.a, op.b);
  const Owned a = formula(program, op.a), b = formula(program, op.b);
  return op.code == rt::Opcode::select ? pack(code, a, b, formula(program, op.c))
                                       : pack(code, a, b);
}

Owned shape_formulas(Arguments arguments) {
  const rt::Plan plan = signature_of(arguments);
  std::vector<std::vector<Owned>> shapes;
  for (const rt::Parameter& parameter : plan.parameters) {
    if (parameter.role != HEDDLE_OUTPUT) continue;
    shapes.emplace_back();
    for (const rt::ValueId size : parameter.shape)
      shapes.back().push_back(formula(plan.program, size));
  }
  return to(shapes);
}

Owned grades(const Module& module, Inputs inputs) {
  const std::vector<Grade> all = module.grade(inputs);
  std::vector<Owned> rows;
  for (const Grade& g : all) {
    rows.push_back(pack(g.kernel, g.bytes_needed, g.sectors_touched, g.shared_requests,
                        g.bank_conflicts, g.lanes, g.idle_lanes));
  }
  return pack(rows, view(all));
}

void add_building(const Functions& f) {
  f.add("gpu", [](int device) {
    const rt::ContextScope context(device);
    const Target target = Target::gpu();
    return pack(target.arch, target.cubins, target.gpu_name);
  });
  f.add("argument", [](const std::optional<std::string>& name, const Tensor& tensor) {
    return name ? Argument(*name, tensor) : Argument(tensor);
  });
  f.add("scalar_argument", [](Text name, Type type) { return Argument(Scalar(name, type)); });
  f.add("in_place", in_place);
  f.add("definition_hash", definition_hash);
  f.add("shape_formulas", shape_formulas);
  f.add(
      "build",
      [](const Schedule& schedule, Arguments arguments, const Target& target) {
        return build(schedule, arguments, target);
      },
      Takes::long_time);
  f.add("on_demand",
        [](Arguments arguments, const std::optional<Schedule>& schedule, const Target& target) {
          return std::make_shared<OnDemand>(arguments, schedule, target);
        });
  f.add(
      "module_for", [](OnDemand& op, const Call& call) { return op.module_for(call.arguments); },
      Takes::long_time);
}

void add_calls(const Functions& f) {
  f.add("missing_outputs", [](const Module& module, const Call& call) {
    return missing_outputs(module, call.arguments);
  });
  f.add(
      "call_on_host",
      [](const Module& module, const Call& call) { call_on_host(module, call.arguments); },
      Takes::long_time);
  f.add("scalars_read_by_host", scalars_read_by_host);
  f.add("time", &Module::time, Takes::long_time);
  f.add("describe_call", &Module::describe_call);
  f.add("grades", grades);
  f.add("view_threads", view_threads, Takes::long_time);
}

}  // namespace

void add_modules(const Functions& f) {
  add_building(f);
  add_calls(f);
  f.add("identity", [](const Module& m) { return reinterpret_cast<intptr_t>(&m.state()); });
  f.add("parameters", &Module::parameters);
  f.add("loops", &Module::loops);
  f.add("explain", &Module::explain);
  f.add("ir", &Module::ir);
  f.add("cuda_source", &Module::cuda_source);
  f.add("ptx", &Module::ptx);
  f.add("variants", &Module::variants);
  f.add("kernels", &Module::kernels);
  f.add("describe", &Module::describe);
  f.add("summary", &Module::summary);
  f.add("save", &Module::save);
  f.add("bundle", [](const Module& module) {
    const std::string bytes = module.bundle();
    return owned(PyBytes_FromStringAndSize(bytes.data(), static_cast<Py_ssize_t>(bytes.size())));
  });
  f.add("embedded", [](const Module& module, Text name) {
    const auto [header, source] = module.embedded(name);
    return pack(header, source);
  });
  f.add("view_module", [](const Module& module) { return view(module); });
  f.add("view_cuda", view_cuda);
  f.add("view_ptx", view_ptx);
  f.add("view_array", [](const Value& array, Text title) { return view(*array.array, title); });
}

}  // namespace heddle::python
