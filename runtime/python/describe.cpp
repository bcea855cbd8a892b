#include "runtime/python/describe.h"

#include <algorithm>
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

using Key = std::vector<int64_t>;

template <typename AddAxes>
Owned key_with(PyObject* const* args, const AddAxes& add_axes) {
  Key key;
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
    key.insert(key.end(),
               {tensor.ndim, tensor.dtype.code, tensor.dtype.bits, tensor.device.device_type,
                tensor.device.device_id, requires_grad(value) ? 1 : 0});
    add_axes(tensor, key);
  }
  return owned(PyBytes_FromStringAndSize(reinterpret_cast<const char*>(key.data()),
                                         static_cast<Py_ssize_t>(key.size() * sizeof key[0])));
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
  return key_with(args, [](const DLTensor& tensor, Key& key) {
    key.push_back(rt::address_of(tensor) % kWidestVector);
    for (int axis = 0; axis < tensor.ndim; ++axis)
      key.insert(key.end(), {tensor.shape[axis], rt::stride_of(tensor, axis)});
  });
}

Owned outline_of_call(PyObject* const* args) {
  std::vector<int64_t> sizes;
  const Owned key = key_with(args, [&](const DLTensor& tensor, Key& parts) {
    const auto step = [&](int axis) { return std::abs(rt::stride_of(tensor, axis)); };
    for (int axis = 0; axis < tensor.ndim; ++axis) {
      const int64_t size = tensor.shape[axis];
      const int64_t first_equal = std::find(sizes.begin(), sizes.end(), size) - sizes.begin();
      sizes.push_back(size);
      int outside = 0;
      for (int other = 0; other < tensor.ndim; ++other) outside += step(other) > step(axis);
      parts.insert(parts.end(), {size < 2 ? size : 2 + first_equal, step(axis) > 0 ? outside : -1});
    }
  });
  const auto count = static_cast<Py_ssize_t>(sizes.size());
  const Owned listed = owned(PyTuple_New(count));
  for (Py_ssize_t i = 0; i < count; ++i)
    PyTuple_SetItem(listed.get(), i, PyLong_FromLongLong(sizes[i]));
  return owned(PyTuple_Pack(2, key.get(), listed.get()));
}

}  // namespace heddle::python
