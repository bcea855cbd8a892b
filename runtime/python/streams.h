// What calls without PyTorch need to know of devices and streams.
#pragma once

#include "runtime/python/python.h"

namespace heddle::python {

/// () -> the device of this thread's context, or else 0
Owned current_device(PyObject* const* args);
/// (device) -> None, once all its work has ended
Owned synchronize(PyObject* const* args);
/// (device, stream) -> bool
Owned is_capturing(PyObject* const* args);
/// (device, stream) -> an event after the work that the stream has now
Owned record_event(PyObject* const* args);
/// (event) -> bool, without waiting
Owned has_happened(PyObject* const* args);

}  // namespace heddle::python
