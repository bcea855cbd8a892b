#pragma once

#include <array>

#include "runtime/plan.h"
#include "runtime/python/python.h"

namespace heddle::python {

/// A list of Python values as the arguments of the C ABI. Each is a number, None for an output that
/// is yet to be made, a DLPack capsule, or a tensor whose type has DLPack's C exchange API. For a
/// query it may be a tuple that describes a tensor: its type's code and bits, and then its sizes.
class Arguments {
 public:
  Arguments(const std::vector<rt::Parameter>& parameters, PyObject* values);

  void set(size_t index, PyObject* value);
  const heddle_arg* data() const { return args_.data(); }
  bool is_missing_output(size_t index) const;
  /// Whether there are tensors, and all are on this GPU.
  bool are_on_gpu(int64_t device) const;

 private:
  struct Tensor {
    DLTensor view;
    std::array<int64_t, HEDDLE_MAX_RANK> shape, strides;
  };

  const DLTensor* keep(size_t index, const DLTensor& tensor);

  const std::vector<rt::Parameter>& parameters_;
  // Not cleared, which would cost each call.
  std::array<heddle_arg, rt::kMaxParameters> args_;
  std::array<Tensor, rt::kMaxParameters> tensors_;
};

/// Null unless objects of this type can be passed as they are.
DLPackDLTensorFromPyObjectNoSync viewer_of(PyObject* type);

struct Capsuled {
  DLTensor tensor;
  bool is_read_only = false;
};
Capsuled in_capsule(PyObject* capsule, const std::string& name);

}  // namespace heddle::python
