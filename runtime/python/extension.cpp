// heddle._native: the runtime for Python. _native.pyi gives each function's types.
#include <utility>

#include "runtime/bundle.h"
#include "runtime/python/describe.h"
#include "runtime/python/device_array.h"
#include "runtime/python/loaded.h"
#include "runtime/python/pytorch.h"
#include "runtime/python/streams.h"

namespace heddle::python {
namespace {

PyObject* error_type = nullptr;

void append(const Owned& list, const Owned& item) {
  if (PyList_Append(list.get(), item.get()) != 0) throw Raised();
}

Owned load(PyObject* const* args) {
  char* bytes = nullptr;
  Py_ssize_t size = 0;
  if (PyBytes_AsStringAndSize(args[0], &bytes, &size) != 0) throw Raised();
  const std::string given(bytes, size);
  return capsule_of(std::make_unique<Loaded>(
      args[1] == Py_True ? rt::read_bundle(given) : rt::decode_bundle(given, "the bundle")));
}

Owned bundle(PyObject* const* args) {
  const std::string bytes = rt::encode_bundle(inside<Loaded>(args[0]).plan());
  return owned(PyBytes_FromStringAndSize(bytes.data(), static_cast<Py_ssize_t>(bytes.size())));
}

Owned signature(PyObject* const* args) {
  const rt::Plan& plan = inside<Loaded>(args[0]).plan();
  const Owned parameters = owned(PyList_New(0));
  for (const rt::Parameter& p : plan.parameters) {
    append(parameters, owned(Py_BuildValue("sis(ii)", p.name.c_str(), p.role, p.type_text.c_str(),
                                           p.dtype.code, p.dtype.bits)));
  }
  return owned(Py_BuildValue("OK", parameters.get(), plan.faults.size()));
}

Owned query(PyObject* const* args) {
  const Loaded& module = inside<Loaded>(args[0]);
  const Arguments arguments(module.plan().parameters, args[1]);
  const PendingCall pending(module, arguments);
  const Owned outputs = owned(PyList_New(0));
  for (size_t i = 0; i < module.plan().parameters.size(); ++i) {
    if (!arguments.is_missing_output(i)) continue;
    const auto [shape, strides] = pending.layout(i);
    append(outputs, owned(Py_BuildValue("KOO", i, shape.get(), strides.get())));
  }
  return owned(Py_BuildValue("KO", pending.workspace_bytes(), outputs.get()));
}

Owned call(PyObject* const* args) {
  const Loaded& module = inside<Loaded>(args[0]);
  const Arguments arguments(module.plan().parameters, args[1]);
  const rt::Scratch scratch{pointer_of(args[3]), static_cast<size_t>(integer_of(args[4])),
                            static_cast<heddle_status*>(pointer_of(args[5]))};
  PendingCall(module, arguments).launch(scratch, pointer_of(args[2]));
  return none();
}

Owned peek(PyObject* const* args) {
  return owned(PyBool_FromLong(has_fault(args[0]) ? 1 : 0));
}

Owned check_status(PyObject* const* args) {
  auto& status = *static_cast<heddle_status*>(pointer_of(args[1]));
  rt::check_status(inside<Loaded>(args[0]).plan(), std::exchange(status, {}));
  return none();
}

Owned preload(PyObject* const* args) {
  const Loaded& module = inside<Loaded>(args[0]);
  const auto device = static_cast<int>(integer_of(args[1]));
  {
    const WithoutTheGil released;
    module.preload(device);
  }
  return none();
}

Owned is_exchanged(PyObject* const* args) {
  return owned(PyBool_FromLong(viewer_of(args[0]) != nullptr ? 1 : 0));
}

template <typename Body>
PyObject* for_python(const Body& body) noexcept {
  try {
    return body().release();
  } catch (const Raised&) {
    return nullptr;
  } catch (const std::exception& error) {
    return PyErr_Format(error_type, "%s", error.what());
  }
}

// The base of heddle.Module. A __call__ in Python would cost a quarter of a launch.
PyObject* call_module(PyObject* self, PyObject* args, PyObject* kwargs) {
  static PyObject* const shortcut_name = PyUnicode_InternFromString("_shortcut");
  return for_python([&] {
    const Owned shortcut = owned(PyObject_GetAttr(self, shortcut_name));
    if (shortcut.get() != Py_None) {
      if (Owned outputs = call_by_shortcut(shortcut.get(), args, kwargs)) return outputs;
    }
    const Owned call = owned(PyObject_GetAttrString(self, "_call"));
    return owned(into_python(PyObject_Call, call.get(), args, kwargs));
  });
}

template <Owned (*kBody)(PyObject* const*), Py_ssize_t kCount>
PyObject* guarded(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count) {
  if (count != kCount) return PyErr_Format(PyExc_TypeError, "takes %zd arguments", kCount);
  return for_python([&] { return kBody(args); });
}

template <Owned (*kBody)(PyObject* const*), Py_ssize_t kCount>
PyMethodDef method(const char* name) {
  // Through a function of no type, as Python asks.
  const auto untyped = reinterpret_cast<void (*)()>(guarded<kBody, kCount>);
  return {name, reinterpret_cast<PyCFunction>(untyped), METH_FASTCALL, nullptr};
}

}  // namespace
}  // namespace heddle::python

// NOLINTNEXTLINE(readability-identifier-naming, bugprone-reserved-identifier): Python's name for it
PyMODINIT_FUNC PyInit__native() {
  using namespace heddle::python;
  static std::array methods{method<load, 2>("load"),
                            method<bundle, 1>("bundle"),
                            method<describe, 1>("describe"),
                            method<key_of_call, 2>("key_of_call"),
                            method<outline_of_call, 2>("outline_of_call"),
                            method<signature, 1>("signature"),
                            method<query, 2>("query"),
                            method<call, 6>("call"),
                            method<call_in_torch, 5>("call_in_torch"),
                            method<peek, 1>("has_fault"),
                            method<check_status, 2>("check_status"),
                            method<preload, 2>("preload"),
                            method<current_device, 0>("current_device"),
                            method<synchronize, 1>("synchronize"),
                            method<is_capturing, 2>("is_capturing"),
                            method<record_event, 2>("record_event"),
                            method<has_happened, 1>("has_happened"),
                            method<is_exchanged, 1>("is_exchanged"),
                            method<allocate, 3>("allocate"),
                            method<export_memory, 4>("export"),
                            PyMethodDef{}};
  static PyModuleDef definition{PyModuleDef_HEAD_INIT,
                                "heddle._native",
                                nullptr,
                                -1,
                                methods.data(),
                                nullptr,
                                nullptr,
                                nullptr,
                                nullptr};
  static std::array slots{PyType_Slot{Py_tp_call, reinterpret_cast<void*>(call_module)},
                          PyType_Slot{}};
  static PyType_Spec base{"heddle._native.Callable", sizeof(PyObject), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots.data()};
  const Owned callable(PyType_FromSpec(&base));
  Owned module(PyModule_Create(&definition));
  error_type = PyErr_NewExceptionWithDoc(
      "heddle.Error", "A refused bundle or argument, a driver failure, or a fault in the data.",
      PyExc_RuntimeError, nullptr);
  if (!module || PyModule_AddObjectRef(module.get(), "Error", error_type) != 0 ||
      PyModule_AddObjectRef(module.get(), "Callable", callable.get()) != 0 ||
      PyModule_AddStringConstant(module.get(), "version", heddle_version()) != 0)
    return nullptr;
  return module.release();
}
