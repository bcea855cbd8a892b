#include "runtime/python/arguments.h"

#include <algorithm>
#include <utility>

#include "runtime/text.h"

namespace heddle::python {

DLPackDLTensorFromPyObjectNoSync viewer_of(PyObject* type) {
  static PyObject* last_type = nullptr;
  static DLPackDLTensorFromPyObjectNoSync last_viewer = nullptr;
  if (type == last_type) return last_viewer;
  const Owned capsule(PyObject_GetAttrString(type, "__dlpack_c_exchange_api__"));
  const auto* api = static_cast<const DLPackExchangeAPI*>(
      capsule ? PyCapsule_GetPointer(capsule.get(), "dlpack_exchange_api") : nullptr);
  PyErr_Clear();
  const bool fits = api != nullptr && api->header.version.major == DLPACK_MAJOR_VERSION;
  Py_INCREF(type);
  const Owned forgotten(std::exchange(last_type, type));
  return last_viewer = fits ? api->dltensor_from_py_object_no_sync : nullptr;
}

Capsuled in_capsule(PyObject* capsule, const std::string& name) {
  if (PyCapsule_IsValid(capsule, "dltensor") != 0)
    return {static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"))->dl_tensor};
  const auto* managed =
      static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
  if (managed == nullptr) throw Raised();
  if (managed->version.major != DLPACK_MAJOR_VERSION)
    fail(HEDDLE_ERROR_ARGUMENT, name, " is of DLPack ", managed->version.major, ", not 1");
  return {managed->dl_tensor,
          (managed->flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED)) != 0};
}

namespace {

int64_t bits_of(PyObject* integer, const rt::Parameter& parameter) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(integer, &overflow);
  if (overflow == 0) return value;
  const uint64_t wide = PyLong_AsUnsignedLongLong(integer);
  const bool fits = PyErr_Occurred() == nullptr && parameter.dtype.code == kDLUInt;
  PyErr_Clear();
  if (!fits) fail(HEDDLE_ERROR_ARGUMENT, parameter.name, " does not fit ", parameter.type_text);
  return static_cast<int64_t>(wide);
}

}  // namespace

Arguments::Arguments(const std::vector<rt::Parameter>& parameters, PyObject* values)
    : parameters_(parameters) {
  for (size_t i = 0; i < parameters.size(); ++i)
    set(i, borrowed(PyList_GetItem(values, static_cast<Py_ssize_t>(i))));
}

void Arguments::set(size_t index, PyObject* value) {
  const rt::Parameter& parameter = parameters_[index];
  if (value == Py_None) {
    args_[index] = Bundle::Arg();
  } else if (PyLong_Check(value)) {
    args_[index] = Bundle::Arg(bits_of(value, parameter));
  } else if (Py_IS_TYPE(value, &PyFloat_Type)) {
    args_[index] = Bundle::Arg(PyFloat_AsDouble(value));
  } else if (PyCapsule_CheckExact(value)) {
    const auto [tensor, is_read_only] = in_capsule(value, parameter.name);
    if (is_read_only && parameter.is_written())
      fail(HEDDLE_ERROR_ARGUMENT, parameter.name, " is written, but is read-only");
    args_[index] = Bundle::Arg(*keep(index, tensor));
  } else if (PyTuple_CheckExact(value)) {
    std::vector<int64_t> numbers = integers_of(value);
    const DLDataType dtype{static_cast<uint8_t>(numbers.at(0)), static_cast<uint8_t>(numbers.at(1)),
                           1};
    const auto rank = static_cast<int32_t>(numbers.size() - 2);
    args_[index] = Bundle::Arg(
        *keep(index, {nullptr, {kDLCPU, 0}, rank, dtype, numbers.data() + 2, nullptr, 0}));
  } else {
    const auto viewer = viewer_of(reinterpret_cast<PyObject*>(Py_TYPE(value)));
    if (viewer == nullptr) fail(HEDDLE_ERROR_ARGUMENT, parameter.name, " is no tensor");
    DLTensor view;
    if (viewer(value, &view) != 0) throw Raised();
    args_[index] = Bundle::Arg(*keep(index, view));
  }
}

bool Arguments::is_missing_output(size_t index) const {
  return parameters_[index].role == HEDDLE_OUTPUT && args_[index].kind == HEDDLE_ARG_TENSOR &&
         args_[index].value.tensor == nullptr;
}

bool Arguments::are_on_gpu(int64_t device) const {
  bool has_tensor = false;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const DLTensor* tensor = args_[i].kind == HEDDLE_ARG_TENSOR ? args_[i].value.tensor : nullptr;
    if (tensor == nullptr) continue;
    if (tensor->device.device_type != kDLCUDA || tensor->device.device_id != device) return false;
    has_tensor = true;
  }
  return has_tensor;
}

// The producer's sizes may change once another Python thread runs.
const DLTensor* Arguments::keep(size_t index, const DLTensor& tensor) {
  Tensor& kept = tensors_[index];
  kept.view = tensor;
  const int rank = std::clamp(tensor.ndim, 0, HEDDLE_MAX_RANK);
  std::copy_n(tensor.shape, rank, kept.view.shape = kept.shape.data());
  if (tensor.strides != nullptr)
    std::copy_n(tensor.strides, rank, kept.view.strides = kept.strides.data());
  return &kept.view;
}

}  // namespace heddle::python
