// Python's stable ABI, and the way between its errors and Heddle's.
#pragma once

#define Py_LIMITED_API 0x030A0000
#include <Python.h>
#include <heddle/bundle.h>
#include <unistd.h>

#include <exception>
#include <memory>
#include <tuple>

namespace heddle::python {

/// Thrown where Python has an exception set.
struct Raised : std::exception {};

/// Calls what may take the GIL or run Python code. During its exit, Python ends a daemon thread
/// there by unwinding it, which C++ frames turn into an abort. It sleeps instead, as from 3.14 on.
template <typename Function, typename... Arguments>
auto into_python(Function function, Arguments... arguments) {
  try {
    return function(arguments...);
  } catch (...) {
    if (std::current_exception()) throw;  // that unwinding is no exception of C++
    for (;;) pause();
  }
}

struct Release {
  void operator()(PyObject* object) const {
    into_python([=] { Py_DECREF(object); });
  }
};
using Owned = std::unique_ptr<PyObject, Release>;

/// These take a reference, or the failure of the function that should have given one.
inline PyObject* borrowed(PyObject* object) {
  if (object == nullptr) throw Raised();
  return object;
}
inline Owned owned(PyObject* object) {
  return Owned(borrowed(object));
}

inline Owned none() {
  return Owned(Py_NewRef(Py_None));
}

inline void* pointer_of(PyObject* integer) {
  void* pointer = PyLong_AsVoidPtr(integer);
  if (pointer == nullptr && PyErr_Occurred() != nullptr) throw Raised();
  return pointer;
}

/// For what may wait: the JIT, a full queue, the GPU.
class WithoutTheGil {
 public:
  WithoutTheGil() = default;
  ~WithoutTheGil() { into_python(PyEval_RestoreThread, thread_); }
  WithoutTheGil(const WithoutTheGil&) = delete;
  WithoutTheGil& operator=(const WithoutTheGil&) = delete;

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

/// For a free, which may wait for the GPU. Any thread may call it, with or without the GIL.
template <typename T>
void delete_without_the_gil(T* object) {
  // A thread that Python does not know cannot hold the GIL.
  if (Py_IsInitialized() == 0 || PyGILState_GetThisThreadState() == nullptr) {
    delete object;
    return;
  }
  const PyGILState_STATE before = into_python(PyGILState_Ensure);
  {
    const WithoutTheGil released;
    delete object;
  }
  PyGILState_Release(before);
}

inline int64_t integer_of(PyObject* object) {
  const int64_t value = PyLong_AsLongLong(object);
  if (value == -1 && PyErr_Occurred() != nullptr) throw Raised();
  return value;
}

inline std::vector<int64_t> integers_of(PyObject* tuple) {
  std::vector<int64_t> all;
  const Py_ssize_t count = PyTuple_Size(tuple);
  if (count < 0) throw Raised();
  for (Py_ssize_t i = 0; i < count; ++i) all.push_back(integer_of(PyTuple_GetItem(tuple, i)));
  return all;
}

/// What a capsule of this extension owns.
template <typename T>
T& inside(PyObject* capsule) {
  void* pointer = PyCapsule_GetPointer(capsule, T::kName);
  if (pointer == nullptr) throw Raised();
  return *static_cast<T*>(pointer);
}

template <typename T>
Owned capsule_of(std::unique_ptr<T> value) {
  Owned capsule = owned(PyCapsule_New(value.get(), T::kName, [](PyObject* self) {
    delete_without_the_gil(static_cast<T*>(PyCapsule_GetPointer(self, T::kName)));
  }));
  std::ignore = value.release();  // the capsule has it
  return capsule;
}

}  // namespace heddle::python
