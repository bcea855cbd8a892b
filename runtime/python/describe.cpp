#include "runtime/python/describe.h"

#include <cmath>

#include "runtime/python/arguments.h"
#include "runtime/tensor_view.h"

namespace heddle::python {
namespace {

constexpr int64_t kWidestVector = 16;

// An int that a size cannot hold takes another type, and -0.0 equals 0.0.
int64_t kind_of_number(PyObject* value) {
  if (PyFloat_Check(value)) return std::signbit(PyFloat_AsDouble(value)) ? 1 : 0;
  if (!PyLong_Check(value)) return 0;
  int overflow = 0;
  const int64_t integer = PyLong_AsLongLongAndOverflow(value, &overflow);
  return overflow != 0 ? 2 : integer < 0 || integer > rt::kMaxExtent ? 1 : 0;
}

}  // namespace

bool requires_grad(PyObject* tensor) {
  static PyObject* const name = PyUnicode_InternFromString("requires_grad");
  return owned(PyObject_GetAttr(tensor, name)).get() == Py_True;
}

Owned describe(PyObject* const* args) {
  const auto [tensor, is_read_only] = in_capsule(args[0], "a tensor");
  const Owned shape = owned(PyTuple_New(tensor.ndim)), strides = owned(PyTuple_New(tensor.ndim));
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    PyTuple_SetItem(shape.get(), axis, PyLong_FromLongLong(tensor.shape[axis]));
    PyTuple_SetItem(strides.get(), axis, PyLong_FromLongLong(rt::stride_of(tensor, axis)));
  }
  return owned(Py_BuildValue("L(ii)OOO", rt::address_of(tensor), tensor.dtype.code,
                             tensor.dtype.bits, shape.get(), strides.get(),
                             is_read_only ? Py_True : Py_False));
}

Owned key_of_call(PyObject* const* args) {
  std::vector<int64_t> key;
  key.reserve(64);
  for (Py_ssize_t i = 0; i < PyTuple_Size(args[0]); ++i) {
    PyObject* const value = PyTuple_GetItem(args[0], i);
    auto* const type = reinterpret_cast<PyObject*>(Py_TYPE(value));
    if (PySequence_Contains(args[1], type) != 1) {
      key.insert(key.end(), {reinterpret_cast<intptr_t>(type), kind_of_number(value)});
      continue;
    }
    const auto viewer = viewer_of(type);
    DLTensor tensor;
    if (viewer == nullptr || viewer(value, &tensor) != 0) {
      PyErr_Clear();
      return none();
    }
    key.insert(key.end(), {tensor.ndim, tensor.dtype.code, tensor.dtype.bits,
                           tensor.device.device_type, tensor.device.device_id,
                           rt::address_of(tensor) % kWidestVector, requires_grad(value) ? 1 : 0});
    for (int axis = 0; axis < tensor.ndim; ++axis)
      key.insert(key.end(), {tensor.shape[axis], rt::stride_of(tensor, axis)});
  }
  return owned(PyBytes_FromStringAndSize(reinterpret_cast<const char*>(key.data()),
                                         static_cast<Py_ssize_t>(key.size() * sizeof key[0])));
}

}  // namespace heddle::python
