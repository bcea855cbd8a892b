#include "python/extension/objects.h"

#include "dsl/ir/messages.h"

namespace heddle::python {
namespace {

constexpr std::chrono::seconds kLongestWaitAtExit{10};

PyObject* hooks = nullptr;
std::shared_timed_mutex long_work;

struct Pending {
  Shared exception;
};
struct PendingRefusal : Error, Pending {
  PendingRefusal(const std::string& message, const Pending& pending)
      : Error(HEDDLE_ERROR_BUILD, message), Pending(pending) {}
};
struct PendingOther : std::exception, Pending {
  explicit PendingOther(const Pending& pending) : Pending(pending) {}
};

std::string text_of(PyObject* object) {
  const Owned text = owned(PyObject_Str(object));
  const char* bytes = PyUnicode_AsUTF8AndSize(text.get(), nullptr);
  if (bytes == nullptr) throw Raised();
  return bytes;
}

PyObject* raise(PyObject* exception) {
  if (exception != nullptr)
    PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(exception)), exception);
  return nullptr;
}

// The package makes the exception, since it knows which of the frames is the user's.
PyObject* raise_refusal(const std::string& message) {
  const auto size = static_cast<Py_ssize_t>(message.size());
  return raise(Owned(into_python(PyObject_CallFunction, hook("refusal"), "N",
                                 PyUnicode_DecodeFSDefaultAndSize(message.data(), size)))
                   .get());
}

struct Function {
  static constexpr const char* kName = "heddle.function";

  PyMethodDef definition;
  Py_ssize_t count;
  Body body;
};

PyObject* call_function(PyObject* self, PyObject* const* arguments, Py_ssize_t count) {
  try {
    const Function& function = inside<Function>(self);
    if (count != function.count) {
      return PyErr_Format(PyExc_TypeError, "%s takes %zd arguments, but got %zd",
                          function.definition.ml_name, function.count, count);
    }
    return function.body(arguments).release();
  } catch (const Raised&) {
    return nullptr;
  } catch (const Pending& pending) {
    return raise(pending.exception.get());
  } catch (const Halide::Error& error) {
    return raise_refusal(in_users_words(error.what()));
  } catch (const std::exception& error) {
    return raise_refusal(error.what());
  }
}

}  // namespace

LongWork::LongWork() : at_work_(long_work) {}

void LongWork::wait_for_it_at_exit() {
  Py_AtExit([] { std::ignore = long_work.try_lock_for(kLongestWaitAtExit); });
}

Shared shared(PyObject* object) {
  return {Py_NewRef(object), [](PyObject* last) {
            const WithTheGil held;
            Release()(last);
          }};
}

void throw_python_exception() {
  PyObject *type = nullptr, *value = nullptr, *traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  const std::array held{Owned(type), Owned(value), Owned(traceback)};
  if (traceback != nullptr) PyException_SetTraceback(value, traceback);
  const Pending pending{shared(value)};
  if (PyErr_GivenExceptionMatches(value, hook("Error")) == 0) throw PendingOther(pending);
  throw PendingRefusal(text_of(value), pending);
}

void refuse_object(PyObject* object, const std::string& expected) {
  raise(
      owned(into_python(PyObject_CallFunction, hook("wrong_type"), "sO", expected.c_str(), object))
          .get());
  throw Raised();
}

PyObject* hook(const char* name) {
  return PyDict_GetItemString(hooks, name);
}

void add_hooks(PyObject* module) {
  hooks = borrowed(PyDict_New());
  if (PyModule_AddObjectRef(module, "hooks", hooks) != 0) throw Raised();
}

Owned python_function(const char* name, Py_ssize_t count, Body body) {
  // Through a function of no type, as Python asks.
  const auto untyped = reinterpret_cast<void (*)()>(call_function);
  const PyMethodDef definition{name, reinterpret_cast<PyCFunction>(untyped), METH_FASTCALL,
                               nullptr};
  const Owned state =
      capsule_of(std::make_unique<Function>(Function{definition, count, std::move(body)}));
  return owned(PyCFunction_New(&inside<Function>(state.get()).definition, state.get()));
}

}  // namespace heddle::python
