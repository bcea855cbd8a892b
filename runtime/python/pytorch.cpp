#include "runtime/python/pytorch.h"

#include <utility>

#include "runtime/python/describe.h"
#include "runtime/python/loaded.h"
#include "runtime/text.h"

namespace heddle::python {
namespace {

// The fields of _pytorch.Hooks.
enum Hook {
  kDirectTypes,
  kEmpty,
  kCurrentDevice,
  kCurrentStream,
  kCapsuleOf,
  kMarkWritten,
  kLosesGradient,
  kByte,
  kDtypes
};

template <typename... Objects>
Owned call(PyObject* function, Objects... arguments) {
  return owned(into_python(PyObject_CallFunctionObjArgs, function, arguments..., nullptr));
}

Owned call_method(PyObject* object, PyObject* name) {
  return owned(into_python(PyObject_CallMethodObjArgs, object, name, nullptr));
}

class Torch {
 public:
  explicit Torch(PyObject* hooks) : hooks_(hooks) {}

  PyObject* operator[](Hook hook) const { return borrowed(PyTuple_GetItem(hooks_, hook)); }

  bool is_direct(PyObject* value) const {
    return PySet_Contains((*this)[kDirectTypes], reinterpret_cast<PyObject*>(Py_TYPE(value))) == 1;
  }

  bool needs_conversion(PyObject* values) const {
    static PyObject* const is_neg = PyUnicode_InternFromString("is_neg");
    PyObject* const loses_gradient = (*this)[kLosesGradient];
    for (Py_ssize_t i = 0; i < PyList_Size(values); ++i) {
      PyObject* value = PyList_GetItem(values, i);
      if (value == Py_None || PyLong_Check(value) || Py_IS_TYPE(value, &PyFloat_Type)) continue;
      if (!is_direct(value) || call_method(value, is_neg).get() == Py_True) return true;
      if (loses_gradient != Py_None && requires_grad(value) &&
          call(loses_gradient).get() == Py_True)
        return true;
    }
    return false;
  }

 private:
  PyObject* hooks_;
};

// A value for each parameter, with None for an output that is not given. Null if they do not fit.
Owned bound(const std::vector<rt::Parameter>& parameters, PyObject* places, PyObject* args,
            PyObject* kwargs) {
  std::array<PyObject*, rt::kMaxParameters> given{};
  Py_ssize_t taken = 0;
  for (size_t i = 0; i < parameters.size() && taken < PyTuple_Size(args); ++i) {
    if (parameters[i].role != HEDDLE_OUTPUT) given[i] = PyTuple_GetItem(args, taken++);
  }
  if (taken < PyTuple_Size(args)) return nullptr;
  PyObject *name = nullptr, *value = nullptr;
  for (Py_ssize_t at = 0; kwargs != nullptr && PyDict_Next(kwargs, &at, &name, &value) != 0;) {
    PyObject* place = PyDict_GetItem(places, name);
    if (place == nullptr || std::exchange(given.at(integer_of(place)), value) != nullptr)
      return nullptr;
  }
  Owned values = owned(PyList_New(static_cast<Py_ssize_t>(parameters.size())));
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (given[i] == nullptr) given[i] = Py_None;
    if (given[i] == Py_None && parameters[i].role != HEDDLE_OUTPUT) return nullptr;
    PyList_SetItem(values.get(), static_cast<Py_ssize_t>(i), Py_NewRef(given[i]));
  }
  return values;
}

// The outputs and in-place tensors that `values` holds.
Owned written(const std::vector<rt::Parameter>& parameters, PyObject* values) {
  Owned list = owned(PyList_New(0));
  for (size_t i = 0; i < parameters.size(); ++i) {
    PyObject* value = PyList_GetItem(values, static_cast<Py_ssize_t>(i));
    if (parameters[i].is_written() && value != Py_None && PyList_Append(list.get(), value) != 0)
      throw Raised();
  }
  return list;
}

}  // namespace

// With None for `converted`, it does nothing and gives None unless each tensor is of a direct type
// and on the current device.
Owned call_in_torch(PyObject* const* args) {
  static PyObject* const data_ptr = PyUnicode_InternFromString("data_ptr");
  const Loaded& module = inside<Loaded>(args[0]);
  const Torch torch(args[1]);
  PyObject* const values = args[2];
  const bool is_converted = args[3] != Py_None;
  if (!is_converted && torch.needs_conversion(values)) return none();
  const std::vector<rt::Parameter>& parameters = module.plan().parameters;
  Arguments arguments(parameters, is_converted ? args[3] : values);
  Owned device = call(torch[kCurrentDevice]);
  if (!is_converted && !arguments.are_on_gpu(integer_of(device.get()))) return none();

  PendingCall pending(module, arguments);
  std::vector<Owned> capsules;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!arguments.is_missing_output(i)) continue;
    const auto at = static_cast<Py_ssize_t>(i);
    const auto [shape, strides] = pending.layout(i);
    PyObject* const dtype = borrowed(PyTuple_GetItem(torch[kDtypes], at));
    if (dtype == Py_None)
      fail(HEDDLE_ERROR_ARGUMENT, "this PyTorch has no type for ", parameters[i].type_text);
    Owned output = call(torch[kEmpty], shape.get(), strides.get(), dtype);
    arguments.set(i, torch.is_direct(output.get())
                         ? output.get()
                         : capsules.emplace_back(call(torch[kCapsuleOf], output.get())).get());
    if (PyList_SetItem(values, at, output.release()) != 0) throw Raised();
  }

  rt::Scratch with{nullptr, pending.workspace_bytes(),
                   static_cast<heddle_status*>(pointer_of(args[4]))};
  Owned workspace;
  if (with.workspace_bytes > 0) {
    const Owned shape = owned(Py_BuildValue("(K)", with.workspace_bytes));
    workspace =
        call(torch[kEmpty], shape.get(), owned(Py_BuildValue("(i)", 1)).get(), torch[kByte]);
    with.workspace = pointer_of(call_method(workspace.get(), data_ptr).get());
  }
  pending.launch(with, pointer_of(call(torch[kCurrentStream], device.get()).get()));
  return device;
}

Owned call_by_shortcut(PyObject* shortcut, PyObject* args, PyObject* kwargs) {
  enum Field { kModule, kHooks, kStatus, kPlaces, kDevices };
  const auto field = [&](Field which) { return borrowed(PyTuple_GetItem(shortcut, which)); };
  const std::vector<rt::Parameter>& parameters = inside<Loaded>(field(kModule)).plan().parameters;
  const Owned values = bound(parameters, field(kPlaces), args, kwargs);
  if (!values || has_fault(field(kStatus))) return nullptr;
  const Owned overwritten = written(parameters, values.get());
  const std::array inner{field(kModule), field(kHooks), values.get(), Py_None, field(kStatus)};
  const Owned device = call_in_torch(inner.data());
  if (device.get() == Py_None) return nullptr;
  if (PySet_Add(field(kDevices), device.get()) != 0) throw Raised();
  if (PyList_Size(overwritten.get()) > 0)
    call(Torch(field(kHooks))[kMarkWritten], overwritten.get());
  const Owned results = written(parameters, values.get());
  return PyList_Size(results.get()) == 1 ? Owned(Py_NewRef(PyList_GetItem(results.get(), 0)))
                                         : owned(PyList_AsTuple(results.get()));
}

}  // namespace heddle::python
