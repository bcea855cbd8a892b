// What a compiler that runs at the call needs to know of its arguments.
#pragma once

#include "runtime/python/python.h"

namespace heddle::python {

/// Of a DLPack capsule.
Owned describe(PyObject* const* args);

/// Bytes that are equal for two calls if their tensors differ only in their data, and their other
/// arguments are of the same kinds. None if PyTorch cannot describe a tensor without a copy.
Owned key_of_call(PyObject* const* args);

/// Such a key, but of the sizes it keeps only which are 0, 1 or equal, and of the strides their
/// order. It comes with a tuple of all the sizes.
Owned outline_of_call(PyObject* const* args);

bool requires_grad(PyObject* tensor);

}  // namespace heddle::python
