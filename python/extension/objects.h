// Python objects that C++ keeps, calls and makes.
#pragma once

#include <functional>
#include <shared_mutex>

#include "runtime/python/python.h"

namespace heddle::python {

/// Any thread may take it, such as one of the tuner's.
class WithTheGil {
 public:
  WithTheGil() = default;
  ~WithTheGil() { PyGILState_Release(state_); }
  WithTheGil(const WithTheGil&) = delete;
  WithTheGil& operator=(const WithTheGil&) = delete;

 private:
  PyGILState_STATE state_ = into_python(PyGILState_Ensure);
};

/// Work in the compiler while other Python threads run. Python's exit waits a while for it, since
/// that goes on to destroy the static objects of Halide and LLVM.
class LongWork {
 public:
  LongWork();
  static void wait_for_it_at_exit();

 private:
  WithoutTheGil released_;
  std::shared_lock<std::shared_timed_mutex> at_work_;
};

/// A reference that any thread may copy and drop.
using Shared = std::shared_ptr<PyObject>;
Shared shared(PyObject* object);

/// Throws the exception that Python has set, in a form that can cross threads and C++ frames. A
/// heddle.Error is thrown as a heddle::Error too, which the tuner and `build` may catch.
[[noreturn]] void throw_python_exception();
[[noreturn]] void refuse_object(PyObject* object, const std::string& expected);

/// What the package has put into the extension's dictionary `hooks`.
PyObject* hook(const char* name);
void add_hooks(PyObject* module);

/// A Python function of `count` positional arguments.
using Body = std::function<Owned(PyObject* const* arguments)>;
Owned python_function(const char* name, Py_ssize_t count, Body body);

}  // namespace heddle::python
