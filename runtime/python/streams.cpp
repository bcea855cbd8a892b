#include "runtime/python/streams.h"

#include <algorithm>

#include "runtime/driver.h"

namespace heddle::python {
namespace {

struct Event {
  static constexpr const char* kName = "heddle.event";

  Event() { cuda.check(cuda.cuEventCreate(&handle, CU_EVENT_DISABLE_TIMING), "make an event"); }
  ~Event() { cuda.cuEventDestroy(handle); }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  const rt::Driver& cuda = rt::driver();
  CUevent handle = nullptr;
};

int device_of(PyObject* integer) {
  return static_cast<int>(integer_of(integer));
}

CUstream stream_of(PyObject* integer) {
  return static_cast<CUstream>(pointer_of(integer));
}

}  // namespace

Owned current_device(PyObject* const* /*args*/) {
  return owned(PyLong_FromLong(std::max(rt::current_device(), 0)));
}

Owned synchronize(PyObject* const* args) {
  const int device = device_of(args[0]);
  {
    const WithoutTheGil released;
    check(heddle_synchronize(device));
  }
  return none();
}

Owned is_capturing(PyObject* const* args) {
  const rt::ContextScope context(device_of(args[0]));
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  rt::driver().check(rt::driver().cuStreamIsCapturing(stream_of(args[1]), &status),
                     "use the stream");
  return owned(PyBool_FromLong(status != CU_STREAM_CAPTURE_STATUS_NONE ? 1 : 0));
}

Owned record_event(PyObject* const* args) {
  const rt::ContextScope context(device_of(args[0]));
  auto event = std::make_unique<Event>();
  event->cuda.check(event->cuda.cuEventRecord(event->handle, stream_of(args[1])),
                    "record an event");
  return capsule_of(std::move(event));
}

// Work that has failed has ended too.
Owned has_happened(PyObject* const* args) {
  const Event& event = inside<Event>(args[0]);
  const rt::BesideCapture relaxed;
  return owned(
      PyBool_FromLong(event.cuda.cuEventQuery(event.handle) != CUDA_ERROR_NOT_READY ? 1 : 0));
}

}  // namespace heddle::python
